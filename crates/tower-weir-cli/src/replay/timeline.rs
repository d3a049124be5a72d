//! The steps of time in which a report counts.

use std::time::Duration;

use crate::record::Moment;

const MAX_STEPS: i64 = 72;
const DAY: i64 = 86_400;
/// In seconds. A longer step is a number of days.
const ROUND_STEPS: [i64; 14] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600];

#[derive(Clone, Copy)]
pub(super) struct Timeline {
    start: Moment,
    step: Duration,
    pub(super) steps: usize,
}

impl Timeline {
    pub(super) fn covering(first: Moment, last: Moment) -> Self {
        let [first, last] = [first, last].map(|moment| moment.0.div_euclid(Moment::NANOS_PER_SECOND));
        let steps = |step: i64| last.div_euclid(step) - first.div_euclid(step) + 1;
        let mut candidates = ROUND_STEPS.into_iter().chain((1..).map(|days| days * DAY));
        let step = candidates.find(|step| steps(*step) <= MAX_STEPS).unwrap_or(DAY);
        Self {
            start: Moment(first.div_euclid(step) * step * Moment::NANOS_PER_SECOND),
            step: Duration::from_secs(step.unsigned_abs()),
            steps: steps(step) as usize,
        }
    }

    pub(super) fn step(&self) -> Duration {
        self.step
    }

    pub(super) fn step_of(&self, moment: Moment) -> usize {
        ((moment.since(self.start).as_secs() / self.step.as_secs()) as usize).min(self.steps - 1)
    }

    pub(super) fn start_of(&self, step: usize) -> Moment {
        Moment(self.start.0 + step as i64 * self.step.as_nanos() as i64)
    }
}
