//! Gathers calls until their mean latency can be trusted.

use super::algorithm::{Outcome, Sample};
use super::estimate::Estimate;
use crate::base::clock::{Moment, Nanos};

const LEAST_CALLS: f64 = 8.0;
/// The standard error that a window aims for, and the round trips that it may take to get there.
const AIMED_ERROR: f64 = 0.125;
const ROUND_TRIPS: (f64, f64) = (2.0, 6.0);
/// Quick calls end first. So a window stays open until the calls that have ended explain this share of the time for
/// which slots were held, or until it has lasted this many of their latencies: some calls never end.
const EXPLAINED: f64 = 0.7;
const LONGEST: f64 = 512.0;

/// What one window showed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// The time spent in calls, for each call that succeeded. Timeouts raise it, though their own length is fixed.
    pub(super) latency: Estimate,
    /// The squared coefficient of variation of the calls' latencies.
    pub(super) spread: f64,
    /// The mean number of calls in flight.
    pub(super) load: f64,
    /// The shares of the calls that were of no use, and that were important.
    pub(super) wasted: f64,
    pub(super) important: f64,
    /// The mean latency of the calls that are in flight at any moment. The slow routes decide it.
    pub(super) round_trip: Nanos,
    pub(super) between_replies: Nanos,
}

#[derive(Default)]
struct Sums {
    length_nanos: f64,
    slot_nanos: f64,
    ended_nanos: f64,
    replies: f64,
    calls: f64,
    wasted: f64,
    important: f64,
    latency_nanos: f64,
    squares: f64,
    in_flight: f64,
}

impl Sums {
    fn mean_nanos(&self) -> f64 {
        self.latency_nanos / self.calls
    }

    /// The squared coefficient of variation.
    fn spread(&self) -> f64 {
        (self.squares / self.calls / self.mean_nanos().powi(2) - 1.0).max(0.0)
    }
}

#[derive(Default)]
pub(super) struct Window {
    sums: Sums,
    last_reply: Option<Moment>,
    /// From past windows, since one alone may miss the slow calls.
    usual_spread: Option<f64>,
    usual_trip_nanos: f64,
}

impl Window {
    pub(super) fn add(&mut self, sample: Sample, baseline: Option<Nanos>) {
        let since = self.last_reply.replace(sample.ended).map_or(sample.latency, |last| sample.ended - last).0 as f64;
        let sums = &mut self.sums;
        sums.replies += 1.0;
        sums.length_nanos += since;
        sums.ended_nanos += sample.latency.0 as f64;
        // The others cannot have been in flight through a whole idle spell.
        sums.slot_nanos +=
            since.min(self.usual_trip_nanos.max(sample.latency.0 as f64)) * sample.still_unanswered as f64;
        // An error that comes in the usual time, or a caller who leaves early, says nothing about the load.
        let telling_from = match sample.outcome {
            Outcome::Success => 0.0,
            Outcome::Cancelled => 0.5,
            Outcome::Failure => 1.25,
        };
        if baseline.is_some_and(|baseline| sample.own_latency < baseline.scaled(telling_from)) {
            return;
        }
        // A timeout's length is a setting, and must not swamp the rest of the window.
        let most =
            baseline.filter(|_| sample.outcome != Outcome::Success).map_or(Nanos::CENTURY, |usual| usual.times(4));
        let latency_nanos = sample.own_latency.min(most).0.max(1) as f64;
        sums.calls += 1.0;
        sums.wasted += f64::from(sample.outcome != Outcome::Success);
        sums.important += f64::from(sample.is_important);
        sums.latency_nanos += latency_nanos;
        sums.squares += latency_nanos * latency_nanos;
        sums.in_flight += sample.in_flight as f64;
    }

    /// When the mix of routes shifts, the spread changes but the round trip stays. When all calls change their speed
    /// it is the other way round. So the past counts only as far as both say so.
    fn spread_of_past(&self) -> f64 {
        self.usual_spread.unwrap_or(0.0).min(self.usual_trip_nanos / self.sums.mean_nanos() - 1.0)
    }

    fn spread(&self) -> f64 {
        self.sums.spread().max(self.spread_of_past())
    }

    /// Whether the slow calls have had their chance to end.
    pub(super) fn is_representative(&self) -> bool {
        let Sums { calls, ended_nanos, slot_nanos, length_nanos, .. } = self.sums;
        let is_explained = ended_nanos >= EXPLAINED * slot_nanos && length_nanos >= self.usual_trip_nanos;
        calls > 0.0 && (is_explained || length_nanos >= LONGEST * self.sums.mean_nanos())
    }

    pub(super) fn is_full(&self) -> bool {
        let Sums { calls, wasted, in_flight, .. } = self.sums;
        if calls < LEAST_CALLS || !self.is_representative() {
            return false;
        }
        let (load, spread) = (in_flight / calls, self.spread());
        let round_trips = calls / (load * (1.0 + spread));
        let is_precise = spread / calls <= AIMED_ERROR.powi(2);
        round_trips >= if is_precise { ROUND_TRIPS.0 } else { ROUND_TRIPS.1 } || wasted >= load.max(calls / 2.0)
    }

    pub(super) fn clear(&mut self) {
        (self.sums, self.last_reply) = (Sums::default(), None);
    }

    /// The window must not be empty.
    pub(super) fn close(&mut self) -> Reading {
        let Sums { calls, wasted, latency_nanos, .. } = self.sums;
        let (spread, own_spread, mean_nanos) = (self.spread(), self.sums.spread(), self.sums.mean_nanos());
        let usual_spread = self.usual_spread.get_or_insert(own_spread);
        *usual_spread += (own_spread - *usual_spread) * (calls / 32.0).min(1.0) / 4.0;
        // An outage must not make the windows after it long.
        let trip_nanos = mean_nanos * (1.0 + own_spread) * (1.0 - wasted / calls);
        self.usual_trip_nanos = trip_nanos.max(self.usual_trip_nanos * 0.7);
        let round_trip = Nanos((mean_nanos * (1.0 + self.spread_of_past().max(0.0))) as u64);
        let sums = std::mem::take(&mut self.sums);
        Reading {
            latency: Estimate::new(latency_nanos / (calls - wasted).max(0.5), (spread / calls).sqrt()),
            spread,
            load: (sums.in_flight / calls).max(1.0),
            wasted: wasted / calls,
            important: sums.important / calls,
            round_trip,
            between_replies: Nanos((sums.length_nanos / sums.replies) as u64),
        }
    }
}
