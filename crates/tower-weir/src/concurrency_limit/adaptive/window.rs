//! Gathers calls until their average latency can be trusted.

use super::{Fate, Sample};

const LEAST_CALLS: f64 = 8.0;
/// However noisy the latency, a window ends after this many round trips, or a low limit would take too long to rise.
const MOST_ROUND_TRIPS: f64 = 32.0;
/// The standard error that a window aims for, as a share of its mean.
const AIMED_ERROR: f64 = 0.125;
/// Quick calls end first, so a window of fewer round trips than this would read too low.
const ROUND_TRIPS: f64 = 3.0;

/// What one window showed.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) latency_nanos: f64,
    /// The mean and the most in flight.
    pub(super) load: f64,
    pub(super) peak: f64,
    /// The standard error of `latency_nanos`, as a share of it.
    pub(super) error: f64,
    /// The share of calls that failed or were cancelled, other than quickly.
    pub(super) unsuccessful: f64,
}

pub(super) enum Finding {
    Measured(Point),
    /// So many calls time out that latency says nothing: it is flat at the timeout.
    TimingOut {
        load: f64,
    },
}

#[derive(Default)]
struct Sums {
    calls: f64,
    timed: f64,
    latency_nanos: f64,
    squares: f64,
    in_flight: f64,
    peak: f64,
    unsuccessful: f64,
    late: f64,
}

#[derive(Default)]
pub(super) struct Window {
    sums: Sums,
    to_skip: usize,
    /// The squared coefficient of variation over past windows. One short window may have missed the tail.
    spread: f64,
}

impl Window {
    /// Leaves out the next `calls`, which ran under an earlier limit.
    pub(super) fn skip(&mut self, calls: f64) {
        self.to_skip = calls as usize;
    }

    pub(super) fn add(&mut self, sample: Sample, baseline_nanos: Option<f64>) -> Option<Finding> {
        let latency_nanos = sample.latency.0.max(1) as f64;
        let took_at_least = |factor: f64| baseline_nanos.is_none_or(|baseline| latency_nanos >= factor * baseline);
        let is_unsuccessful = sample.fate != Fate::Succeeded;
        if is_unsuccessful && !took_at_least(0.5) {
            return None;
        }
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return None;
        }
        let sums = &mut self.sums;
        sums.calls += 1.0;
        // A timeout's length is a setting, and would swamp the rest of the window.
        let counted_nanos = match baseline_nanos {
            _ if !is_unsuccessful => Some(latency_nanos),
            baseline => baseline.map(|baseline| latency_nanos.min(3.0 * baseline)),
        };
        if let Some(nanos) = counted_nanos {
            sums.timed += 1.0;
            sums.latency_nanos += nanos;
            sums.squares += nanos * nanos;
        }
        sums.in_flight += sample.in_flight as f64;
        sums.peak = sums.peak.max(sample.in_flight as f64);
        sums.unsuccessful += f64::from(is_unsuccessful);
        sums.late += f64::from(is_unsuccessful && baseline_nanos.is_some() && took_at_least(1.5));
        self.conclude().inspect(|_| self.sums = Sums::default())
    }

    fn conclude(&mut self) -> Option<Finding> {
        let Sums { calls, timed, latency_nanos, squares, in_flight, peak, unsuccessful, late } = self.sums;
        if calls < LEAST_CALLS.max(peak) {
            return None;
        }
        let (latency_nanos, load) = (latency_nanos / timed, in_flight / calls);
        if late > 0.5 * calls || unsuccessful > 0.9 * calls {
            return Some(Finding::TimingOut { load });
        }
        let own_spread = (squares / timed / latency_nanos.powi(2) - 1.0).max(0.0);
        let spread = own_spread.max(self.spread);
        if timed < (spread / AIMED_ERROR.powi(2)).min(MOST_ROUND_TRIPS * peak.max(2.0)).max(ROUND_TRIPS * peak) {
            return None;
        }
        self.spread += (own_spread - self.spread) / 4.0;
        Some(Finding::Measured(Point {
            latency_nanos,
            load,
            peak,
            error: (spread / timed).sqrt(),
            unsuccessful: unsuccessful / calls,
        }))
    }
}
