//! How fast the room lets visitors in.

use std::time::Duration;

use tower_weir::Pressure;

use crate::clock::Moment;

/// The room slows down from this pressure on, and is slowest from the next.
const SLOWS_FROM: f64 = 0.8;
const SLOWEST_FROM: f64 = 1.25;
const SLOWEST_SHARE: f64 = 0.1;
const SMOOTHING_SECONDS: f64 = 0.5;
/// The shortlist holds about this many visitors for each second's admissions, whatever the rate.
const LISTED_A_SECOND: f64 = 64.0;
const MAX_RATE: f64 = 1e9;

#[derive(Clone)]
pub(crate) struct Pace {
    /// Admissions a second.
    pub(crate) rate: f64,
    /// An instance's own, while its store is down. The default is a tenth of the rate.
    pub(crate) rate_alone: Option<f64>,
    pub(crate) pressure: Pressure,
    pub(crate) opens_at: Option<Moment>,
}

impl Pace {
    /// The opening time, if it is still to come.
    pub(crate) fn opening(&self, now: Moment) -> Option<Moment> {
        self.opens_at.filter(|opening| *opening > now)
    }

    /// One visitor in this many is sampled for the shortlist.
    pub(crate) fn weight(&self) -> u64 {
        ((self.rate / LISTED_A_SECOND).ceil() as u64).max(1)
    }

    pub(crate) fn rate_alone(&self) -> f64 {
        self.rate_alone.unwrap_or(self.rate / 10.0)
    }
}

/// Admissions a second. The error continues a sentence that starts with the setting's name.
pub(crate) fn per_second(count: u64, period: Duration) -> Result<f64, String> {
    match count as f64 / period.as_secs_f64() {
        _ if count == 0 => Err("lets nobody in; give a count above 0, or close the room".to_owned()),
        _ if period.is_zero() => Err("has a period of 0; give a time above zero".to_owned()),
        rate if rate > MAX_RATE => {
            Err(format!("({count} in {period:?}) is too high; give at most {MAX_RATE} a second"))
        }
        rate => Ok(rate),
    }
}

/// A moving average of the pressure, since a queue's reading jumps with every request.
#[derive(Default)]
pub(crate) struct Brake {
    level: f64,
    updated: Moment,
}

impl Brake {
    pub(crate) fn observe(&mut self, level: f64, now: Moment) {
        let weight = 1.0 - (-(now - self.updated).as_secs_f64() / SMOOTHING_SECONDS).exp();
        (self.level, self.updated) = (self.level + weight * (level - self.level), now.max(self.updated));
    }

    /// The part of the set rate that the pressure leaves.
    pub(crate) fn share(&self) -> f64 {
        let applied = ((self.level - SLOWS_FROM) / (SLOWEST_FROM - SLOWS_FROM)).clamp(0.0, 1.0);
        1.0 - applied * (1.0 - SLOWEST_SHARE)
    }
}
