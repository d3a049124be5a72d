//! Takes requests' business to the line, at once in this process or by a task to the store.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, SetOnce};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tower_weir::store::StoreError;

use super::batch::{Ask, Batch, Given, Outcome, Seat};
use super::instance::{Instance, LineSettings};
use crate::clock::{Clock, Moment};
use crate::line::{Order, Place, Reply, Report, View};
use crate::stats::RoomStats;
use crate::store::LineStore;

const SURVEY_ALONE: Duration = Duration::from_millis(20);
const SURVEY_STORE: Duration = Duration::from_millis(200);
const STORE_TIMEOUT: Duration = Duration::from_secs(1);
/// Lets a batch gather, so that a flood of newcomers makes at most 500 calls a second.
const BETWEEN_CALLS: Duration = Duration::from_millis(2);
/// A request may wait for the call in flight and then for its own. After that, the task must have lost its runtime.
const PATIENCE: Duration = Duration::from_secs(3);
/// A smaller lease is renewed only with each survey, or every request would cost a call.
const LEAST_RENEWED_EARLY: u64 = 4;

/// What requests read without a lock.
#[derive(Default)]
pub(crate) struct Outlook {
    pub(crate) view: View,
    /// Admissions a second. It is 0 until the line has first answered.
    pub(crate) rate: f64,
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) entered: AtomicU64,
    pub(crate) joined: AtomicU64,
    pub(crate) bad_tickets: AtomicU64,
    store_calls: AtomicU64,
}

pub(crate) struct Client {
    pub(crate) clock: Clock,
    pub(crate) settings: ArcSwap<LineSettings>,
    pub(crate) counts: Counts,
    instance: Mutex<Instance>,
    outlook: ArcSwap<Outlook>,
    /// The `Moment` from which the next request must see to a fresh outlook.
    stale_at: AtomicU64,
    task: Mutex<Option<JoinHandle<()>>>,
    wake: Arc<Notify>,
    #[cfg(feature = "metrics")]
    published: Mutex<RoomStats>,
}

/// A request's seat in a batch that is on its way to the store.
pub(crate) struct Pending(Seat, Arc<SetOnce<Outcome>>);

impl Pending {
    async fn outcome(&self) -> Outcome {
        let late = || Outcome { failure: Some("the store did not answer in time".to_owned()), ..Outcome::default() };
        timeout(PATIENCE, self.1.wait()).await.map_or_else(|_| late(), Outcome::clone)
    }

    pub(crate) async fn given(self) -> Given {
        self.0.given(self.outcome().await.grant)
    }
}

impl Client {
    pub(crate) fn new(settings: LineSettings) -> Self {
        Self {
            clock: Clock::new(),
            settings: ArcSwap::from_pointee(settings),
            counts: Counts::default(),
            instance: Mutex::default(),
            outlook: ArcSwap::default(),
            stale_at: AtomicU64::new(0),
            task: Mutex::default(),
            wake: Arc::default(),
            #[cfg(feature = "metrics")]
            published: Mutex::default(),
        }
    }

    pub(crate) fn change(&self, change: impl Fn(&LineSettings) -> LineSettings) {
        self.settings.rcu(|settings| change(settings));
        self.stale_at.store(0, Relaxed);
    }

    pub(crate) fn outlook(self: &Arc<Self>, now: Moment) -> Guard<Arc<Outlook>> {
        if now.0 >= self.stale_at.load(Relaxed) {
            self.refresh(now);
        }
        self.outlook.load()
    }

    fn refresh(self: &Arc<Self>, now: Moment) {
        let settings = self.settings.load();
        let has_task = settings.store.is_some() && self.keep_task();
        let level = settings.pace.pressure.level();
        let mut instance = self.instance.lock();
        if has_task && instance.own_line.is_none() {
            return self.stale_at.store((now + PATIENCE).0, Relaxed);
        }
        instance.brake.observe(level, now);
        let report = Report { survey: Some(instance.survey(&settings)), ..Report::default() };
        self.exchange_alone(&mut instance, report, &settings, now);
        self.stale_at.store((now + SURVEY_ALONE).0, Relaxed);
        drop(instance);
        self.publish();
    }

    /// Starts the task if it is not running. False where there is no runtime for it.
    fn keep_task(self: &Arc<Self>) -> bool {
        let mut task = self.task.lock();
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            *task =
                Handle::try_current().ok().map(|runtime| runtime.spawn(run(Arc::downgrade(self), self.wake.clone())));
        }
        task.is_some()
    }

    fn exchange_alone(&self, instance: &mut Instance, report: Report, settings: &LineSettings, now: Moment) -> Outcome {
        let reply = instance.exchange_alone(report, settings, &self.outlook.load().view, now);
        self.hear(instance, reply, settings)
    }

    fn hear(&self, instance: &mut Instance, reply: Reply, settings: &LineSettings) -> Outcome {
        instance.hear(&reply);
        if let Some(view) = reply.view {
            self.outlook.store(Arc::new(Outlook { view, rate: instance.rate(settings) }));
        }
        Outcome { grant: reply.grant, failure: None }
    }

    /// The answer at once, or a seat in the next batch.
    pub(crate) fn ask(&self, ask: Ask, now: Moment) -> Result<Given, Pending> {
        let (settings, mut instance) = (self.settings.load(), self.instance.lock());
        let is_order = matches!(ask, Ask::Order(_));
        if settings.store.is_none() || instance.own_line.is_some() && !is_order {
            let mut report = Report { survey: is_order.then(|| instance.survey(&settings)), ..Report::default() };
            let seat = Seat::take(&mut report, ask);
            return Ok(seat.given(self.exchange_alone(&mut instance, report, &settings, now).grant));
        }
        let may_use_lease = matches!(ask, Ask::Turn) || matches!(ask, Ask::Join | Ask::Trial) && !instance.is_crowded;
        let (answer, is_urgent) = if may_use_lease && instance.leased > 0 && settings.pace.opening(now).is_none() {
            instance.leased -= 1;
            let full = instance.full_lease(&settings);
            (Ok(Given::Entry), full >= LEAST_RENEWED_EARLY && instance.leased == full / 2)
        } else {
            let Batch { report, outcome } = &mut instance.batch;
            (Err(Pending(Seat::take(report, ask), outcome.clone())), true)
        };
        drop(instance);
        if is_urgent {
            self.wake.notify_one();
        }
        answer
    }

    pub(crate) async fn order(self: &Arc<Self>, order: Order) -> Result<(), StoreError> {
        let now = self.clock.now();
        self.refresh(now);
        let failure = match self.ask(Ask::Order(order), now) {
            Ok(_) => None,
            Err(pending) => pending.outcome().await.failure,
        };
        self.publish();
        failure.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// Notes that the holder of `place` is waiting, and should poll again by `due`.
    pub(crate) fn see(&self, place: Place, due: Moment) {
        if place.is_sampled(self.settings.load().pace.weight()) {
            let mut instance = self.instance.lock();
            instance.seen.see(place, due);
        }
    }

    /// Notes a place that the line does not know of, as after a restart, so that newcomers go behind it.
    pub(crate) fn recall(&self, number: u64) {
        let mut instance = self.instance.lock();
        instance.issued = instance.issued.max(number + 1);
    }

    pub(crate) fn enter(&self, place: Place, now: Moment) {
        if place.is_sampled(self.settings.load().pace.weight()) {
            self.instance.lock().seen.enter(place, now);
        }
    }

    pub(crate) fn stats(&self) -> RoomStats {
        let (settings, outlook, instance) = (self.settings.load(), self.outlook.load(), self.instance.lock());
        RoomStats {
            waiting: outlook.view.waiting() + instance.issued.saturating_sub(outlook.view.issued),
            rate: instance.rate(&settings),
            is_closed: outlook.view.notice.is_some(),
            entered: self.counts.entered.load(Relaxed),
            joined: self.counts.joined.load(Relaxed),
            bad_tickets: self.counts.bad_tickets.load(Relaxed),
            store_calls: self.counts.store_calls.load(Relaxed),
            store_is_failing: settings.store.is_some() && instance.own_line.is_some(),
        }
    }

    fn publish(&self) {
        #[cfg(feature = "metrics")]
        if let Some(mut published) = self.published.try_lock() {
            let stats = self.stats();
            stats.publish(&published, &self.settings.load().room);
            *published = stats;
        }
    }

    async fn call(&self, settings: &LineSettings, store: &LineStore, is_survey_due: bool) {
        let (now, level) = (self.clock.now(), settings.pace.pressure.level());
        let Batch { report, outcome } = {
            let mut instance = self.instance.lock();
            instance.brake.observe(level, now);
            instance.next_batch(settings, is_survey_due, now)
        };
        self.counts.store_calls.fetch_add(1, Relaxed);
        let reply = timeout(STORE_TIMEOUT, store.exchange(&settings.room, &report)).await;
        let reply = reply.unwrap_or_else(|_| Err("the store did not answer in time".into()));
        _ = outcome.set(self.settle(report, reply, settings));
    }

    fn settle(&self, report: Report, reply: Result<Reply, StoreError>, settings: &LineSettings) -> Outcome {
        let (room, mut instance) = (settings.room.as_str(), self.instance.lock());
        let was_failing = instance.own_line.is_some();
        let outcome = match reply {
            Ok(reply) => {
                instance.own_line = None;
                self.hear(&mut instance, reply, settings)
            }
            Err(error) => {
                // The order did not reach the fleet, and its caller is told so.
                let report = Report { order: None, lease: 0, survey: Some(instance.survey(settings)), ..report };
                self.stale_at.store(0, Relaxed);
                let outcome = self.exchange_alone(&mut instance, report, settings, self.clock.now());
                Outcome { failure: Some(error.to_string()), ..outcome }
            }
        };
        drop(instance);
        match (&outcome.failure, was_failing) {
            (Some(error), false) => tracing::warn!(room, error, "the store is down; this instance keeps its own line"),
            (None, true) => tracing::info!(room, "the store is back"),
            _ => {}
        }
        outcome
    }
}

/// Ends with the room, or when a rebuild takes its store away.
async fn run(client: Weak<Client>, wake: Arc<Notify>) {
    let mut next_survey = Instant::now();
    while let Some(client) = client.upgrade() {
        let settings = client.settings.load_full();
        let Some(store) = &settings.store else { return };
        let is_survey_due = Instant::now() >= next_survey;
        client.call(&settings, store, is_survey_due).await;
        if is_survey_due {
            next_survey = Instant::now() + SURVEY_STORE;
            client.publish();
        }
        drop(client);
        sleep(BETWEEN_CALLS).await;
        _ = timeout_at(next_survey, wake.notified()).await;
    }
}
