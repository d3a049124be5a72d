//! Calls to the store: each within the deadline, and counted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::begun::Begun;
use super::exhausted::Exhausted;
use super::prepaid::accounts::Prepaid;
use super::settings::{StoreSettings, check};
use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos, after};
use crate::base::name::Name;
use crate::base::sync::AtomicU64;
use crate::layers::rate_limit::local::{Local, NamedPlan, name_of};
use crate::layers::rate_limit::shared::Follower;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::Key;
use crate::stats::{Event, Meter, Stats};
use crate::store::{Answer, Call, Health, Operation, Outcome, Store, StoreError, WhenStoreDown};

/// The store failed, or is being left alone. That is already counted and logged.
pub(crate) struct Down;

/// What a key has spent on one plan, and the quotas to hold it to.
#[derive(Clone)]
pub(super) struct Budget {
    pub(super) key: Key,
    pub(super) id: PlanId,
    pub(super) plan: Arc<Plan>,
}

/// What has come of calls so far. It outlasts a rebuild.
#[derive(Default)]
struct History {
    health: Health,
    /// For corrections that are made on other threads.
    runtime: OnceLock<Handle>,
    calls: AtomicU64,
    failures: AtomicU64,
    decided_without: AtomicU64,
}

pub(crate) struct Remote {
    store: Arc<dyn Store>,
    name: Name,
    pub(super) clock: Clock,
    pub(super) memory: Arc<Local>,
    pub(super) plans: Vec<NamedPlan>,
    pub(super) timeout: Nanos,
    /// Only if overrides are shared.
    pub(crate) follower: Option<Arc<Follower>>,
    history: Arc<History>,
    meter: Meter,
    logged_misuse: Shared<bool>,
    pub(crate) when_down: WhenStoreDown,
    pub(super) exhausted: Arc<Exhausted>,
    pub(super) prepaid: Option<Prepaid>,
}

impl Remote {
    /// `None` without a store.
    pub(crate) fn new(
        settings: StoreSettings,
        name: Name,
        meter: &Meter,
        clock: &Clock,
        memory: &Arc<Local>,
        plans: &[NamedPlan],
        previous: Option<&Self>,
    ) -> Option<Self> {
        let store = settings.store?;
        let history = previous.map_or_else(Arc::default, |previous| previous.history.clone());
        if let Ok(runtime) = Handle::try_current() {
            history.runtime.get_or_init(|| runtime);
        }
        // Another name has other budgets, of which these refusals say nothing.
        let namesake = previous.filter(|previous| previous.name == name);
        let exhausted = namesake.map_or_else(|| Arc::new(Exhausted::new()), |previous| previous.exhausted.clone());
        exhausted.longest.set(settings.remember_refusals.into());
        Some(Self {
            store,
            name,
            clock: clock.clone(),
            memory: memory.clone(),
            plans: plans.to_vec(),
            timeout: settings.timeout.into(),
            follower: settings.follower,
            history,
            meter: meter.clone(),
            logged_misuse: Shared::default(),
            when_down: settings.when_down,
            exhausted,
            prepaid: settings.prepay.map(Prepaid::new),
        })
    }

    /// Whether the store can hold a key to the plan. The error is the rest of a sentence.
    pub(crate) fn check(&self, plan: &Plan) -> Result<(), String> {
        check(&*self.store, self.prepaid.is_some(), plan)
    }

    pub(super) async fn call(&self, budget: &Budget, operation: Operation) -> Result<Answer, Down> {
        let sent = self.clock.now();
        if !self.history.health.may_call(sent) {
            return Err(Down);
        }
        self.history.runtime.get_or_init(Handle::current);
        self.history.calls.fetch_add(1, Relaxed);
        self.meter.count(Event::StoreCall);
        let (Budget { key, id, plan }, deadline) = (budget.clone(), after(Instant::now(), self.timeout));
        let call = Call { limit: self.name, plan_name: name_of(&self.plans, id), key, plan, operation, deadline };
        let error: StoreError = match timeout_at(deadline, self.store.call(call)).await {
            Ok(Ok(answer)) if fits(&answer, operation, &budget.plan) => {
                if self.history.health.answered(self.clock.now()) {
                    tracing::info!(target: "tower_weir::rate_limit", layer = self.name.as_str(), "the store answers again");
                }
                return Ok(answer);
            }
            Ok(Ok(answer)) => format!("{answer:?} is no answer to {operation:?}").into(),
            Ok(Err(error)) => error,
            Err(_) => format!("no answer within the store_timeout of {:?}", Duration::from(self.timeout)).into(),
        };
        self.failed(&error, sent);
        Err(Down)
    }

    fn failed(&self, error: &StoreError, sent: Moment) {
        self.history.failures.fetch_add(1, Relaxed);
        self.meter.count(Event::StoreError);
        if self.history.health.failed(sent, self.clock.now(), self.timeout) {
            let (layer, error) = (self.name.as_str(), error.to_string());
            tracing::warn!(target: "tower_weir::rate_limit", layer, error, "the store is failing, so when_store_down applies until it answers");
        }
    }

    /// Sees a correction through without its caller. Within a runtime it starts at once, and so precedes the next call.
    pub(super) fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        let Begun::Pending(work) = Begun::new(work) else { return };
        match Handle::try_current().ok().or_else(|| self.history.runtime.get().cloned()) {
            Some(runtime) => drop(runtime.spawn(work)),
            None => self.failed(&"a correction is lost, as there is no tokio runtime to send it".into(), Moment::NEVER),
        }
    }

    /// Logs, once, that a method which cannot wait was asked for the store's answer.
    #[cold]
    pub(crate) fn misused(&self, method: &'static str) {
        if self.logged_misuse.change(false, true) {
            let layer = self.name.as_str();
            tracing::error!(target: "tower_weir::rate_limit", layer, "{method} cannot wait for this limiter's store; call {method}_async instead");
        }
    }

    pub(super) fn note_decided_without(&self) {
        self.history.decided_without.fetch_add(1, Relaxed);
        self.meter.count(Event::DecidedWithoutStore);
    }

    pub(crate) fn report(&self, stats: Stats) -> Stats {
        Stats {
            store_calls: self.history.calls.load(Relaxed),
            store_failures: self.history.failures.load(Relaxed),
            store_is_failing: self.history.health.is_failing(),
            decided_without_store: self.history.decided_without.load(Relaxed),
            ..stats
        }
    }
}

fn fits(answer: &Answer, operation: Operation, plan: &Plan) -> bool {
    let tells_all = answer.standings.len() == plan.quotas().len();
    match operation {
        Operation::Book { .. } => tells_all && answer.outcome != Outcome::Done,
        Operation::Status => tells_all,
        _ => true,
    }
}
