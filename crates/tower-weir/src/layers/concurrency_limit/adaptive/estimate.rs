//! A mean latency, and how far chance may have moved it.

use crate::base::clock::Nanos;

/// Real calls are not independent, so no number of them makes a mean more certain than this.
const LEAST_ERROR: f64 = 0.01;
/// How much a backend is taken to drift between two readings, as a share of a reading's error.
const DRIFT: f64 = 0.15;
/// A reading this many standard errors away shows a change, and replaces the estimate.
const CHANGE: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub(super) mean: Nanos,
    /// The standard error of `mean`, as a share of it.
    pub(super) error: f64,
}

impl Estimate {
    pub(super) fn new(mean_nanos: f64, error: f64) -> Self {
        Self { mean: Nanos((mean_nanos as u64).max(1)), error: error.max(LEAST_ERROR) }
    }

    pub(super) fn over(self, other: Self) -> f64 {
        self.mean.over(other.mean)
    }

    /// The standard error of the ratio between the two.
    pub(super) fn margin(self, other: Self) -> f64 {
        self.error.hypot(other.error)
    }

    /// By how many standard errors this is above `other`.
    pub(super) fn errors_above(self, other: Self) -> f64 {
        self.over(other).ln() / self.margin(other)
    }

    /// Averages `reading` in by its certainty, as a Kalman filter does.
    pub(super) fn with(self, reading: Self) -> Self {
        let drifted = Self { error: self.error.hypot(DRIFT * reading.error), ..self };
        if reading.errors_above(drifted).abs() > CHANGE {
            return reading;
        }
        let gain = (drifted.error / drifted.margin(reading)).powi(2);
        let mean = self.mean.scaled(1.0 + gain * (reading.over(self) - 1.0)).max(Nanos(1));
        Self { mean, error: drifted.error * (1.0 - gain).sqrt() }
    }
}
