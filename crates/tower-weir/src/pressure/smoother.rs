//! A moving average over time, fed by whoever reads the pressure.

use super::{Reading, Signal};
use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};

const TIME_CONSTANT: Nanos = Nanos::from_millis(500);
/// Keeps busy threads from writing to one cache line for every request.
const SHORTEST_STEP: Nanos = Nanos::from_millis(1);
/// No consumer acts below this, so a quiet source is not worth a clock read.
const QUIET: f64 = 0.5;

pub(super) struct Smoother {
    clock: Clock,
    average: Shared<f64>,
    updated: Shared<Moment>,
}

impl Smoother {
    pub(super) fn new() -> Self {
        Self { clock: Clock::new(), average: Shared::new(0.0), updated: Shared::default() }
    }

    #[inline]
    pub(super) fn observe(&self, reading: Reading) -> f64 {
        let average = self.average.get();
        if reading.level < QUIET && average < QUIET { average } else { self.advance(average, reading) }
    }

    fn advance(&self, average: f64, reading: Reading) -> f64 {
        let (now, updated) = (self.clock.now(), self.updated.get());
        if now - updated < SHORTEST_STEP || !self.updated.change(updated, now) {
            return average;
        }
        let mut weight = 1.0 - (-(now - updated).over(TIME_CONSTANT)).exp();
        if reading.level > average && matches!(reading.signal, Signal::Occupancy | Signal::Queue) {
            // One busy instant after a long silence says little about that silence.
            weight = weight.min(0.4);
        }
        let average = average + weight * (reading.level - average);
        self.average.set(average);
        average
    }
}
