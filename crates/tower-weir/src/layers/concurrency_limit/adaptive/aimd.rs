//! Additive increase, multiplicative decrease.

use std::time::Duration;

use super::algorithm::{Algorithm, Outcome, Sample};

const BACK_OFF: f64 = 0.9;

pub(crate) struct Aimd {
    pub(super) too_slow: Duration,
    /// Calls that started before the last decrease. They tell of the same trouble, and must not count again.
    pub(super) stale_calls: usize,
}

impl Algorithm for Aimd {
    fn update(&mut self, limit: f64, sample: &Sample) -> f64 {
        if self.stale_calls > 0 {
            self.stale_calls -= 1;
            limit
        } else if sample.outcome() == Outcome::Failure || sample.latency() > self.too_slow {
            self.stale_calls = sample.in_flight().saturating_sub(1);
            (limit * BACK_OFF).floor()
        } else if sample.outcome() == Outcome::Success && 2.0 * sample.in_flight() as f64 >= limit {
            limit + 1.0 / limit.floor()
        } else {
            limit
        }
    }
}
