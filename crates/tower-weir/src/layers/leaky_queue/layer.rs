//! The leaky queue's decision.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::shaper::{KeyQueue, Pace, Rate, Shaper};
use crate::admission::{Common, Gate, Handle, Mode, Urgency, Verdict, layer};
use crate::base::clock::{Moment, Now};
use crate::base::config::ConfigError;
use crate::keyed::Full;
use crate::pressure::Pressure;
use crate::queue::{Arrival, Bounds, LineKey, wait};
use crate::request::key::Keying;
use crate::request::protocol::Protocol;
use crate::request::rejection::Reason;
use crate::stats::Stats;

layer!(
    /// A layer that queues requests and releases them at a steady rate. The [module](crate::leaky_queue) has an
    /// example.
    LeakyQueueLayer, LeakyQueue, State
);

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) shaper: Arc<Shaper>,
    pub(super) keying: Keying<P>,
    pub(super) urgency: Urgency<P>,
    pub(super) pressure: Pressure,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }

    fn release_waiters(&self) {
        self.shaper.release_all();
    }

    fn stop_tidying(&self) {
        self.shaper.table.stop_tidying();
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Infallible;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    #[inline]
    fn admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<Infallible> {
        let shaper = &self.shaper;
        let location = match self.keying.key_in(&self.keying.read(head), &self.common.name) {
            Ok(Some(key)) => shaper.table.locate(key),
            Ok(None) => return Verdict::Go(None),
            Err(reason) => return Verdict::no(reason),
        };
        let latest_start = self.urgency.deadline(head, &shaper.clock).unwrap_or(Moment::NEVER);
        let now = shaper.clock.read(now);
        if latest_start <= now {
            return Verdict::no(Reason::DeadlinePassed);
        }
        match shaper.try_pass(location, now) {
            Ok(true) => return Verdict::Go(None),
            Ok(false) => {}
            Err(Full) => return Verdict::No(shaper.no_room(now)),
        }
        let arrival = Arrival {
            priority: self.urgency.priority(head),
            key: LineKey::NONE,
            latest_start,
            is_invited: Urgency::<P>::is_invited(head),
        };
        let joined = match mode {
            Mode::Enforce => shaper.join(location, arrival, now),
            Mode::Shadow => shaper.pretend_to_join(location, arrival, now).map(|()| None),
        };
        match joined {
            Ok(Some(ticket)) => {
                let granted = wait(KeyQueue(shaper.clone(), location), ticket, self.common.gauges().queued());
                Verdict::Wait(Box::pin(async move { Ok(granted.await.map(|()| None)?) }))
            }
            Ok(None) => Verdict::Go(None),
            Err(refusal) => Verdict::No(refusal),
        }
    }
}

impl<P: Protocol> LeakyQueueLayer<P> {
    /// Returns the layer's counters and current load.
    pub fn stats(&self) -> Stats {
        let shaper = &self.state.shaper;
        let (keys, table_full) = shaper.table.counts();
        Stats { keys, table_full, waiting: shaper.waiting(), ..self.state.common.counters.snapshot() }
    }

    /// Returns a live measure of how full the queue is.
    ///
    /// It is 0 while no request waits. Otherwise it rises from 1.0 to 2.0 as the queue nears its capacity or its
    /// `max_wait`. With keys, it is instead the share of `max_waiting` in use.
    pub fn pressure(&self) -> Pressure {
        self.state.pressure.clone()
    }

    /// Returns the rate, as a count and a period.
    pub fn rate(&self) -> (u64, Duration) {
        let Rate { count, period, .. } = self.state.shaper.pace().rate;
        (count, period)
    }

    /// Returns how many requests may wait.
    pub fn capacity(&self) -> usize {
        self.state.shaper.pace().bounds.capacity
    }

    /// Returns the longest that a request may wait.
    pub fn max_wait(&self) -> Duration {
        self.state.shaper.pace().bounds.max_wait.into()
    }

    /// Changes the rate, also for requests that are already waiting. It fails if the rate is invalid.
    pub fn set_rate(&self, count: u64, period: Duration) -> Result<(), ConfigError> {
        let rate = Rate { count, period, ..self.state.shaper.pace().rate };
        let bucket = rate.bucket(self.state.common.subject())?;
        self.state.shaper.set_pace(|pace| Pace { rate, bucket, ..pace });
        Ok(())
    }

    /// Changes how many requests may wait. Requests that are already waiting keep their places.
    pub fn set_capacity(&self, capacity: usize) {
        self.state.shaper.set_pace(|pace| Pace { bounds: Bounds { capacity, ..pace.bounds }, ..pace });
    }

    /// Changes the longest wait, for requests that arrive from now on.
    pub fn set_max_wait(&self, wait: Duration) {
        self.state.shaper.set_pace(|pace| Pace { bounds: Bounds { max_wait: wait.into(), ..pace.bounds }, ..pace });
    }
}
