//! The concurrency limit's decision.

use std::sync::Arc;
use std::time::Duration;

use http::Extensions;

use super::adaptive::{Adaptive, Algorithm};
use super::fleet::Fleet;
use super::plans::Plans;
use super::pool::{Limit, Pool};
use super::slot::{Applicant, Slot};
use super::timing::PathId;
use crate::admission::{Common, Gate, Handle, Mode, Stay, Urgency, Verdict, layer};
use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Now};
use crate::base::config::{ConfigError, Subject};
use crate::keyed::{Fingerprint, KeyLocation};
use crate::pressure::Pressure;
use crate::queue::{Arrival, LineKey, wait};
use crate::request::key::{Key, Keying};
use crate::request::priority::Priority;
use crate::request::protocol::{Protocol, Report};
use crate::request::rejection::Reason;
use crate::stats::Stats;
use crate::store::WhenStoreDown;

pub(super) const NOT_WITH_A_STORE: &str =
    "works within one process, so not beside a store; give it to a second concurrency limit, inside this one";

layer!(
    /// A layer that limits how many requests are in progress at once. The [module](crate::concurrency_limit) has an
    /// example.
    ConcurrencyLimitLayer, ConcurrencyLimit, State
);

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) pool: Arc<Pool>,
    pub(super) keying: Keying<P>,
    pub(super) urgency: Urgency<P>,
    pub(super) pressure: Pressure,
    pub(super) plans: Plans<P>,
    pub(super) fleet: Option<Fleet>,
    /// It has neither keys nor a store.
    pub(super) only_counts: bool,
    pub(super) holds_through_upgrade: bool,
    pub(super) logged_misuse: Shared<bool>,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }

    fn release_waiters(&self) {
        self.pool.release_all();
    }

    fn stop_tidying(&self) {
        self.pool.per_key.table.stop_tidying();
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Slot;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    #[inline(always)]
    fn admit_usual(&self, head: &P::Head<'_>, _: Mode, now: &Now, slot: &mut Option<Slot>) -> bool {
        let pool = &self.pool;
        let is_taken = self.only_counts && self.urgency.surely_has_no_deadline(head) && pool.try_take_untimed();
        if is_taken {
            slot.get_or_insert_with(|| Slot::new(pool, None, None, now));
        }
        is_taken
    }

    fn admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<Slot> {
        self.try_admit(head, mode, now).unwrap_or_else(Verdict::no)
    }

    #[inline(always)]
    fn begin(&self, slot: &mut Slot, head: &P::Head<'_>) -> bool {
        slot.begin(P::as_http(head));
        if self.holds_through_upgrade {
            slot.allow_upgrade(&self.pool, P::as_http(head));
        }
        false
    }

    #[inline(always)]
    fn label(&self, slot: &Slot, extensions: &mut Extensions) {
        slot.label(extensions);
    }

    #[inline(always)]
    fn listens(&self, slot: &Slot) -> bool {
        slot.listens(&self.pool)
    }

    #[inline(always)]
    fn hear(&self, slot: &mut Slot, report: &Report<'_, P>, now: &Now) -> Stay {
        slot.hear(&self.pool, report.outcome, now)
    }

    #[inline(always)]
    fn release(&self, slot: &mut Slot, now: &Now) {
        slot.release(&self.pool, now);
    }
}

impl<P: Protocol> State<P> {
    #[inline(always)]
    fn try_admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Result<Verdict<Slot>, Reason> {
        let pool = &self.pool;
        pool.reclaim_overdue_holds();
        let deadline = self.urgency.deadline(head, &pool.clock);
        let is_timed = deadline.is_some() || pool.wants_timing();
        let path = is_timed.then(|| PathId::of(P::as_http(head).map_or("", |head| head.uri().path())));
        let latest_start = match deadline.zip(path) {
            Some((deadline, path)) => self.latest_start(deadline, path)?,
            None => Moment::NEVER,
        };
        if let Some(fleet) = &self.fleet {
            let key = if self.keying.is_keyed() { self.keying.key(head, &self.common.name)? } else { None };
            return self.take_lease(fleet, key, self.limit_per_key(head), path);
        }
        let key = self.enter_key(head)?;
        self.take_slot(
            key,
            path,
            mode,
            now,
            Some(|| (self.urgency.priority(head), latest_start, Urgency::<P>::is_invited(head))),
        )
    }

    /// `urgency` is for a caller who is willing to wait: its priority, its latest start, and whether it was invited.
    #[inline(always)]
    pub(super) fn take_slot(
        &self,
        key: Option<KeyLocation>,
        path: Option<PathId>,
        mode: Mode,
        now: &Now,
        urgency: Option<impl FnOnce() -> (Priority, Moment, bool)>,
    ) -> Result<Verdict<Slot>, Reason> {
        let pool = &self.pool;
        if pool.is_adaptive() {
            pool.note_arrival();
        }
        if pool.try_take() || (mode == Mode::Shadow && urgency.is_some() && pool.try_take_in_shadow()) {
            return Ok(Verdict::Go(Some(Slot::new(pool, key, path, now))));
        }
        let applicant = Applicant { pool: pool.clone(), key };
        match (urgency.filter(|_| pool.has_queue()), mode) {
            (None, _) => Err(Reason::OverConcurrency),
            (Some(_), Mode::Shadow) => Err(Reason::QueueFull),
            (Some(urgency), Mode::Enforce) => {
                let (priority, latest_start, is_invited) = urgency();
                let key = key.map_or(Fingerprint::NONE, |location| location.print);
                let key = if key == Fingerprint::NONE { LineKey::NONE } else { LineKey(key.words()) };
                self.join(applicant, Arrival { priority, key, latest_start, is_invited }, path)
            }
        }
    }

    #[inline(never)]
    pub(super) fn take_lease(
        &self,
        fleet: &Fleet,
        key: Option<Key>,
        limit_per_key: usize,
        path: Option<PathId>,
    ) -> Result<Verdict<Slot>, Reason> {
        let (pool, limit) = (&self.pool, self.pool.limit());
        if key.is_none() && limit == usize::MAX {
            return Ok(Verdict::Go(None));
        }
        // What this process fills by itself is full, and the store need not say so. Only an outage could let it pass.
        if fleet.when_down != WhenStoreDown::Allow {
            if key.is_some_and(|key| pool.per_key.count(&key) >= limit_per_key) {
                return Err(Reason::KeyConcurrencyExceeded);
            }
            if pool.in_flight() >= limit {
                return Err(Reason::OverConcurrency);
            }
        }
        let (fleet, pool) = (fleet.clone(), pool.clone());
        Ok(Verdict::Wait(Box::pin(async move {
            let Some(lease) = fleet.lease(key, limit, limit_per_key).await? else { return Ok(None) };
            pool.reclaim_overdue_holds();
            let key = key.map(|key| pool.per_key.enter(&key, limit_per_key, pool.clock.now())).transpose()?;
            let applicant = Applicant { pool, key };
            match applicant.pool.try_take() {
                true => Ok(Some(applicant.start_with(lease, path))),
                false => Err(Reason::OverConcurrency.into()),
            }
        })))
    }

    /// The last moment at which a request can start and still end in time.
    fn latest_start(&self, deadline: Moment, path: PathId) -> Result<Moment, Reason> {
        let now = self.pool.clock.now();
        let latest_start = deadline - self.pool.timing.fastest(path, now);
        if latest_start > now { Ok(latest_start) } else { Err(Reason::DeadlinePassed) }
    }

    #[inline(always)]
    fn enter_key(&self, head: &P::Head<'_>) -> Result<Option<KeyLocation>, Reason> {
        if !self.keying.is_keyed() {
            return Ok(None);
        }
        let key = self.keying.key(head, &self.common.name)?;
        key.map(|key| self.pool.per_key.enter(&key, self.limit_per_key(head), self.pool.clock.now())).transpose()
    }

    #[inline(always)]
    fn limit_per_key(&self, head: &P::Head<'_>) -> usize {
        self.pool.per_key.limit_on(self.plans.limit_of(head, &self.common.name))
    }

    #[inline(never)]
    fn join(&self, applicant: Applicant, arrival: Arrival, path: Option<PathId>) -> Result<Verdict<Slot>, Reason> {
        let Some(ticket) = self.pool.join(arrival, self.pool.clock.now())? else {
            return Ok(Verdict::Go(Some(applicant.start(path, arrival.priority))));
        };
        let granted = wait(self.pool.clone(), ticket, self.common.gauges().queued());
        Ok(Verdict::Wait(Box::pin(async move {
            granted.await?;
            Ok(Some(applicant.start(path, arrival.priority)))
        })))
    }
}

impl<P: Protocol> ConcurrencyLimitLayer<P> {
    /// Returns the layer's counters and current load. They cover only this process, even with a store.
    pub fn stats(&self) -> Stats {
        let pool = &self.state.pool;
        pool.reclaim_overdue_holds();
        let (keys, table_full) = pool.per_key.table.counts();
        let (in_flight, waiting) = (pool.in_flight(), pool.waiting());
        let limit = Some(pool.limit()).filter(|&limit| limit < usize::MAX);
        let stats = Stats { in_flight, waiting, limit, keys, table_full, ..self.state.common.counters.snapshot() };
        self.state.fleet.iter().fold(stats, |stats, fleet| fleet.report(stats))
    }

    /// Returns a live measure of the share of slots in use.
    ///
    /// When requests queue, it rises from 1.0 to 2.0 as the queue nears its capacity or its `max_wait`. With keys, a
    /// single key that fills the queue adds little, because keys take turns and it does not delay the others.
    pub fn pressure(&self) -> Pressure {
        self.state.pressure.clone()
    }

    /// Returns whether the limit is adaptive. [`Stats::limit`] has the limit's current value.
    pub fn is_adaptive(&self) -> bool {
        self.state.pool.is_adaptive()
    }

    /// Returns the queue's capacity and its longest wait. A capacity of 0 means that there is no queue.
    pub fn queue(&self) -> (usize, Duration) {
        let bounds = self.state.pool.bounds();
        (bounds.capacity, bounds.max_wait.into())
    }

    /// Returns the per-key limit of the default plan, if there is one.
    pub fn limit_per_key(&self) -> Option<usize> {
        Some(self.state.pool.per_key.limit.get()).filter(|&limit| limit < usize::MAX)
    }

    /// Each named plan, with its limit for one key.
    pub fn plans(&self) -> impl Iterator<Item = (&str, usize)> {
        self.state.plans.limits.iter().map(|(name, limit)| (name.as_str(), limit.get()))
    }

    /// Whether the slots are shared with other instances through a store.
    pub fn has_store(&self) -> bool {
        self.state.fleet.is_some()
    }

    /// Asks the store how many slots all instances hold together. It gives `None` without a store, and if the store
    /// gives no count within `store_timeout`.
    pub async fn in_flight_in_fleet(&self) -> Option<usize> {
        self.state.fleet.as_ref()?.count_leases().await
    }

    /// Sets a fixed limit, replacing an adaptive one if there is one.
    ///
    /// Requests in progress are not interrupted, so a lower limit takes effect as they finish.
    pub fn set_limit(&self, limit: usize) {
        self.state.pool.set_limit(Limit::Fixed(limit));
    }

    /// Makes the limit adaptive, starting again from its initial value. It fails if a setting is invalid, or if the
    /// layer has a store.
    pub fn set_adaptive(&self, adaptive: Adaptive<impl Algorithm>) -> Result<(), ConfigError> {
        if self.state.fleet.is_some() {
            return Err(self.state.common.subject().error("adaptive", NOT_WITH_A_STORE));
        }
        self.state.pool.set_limit(Limit::Adaptive(adaptive.tuning().check(self.state.common.subject())?));
        Ok(())
    }

    /// Changes the per-key limit of the default plan. It fails if the layer has no key.
    pub fn set_limit_per_key(&self, limit: usize) -> Result<(), ConfigError> {
        let per_key = &self.state.pool.per_key;
        if !per_key.table.is_keyed() {
            return Err(no_key(self.state.common.subject()));
        }
        per_key.limit.set(limit);
        Ok(())
    }

    /// Changes the per-key limit of one of the named [`plans`](Self::plans). It fails if there is no such plan.
    pub fn set_plan_limit(&self, plan: &str, limit_per_key: usize) -> Result<(), ConfigError> {
        let Some((_, limit)) = self.state.plans.limits.iter().find(|(name, _)| name == plan) else {
            let problem = format_args!("({plan:?}) is unknown; give one that was added with the builder's plan");
            return Err(self.state.common.subject().error("plan", problem));
        };
        limit.set(limit_per_key);
        Ok(())
    }

    /// Changes the queue's capacity and longest wait, for requests that arrive from now on. A capacity of 0 removes the
    /// queue.
    ///
    /// A layer with a store cannot have a queue. On such a layer, a capacity above 0 logs an error and changes nothing.
    pub fn set_queue(&self, capacity: usize, max_wait: Duration) {
        if self.state.fleet.is_some() && capacity > 0 {
            return tracing::error!(target: "tower_weir::concurrency_limit", layer = self.name(), "a queue {NOT_WITH_A_STORE}");
        }
        self.state.pool.set_queue(capacity, max_wait.into());
    }
}

pub(super) fn no_key(subject: Subject<'_>) -> ConfigError {
    subject.error("limit_per_key", "needs a key; give one with key or key_fn")
}
