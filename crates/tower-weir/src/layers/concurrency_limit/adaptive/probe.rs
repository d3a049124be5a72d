//! Measures the latency without queueing, by holding another limit for a few round trips.

use super::algorithm::Sample;
use super::estimate::Estimate;
use super::window::Reading;
use crate::base::clock::{Moment, Nanos};

/// What a step of a probe does to the load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Enough to confirm a baseline that is right.
    Shallow,
    /// Searches for one that is in doubt.
    Deep,
    /// Doubles the load, for want of a lower one to compare with.
    Upward,
}

impl Depth {
    pub(super) fn factor(self) -> f64 {
        match self {
            Self::Shallow => 0.85,
            Self::Deep => 0.5,
            Self::Upward => 2.0,
        }
    }
}

/// What a step says about the baseline.
#[derive(Clone, Copy)]
pub(super) enum Finding {
    First(Estimate),
    Agrees,
    /// The baseline included a queue, and so may this step.
    Lower,
    /// The backend has become slower.
    Higher(Estimate),
    /// It takes another step to tell.
    Unclear(Depth),
    /// Others kept up a queue, or the step was too noisy.
    Nothing,
}

#[derive(Clone, Copy)]
pub(super) struct Probe {
    /// The last window before the probe.
    pub(super) before: Reading,
    /// The last window or step before this step.
    previous: Reading,
    pub(super) depth: Depth,
    /// The limit to go back to if there proves to be no overload.
    pub(super) calm_limit: Option<f64>,
    /// When last no call was waiting for its reply.
    pub(super) last_progress: Moment,
    began: Moment,
    round_trip: Nanos,
    measures_from: Moment,
    measures_for: Nanos,
}

impl Probe {
    pub(super) fn new(before: Reading, depth: Depth, now: Moment) -> Self {
        let round_trip = before.round_trip;
        // The time depends on nothing that differs among instances, so that they also end together.
        let measures_for = round_trip.scaled(2.0 + (4.0 * before.spread).min(2.0));
        Self {
            before,
            previous: before,
            depth,
            calm_limit: None,
            last_progress: now,
            began: now,
            round_trip,
            measures_from: now + round_trip,
            measures_for,
        }
    }

    pub(super) fn next_step(self, last: Reading, depth: Depth, now: Moment) -> Self {
        Self { before: self.before, ..Self::new(last, depth, now) }
    }

    /// Whether this call ran after the queue had drained, and so counts.
    pub(super) fn measures(&mut self, sample: Sample, limit: usize) -> bool {
        if sample.ended < self.measures_from && sample.still_in_flight > limit {
            let drained = (sample.ended + self.round_trip.scaled(0.9)).min(self.began + self.round_trip.times(4));
            self.measures_from = self.measures_from.max(drained);
        }
        sample.ended >= self.measures_from
    }

    pub(super) fn is_over(&self, now: Moment) -> bool {
        now >= self.measures_from + self.measures_for
    }

    /// Calls that hang can fill the few slots of a probe, and then no reply would end it.
    pub(super) fn is_stuck(&self, now: Moment) -> bool {
        self.depth != Depth::Upward && now >= self.measures_from.max(self.last_progress) + self.measures_for.times(8)
    }

    pub(super) fn has_relieved(&self, step: Reading) -> bool {
        step.latency.over(self.previous.latency) < 0.85 && step.latency.errors_above(self.previous.latency) < -1.5
    }

    /// For the first probe, which has no baseline to go by: it goes on for as long as latency falls.
    pub(super) fn first_finding(&self, step: Reading, can_go_lower: bool) -> Finding {
        match self.has_relieved(step) {
            true if can_go_lower => Finding::Unclear(Depth::Deep),
            true => Finding::First(step.latency),
            false => Finding::First(step.latency.with(self.previous.latency)),
        }
    }

    /// A step that reads high may only show that the rest of the fleet did not join in. So it counts only if the
    /// baseline `may_rise`, and if the latency did not depend on the load.
    pub(super) fn finding(&self, step: Reading, baseline: Estimate, is_reached: bool, may_rise: bool) -> Finding {
        let (before, ratio) = (self.previous, step.latency.over(baseline));
        if self.depth == Depth::Upward {
            return if had_no_queue(self.before, step) {
                Finding::Higher(self.before.latency)
            } else {
                Finding::Nothing
            };
        }
        if ratio < self.depth.factor().sqrt() && ratio.ln() < -2.0 * step.latency.error {
            return Finding::Lower;
        }
        if step.latency.errors_above(baseline) < 2.0 {
            // A noisy step can agree both with the baseline and with a latency far above it. It goes to the nearer.
            let is_far = may_rise || before.latency.errors_above(baseline) > 3.0;
            return if is_far && ratio > before.latency.over(step.latency) {
                Finding::Nothing
            } else {
                Finding::Agrees
            };
        }
        let is_lowered = before.load >= 1.3 * step.load + 1.0;
        let is_free = is_lowered && had_no_queue(step, before);
        match (may_rise, self.has_relieved(step)) {
            (true, true) if is_free => Finding::Higher(step.latency),
            (true, true) if is_lowered => Finding::Unclear(Depth::Deep),
            (true, false) if is_free || !is_reached => Finding::Higher(before.latency.with(step.latency)),
            (true, false) if !is_lowered => Finding::Unclear(Depth::Upward),
            _ => Finding::Nothing,
        }
    }
}

/// Had there been a queue at the `low` load, latency would have risen as much as the load did.
fn had_no_queue(low: Reading, high: Reading) -> bool {
    high.latency.over(low.latency) < (high.load / low.load).sqrt() * (1.0 + high.latency.margin(low.latency) / 2.0)
}
