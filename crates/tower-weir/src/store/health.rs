//! Whether the store is worth asking, and when to log about it.
//!
//! A request can be decided without the store, so this gives up early and for long: after three slow failures it lets
//! one probe through each second, until one is answered. The Redis stock has no such fallback, and other rules.

use crate::base::atomic::Shared;
use crate::base::clock::{Moment, Nanos};
use crate::base::sync::Mutex;

const SLOW_FAILURES_TO_REST: u32 = 3;
const PROBE_EVERY: Nanos = Nanos::SECOND;
/// A store that fails for some keys only must not fill the log.
const WARN_EVERY: Nanos = Nanos::from_secs(10);

#[derive(Default)]
struct Trouble {
    slow_failures: u32,
    was_logged: bool,
    next_warning: Moment,
}

#[derive(Default)]
pub(crate) struct Health {
    /// Whether the latest call failed. While it did not, no call takes the lock.
    is_failing: Shared<bool>,
    last_answer: Shared<Moment>,
    /// Zero unless the store is being left alone.
    next_probe: Shared<Moment>,
    trouble: Mutex<Trouble>,
}

impl Health {
    pub(crate) fn is_failing(&self) -> bool {
        self.is_failing.get()
    }

    /// While the store is left alone, this is true for one caller in each [`PROBE_EVERY`].
    pub(crate) fn may_call(&self, now: Moment) -> bool {
        let next = self.next_probe.get();
        next == Moment::ZERO || (now >= next && self.next_probe.change(next, now + PROBE_EVERY))
    }

    /// True if this ends a failure that was logged.
    pub(crate) fn answered(&self, now: Moment) -> bool {
        self.last_answer.set(now);
        if !self.is_failing() {
            return false;
        }
        let mut trouble = self.trouble.lock();
        self.is_failing.set(false);
        self.next_probe.set(Moment::ZERO);
        trouble.slow_failures = 0;
        std::mem::take(&mut trouble.was_logged)
    }

    /// True if this failure is to be logged.
    ///
    /// Only slow failures make us leave the store alone. A quick one costs nothing, and asking on finds the recovery
    /// at once.
    pub(crate) fn failed(&self, sent: Moment, now: Moment, timeout: Nanos) -> bool {
        let mut trouble = self.trouble.lock();
        self.is_failing.set(true);
        // If others were answered meanwhile, only part of the store is down, and the rest must go on limiting.
        if now - sent >= timeout.scaled(0.25) && self.last_answer.get() <= sent {
            trouble.slow_failures = trouble.slow_failures.saturating_add(1);
            if trouble.slow_failures == SLOW_FAILURES_TO_REST {
                self.next_probe.set(now + PROBE_EVERY);
            }
        }
        let logs = !trouble.was_logged && now >= trouble.next_warning;
        if logs {
            (trouble.was_logged, trouble.next_warning) = (true, now + WARN_EVERY);
        }
        logs
    }
}
