//! While the demand is met, a higher latency alone is no overload: the backend may just have become slower.
//!
//! So for a short grace period the limit makes room for all calls that arrive at the usual rate. A surge gets none. If
//! latency then levels off, it is the new baseline. If it goes on rising, the room runs out and the limit is reached.

use super::algorithm::Sample;
use super::estimate::Estimate;
use super::window::Reading;
use crate::base::clock::{Moment, Nanos};

/// Latency has levelled off once it has not risen for this many windows.
const LEVEL_WINDOWS: u32 = 3;
/// Until latency is steady again, the limit grows by no more than this factor, even if no reply comes.
const MOST_GROWTH: f64 = 16.0;
/// A dip in latency is to this share of its level or less, and is over within this many windows.
const DIP: f64 = 0.8;
const DIP_WINDOWS: u32 = 4;

/// Begins when the limit is nearly reached, and lasts half as long again as the calls that were then in flight.
struct Grace {
    began: Moment,
    ends: Moment,
    limit: f64,
    arrivals: f64,
    /// Of the calls that were in flight. The slowest tenth are not waited for.
    awaited: f64,
}

pub(super) struct Calm {
    pub(super) last: Reading,
    pub(super) next_probe: Moment,
    between_replies: Nanos,
    level: Estimate,
    /// The windows since latency was at `level`, and the sum of their latencies.
    level_windows: u32,
    level_total_nanos: f64,
    was_steady: bool,
    steady_limit: Option<f64>,
    grace: Option<Grace>,
    /// The level that latency has dipped from, and for how many windows.
    dip: Option<(Estimate, u32)>,
}

impl Calm {
    pub(super) fn new(reading: Reading) -> Self {
        Self {
            last: reading,
            next_probe: Moment::NEVER,
            between_replies: reading.between_replies,
            level: reading.latency,
            level_windows: 0,
            level_total_nanos: 0.0,
            was_steady: true,
            steady_limit: None,
            grace: None,
            dip: None,
        }
    }

    /// The limit for a request that finds `limit` nearly reached.
    pub(super) fn room_for(&mut self, in_flight: f64, limit: f64, now: Moment) -> f64 {
        let begun = Grace { began: now, ends: Moment::NEVER, limit, arrivals: 0.0, awaited: 0.9 * in_flight };
        let grace = self.grace.get_or_insert(begun);
        grace.arrivals += 1.0;
        let usual_arrivals = (now - grace.began).over(self.between_replies);
        let is_surge = grace.arrivals > 1.25 * usual_arrivals + 2.0 * (usual_arrivals.sqrt() + 1.0);
        if is_surge || now >= grace.ends {
            return limit;
        }
        // Arrivals at random times vary by the root of their number.
        let wanted = 1.25 * in_flight + 2.0 * in_flight.sqrt();
        let most = MOST_GROWTH * *self.steady_limit.get_or_insert(limit);
        wanted.min(grace.limit + 1.0 + 2.0 * usual_arrivals).min(most).max(limit)
    }

    pub(super) fn observe(&mut self, sample: Sample) {
        let Some(grace) = &mut self.grace else { return };
        grace.awaited -= f64::from(sample.ended - sample.latency <= grace.began);
        if grace.awaited <= 0.0 {
            grace.ends = grace.ends.min(sample.ended + (sample.ended - grace.began).scaled(0.5));
        }
    }

    /// Whether latency has dipped and come back. It does that when other instances probe an overloaded backend.
    pub(super) fn has_dip_passed(&mut self, latency: Estimate) -> bool {
        let (from, windows) = self.dip.take().unwrap_or((self.level, 0));
        let is_low = latency.over(from) < DIP && (windows > 0 || latency.errors_above(from) < -4.0);
        if is_low && windows < DIP_WINDOWS {
            self.dip = Some((from, windows + 1));
        }
        !is_low && windows > 0
    }

    /// Takes in a window, and gives the latency if it has just levelled off. `is_usual` is for one near the baseline.
    pub(super) fn levelled_at(&mut self, reading: Reading, is_usual: bool) -> Option<Estimate> {
        let has_risen = reading.latency.over(self.level) > 1.02 + 2.0 * reading.latency.error;
        self.level_windows += 1;
        self.level_total_nanos += reading.latency.mean.0 as f64;
        let windows = f64::from(self.level_windows);
        let mean = Estimate::new(self.level_total_nanos / windows, reading.latency.error / windows.sqrt());
        let has_levelled = !has_risen && self.level_windows >= LEVEL_WINDOWS;
        if has_risen || has_levelled {
            (self.level, self.level_windows, self.level_total_nanos) = (reading.latency, 0, 0.0);
        }
        let (is_steady, spacing) = (has_levelled || is_usual, reading.between_replies.over(self.between_replies));
        if is_steady {
            self.between_replies = self.between_replies.scaled(0.75 + 0.25 * spacing.min(2.0));
            self.steady_limit = None;
        }
        // A latency that keeps rising gets one grace period, and none if more replies than usual show a surge.
        if is_steady || ((self.was_steady || !has_risen) && spacing > 0.8) {
            self.grace = None;
        }
        (self.last, self.was_steady) = (reading, is_steady);
        has_levelled.then_some(mean)
    }
}
