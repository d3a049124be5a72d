//! Additive increase, multiplicative decrease.

use super::{Fate, Range, Sample};
use crate::base::clock::Nanos;

const BACK_OFF: f64 = 0.9;

pub(crate) struct Aimd {
    pub(super) limit: f64,
    pub(super) range: Range,
    too_slow: Nanos,
    /// Calls that started before the last decrease. They tell of the same trouble, and must not count again.
    pub(super) stale_calls: usize,
}

impl Aimd {
    pub(super) fn new(limit: f64, range: Range, too_slow: Nanos) -> Self {
        Self { limit, range, too_slow, stale_calls: 0 }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit as usize
    }

    pub(super) fn observe(&mut self, Sample { fate, latency, in_flight, .. }: Sample) {
        if self.stale_calls > 0 {
            self.stale_calls -= 1;
        } else if fate == Fate::Failed || latency > self.too_slow {
            self.stale_calls = in_flight.saturating_sub(1);
            self.limit = self.range.hold((self.limit * BACK_OFF).floor());
        } else if fate == Fate::Succeeded && 2.0 * in_flight as f64 >= self.limit {
            self.limit = self.range.hold(self.limit + 1.0 / self.limit.floor());
        }
    }
}
