//! When to probe.
//!
//! One instance alone cannot empty a queue that a fleet keeps up. So a probe begins when the wall clock is a multiple
//! of a period, and all instances lower their limits at once. The period is a power of two, so that instances which
//! disagree about it still meet at the longer one. It is shortest after a change, and doubles with each probe.

use super::estimate::Estimate;
use super::window::Reading;
use crate::base::clock::{Moment, Nanos};

/// The round trips between probes: the least, the first in an overload, and the most.
const SHORTEST_GAP: u64 = 16;
const FIRST_GAP: u64 = 64;
const LONGEST_GAP: u64 = 128;
/// A probe while the demand is met holds back requests that could be served, so false alarms make it far rarer.
const LONGEST_CALM_GAP: u64 = 4096;
/// Latency that averages this far above what was expected, beyond its noise, is a surprise. The whole fleet sees it.
const SURPRISE: f64 = 1.1;
/// Where that average starts after a probe, so that one bad window is no surprise.
const SETTLED: f64 = 0.9;

pub(super) struct Schedule {
    gap: u64,
    calm_gap: u64,
    /// The share and the latency at which the limit last settled.
    pub(super) settled_share: f64,
    expected: Option<Nanos>,
    /// The recent average of latency over `expected`, less its noise.
    excess: f64,
}

impl Schedule {
    pub(super) fn new() -> Self {
        Self { gap: SHORTEST_GAP, calm_gap: SHORTEST_GAP, settled_share: 0.0, expected: None, excess: 0.0 }
    }

    pub(super) fn is_surprised(&self) -> bool {
        self.excess > SURPRISE
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.gap <= SHORTEST_GAP || self.is_surprised()
    }

    pub(super) fn has_settled(&self) -> bool {
        self.expected.is_some()
    }

    pub(super) fn settle(&mut self, share: f64, expected: Nanos) {
        (self.settled_share, self.expected, self.excess) = (share, Some(expected), SETTLED);
    }

    pub(super) fn begin_overload(&mut self) {
        self.gap = FIRST_GAP;
    }

    pub(super) fn hurry(&mut self) {
        self.gap = SHORTEST_GAP;
    }

    pub(super) fn end_probe(&mut self) {
        (self.gap, self.excess) = (LONGEST_GAP.min(2 * self.gap), SETTLED);
    }

    pub(super) fn end_needless_probe(&mut self) {
        self.calm_gap = LONGEST_CALM_GAP.min(2 * self.calm_gap);
    }

    /// Takes in a window of overload, and gives the time of the next probe.
    pub(super) fn next_overloaded(&mut self, reading: Reading, baseline: Estimate, share: f64, now: Moment) -> Moment {
        let noise = 1.0 + 2.0 * reading.latency.error;
        if let Some(expected) = self.expected {
            // A large share drains away under a latency that is only a little too high.
            let lost_share = 0.8 * self.settled_share / (share + 2.0);
            let excess = reading.latency.mean.over(expected).max(lost_share) / noise;
            self.excess += (excess.min(1.5) - self.excess) / 4.0;
        }
        // Either is a sign of a baseline that is too high, and that starves the other instances.
        if reading.latency.errors_above(baseline) < -3.0 || share > 1.5 * noise * self.settled_share + 1.0 {
            self.settled_share = self.settled_share.max(share);
            self.hurry();
        }
        next_multiple(reading.round_trip.times(if self.is_surprised() { SHORTEST_GAP } else { self.gap }), now)
    }

    pub(super) fn next_calm(&self, reading: Reading, now: Moment) -> Moment {
        next_multiple(reading.round_trip.times(self.calm_gap), now)
    }
}

fn next_multiple(at_least: Nanos, now: Moment) -> Moment {
    let period = at_least.0.checked_next_power_of_two().unwrap_or(u64::MAX);
    Moment(now.0 - now.0 % period) + Nanos(period)
}
