//! Before the first window closes, each quick reply adds slots. Otherwise a cold start would refuse what the backend
//! could serve, for many round trips.

use super::algorithm::{Outcome, Sample, is_crowded};
use super::estimate::Estimate;
use super::window::Reading;
use crate::base::clock::Nanos;

const SLOTS_FOR_A_QUICK_REPLY: f64 = 7.0;
/// A reply is slow if it takes this many times as long as those under the initial limit.
const SLOW: f64 = 2.0;
const ENOUGH_SUCCESSES: u64 = 100;
const ENOUGH_FAILURES: u64 = 8;

pub(super) struct Start {
    initial_limit: usize,
    /// The successes that began within the initial limit: the lightest load that has been tried.
    first_calls: u64,
    first_total: Nanos,
    successes: u64,
    failures: u64,
    recently_slow: f64,
}

impl Start {
    pub(super) fn new(initial_limit: usize) -> Self {
        Self { initial_limit, first_calls: 0, first_total: Nanos::ZERO, successes: 0, failures: 0, recently_slow: 0.0 }
    }

    pub(super) fn first_latency(&self) -> Option<Nanos> {
        self.first_total.0.checked_div(self.first_calls).map(Nanos)
    }

    pub(super) fn slots_earned(&mut self, sample: Sample, limit: usize) -> f64 {
        if sample.outcome != Outcome::Success {
            self.failures += 1;
            return 0.0;
        }
        self.successes += 1;
        if sample.in_flight <= self.initial_limit {
            self.first_calls += 1;
            self.first_total = Nanos(self.first_total.0.saturating_add(sample.own_latency.0));
        }
        let Some(first) = self.first_latency() else { return 0.0 };
        let is_slow = sample.own_latency > first.scaled(SLOW);
        self.recently_slow += (f64::from(is_slow) - self.recently_slow) / 8.0;
        let is_needed = is_crowded(sample.still_in_flight, limit);
        if is_needed && !is_slow && !self.has_slowed() { SLOTS_FOR_A_QUICK_REPLY } else { 0.0 }
    }

    /// Whether the start may end: calls fail, the backend is full, or a rare slow route has had its chance.
    pub(super) fn has_seen_enough(&self) -> bool {
        self.failures >= ENOUGH_FAILURES || self.has_slowed() || self.successes >= ENOUGH_SUCCESSES
    }

    pub(super) fn has_slowed(&self) -> bool {
        self.recently_slow >= 0.5
    }

    /// Traffic that uses so little of the initial limit is not what made the backend slow.
    pub(super) fn was_light(&self, window: Reading) -> bool {
        window.load < self.initial_limit as f64 / 5.0
    }

    /// The latency of the first calls, if the whole window was clearly slower.
    pub(super) fn lower_latency(&self, window: Reading) -> Option<Estimate> {
        let error = (window.spread / self.first_calls as f64).sqrt();
        let first = Estimate::new(self.first_latency()?.0 as f64, error);
        Some(first).filter(|first| first.over(window.latency) < 0.9 - 2.0 * error)
    }
}
