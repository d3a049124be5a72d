//! A limit that finds the backend's capacity by itself. The controllers have no clock and no lock.

mod aimd;
mod calm;
mod estimate;
mod gradient;
mod probe;
mod schedule;
mod start;
mod window;

use std::time::Duration;

use aimd::Aimd;
use gradient::Gradient;

use crate::base::clock::{Moment, Nanos};
use crate::base::config::{ConfigError, Subject};

const DEFAULT_INITIAL: usize = 16;
/// A fleet may have more instances than its backend has workers.
const DEFAULT_MIN: usize = 1;
const DEFAULT_AIMD_MIN: usize = 2;
const DEFAULT_MAX: usize = 10_000;

/// A concurrency limit that finds the backend's capacity by itself, and follows it.
///
/// The default needs no tuning, also when several instances share one backend. It learns the backend's latency when
/// nothing queues there, and under overload keeps the limit where latency is a little above that. So the backend is
/// always busy, and the real queue forms here, where priorities count.
///
/// - It judges by averages, so one very quick or very slow reply does not move it.
/// - While the demand is met, it accepts a latency that has risen and levelled off, and makes room for it.
/// - Under overload it now and then lowers the limit for a few round trips, to measure the latency afresh. Instances
///   do that at the same moments of the wall clock, so keep their clocks in step.
/// - Calls that fail or are cancelled late lower the limit. Refusals further in are ignored, and so are quick
///   failures, unless they fill the limit before any call has succeeded.
///
/// ```
/// use std::time::Duration;
/// use tower_weir::{Adaptive, ConcurrencyLimitLayer};
///
/// let workers = ConcurrencyLimitLayer::builder()
///     .adaptive(Adaptive::default())
///     .queue(1000, Duration::from_millis(200))
///     .build()?;
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Adaptive {
    /// Set for AIMD.
    too_slow: Option<Duration>,
    initial: Option<usize>,
    min: Option<usize>,
    max: Option<usize>,
}

impl Adaptive {
    /// A simple choice, for when you know what latency is too much: the limit grows by one for each round of good
    /// calls while it is in use, and shrinks by a tenth for each round in which a call fails or outlasts `too_slow`.
    pub fn aimd(too_slow: Duration) -> Self {
        Self { too_slow: Some(too_slow), ..Self::default() }
    }

    /// The limit to start with. The default is 16, or the nearest that `min` and `max` allow.
    pub fn initial(self, limit: usize) -> Self {
        Self { initial: Some(limit), ..self }
    }

    /// The lowest limit. The default is 1, or 2 for [`aimd`](Self::aimd).
    pub fn min(self, limit: usize) -> Self {
        Self { min: Some(limit), ..self }
    }

    /// The highest limit. The default is 10,000.
    pub fn max(self, limit: usize) -> Self {
        Self { max: Some(limit), ..self }
    }

    pub(super) fn controller(self, subject: Subject<'_>) -> Result<Controller, ConfigError> {
        let max = self.max.unwrap_or(DEFAULT_MAX.max(self.min.max(self.initial).unwrap_or(0)));
        let default_min = if self.too_slow.is_some() { DEFAULT_AIMD_MIN } else { DEFAULT_MIN };
        let min = self.min.unwrap_or(default_min.min(max).min(self.initial.unwrap_or(max)));
        let initial = self.initial.unwrap_or(DEFAULT_INITIAL.max(min).min(max));
        if min == 0 || min > initial || initial > max {
            let problem =
                format_args!("has min {min}, initial {initial} and max {max}; give them in that order, from 1 up");
            return Err(subject.error("adaptive", problem));
        }
        let (range, initial) = (Range { min: min as f64, max: max as f64 }, initial as f64);
        Ok(match self.too_slow {
            Some(Duration::ZERO) => {
                return Err(subject.error("adaptive", "takes every call as too slow; give aimd a time"));
            }
            Some(too_slow) => Controller::Aimd(Aimd::new(initial, range, too_slow.into())),
            None => Controller::Gradient(Box::new(Gradient::new(initial, range))),
        })
    }
}

#[derive(Clone, Copy)]
struct Range {
    min: f64,
    max: f64,
}

impl Range {
    fn hold(self, limit: f64) -> f64 {
        limit.max(self.min).min(self.max)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Succeeded,
    Failed,
    Cancelled,
}

/// One call that reached the backend.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) fate: Fate,
    pub(super) latency: Nanos,
    /// How many were in flight when it started, itself included.
    pub(super) in_flight: usize,
    /// How many others were in flight when it ended.
    pub(super) still_in_flight: usize,
    /// Those of them that were waiting for a reply, and not only holding a slot for its body.
    pub(super) still_unanswered: usize,
    /// Whether it waited for its slot, with a priority above `NORMAL`.
    pub(super) is_important: bool,
    pub(super) ended: Moment,
}

/// Whether one more call beside `in_flight` nearly reaches `limit`.
#[inline]
pub(super) fn is_crowded(in_flight: usize, limit: usize) -> bool {
    in_flight.saturating_add(1) >= limit - limit / 5
}

pub(super) enum Controller {
    Gradient(Box<Gradient>),
    Aimd(Aimd),
}

impl Controller {
    pub(super) fn limit(&self) -> usize {
        match self {
            Self::Gradient(gradient) => gradient.limit(),
            Self::Aimd(aimd) => aimd.limit(),
        }
    }

    /// Goes on from what `previous` has learned, within this one's range.
    pub(super) fn following(self, previous: Self) -> Self {
        let learned = match &previous {
            Self::Gradient(gradient) => gradient.limit,
            Self::Aimd(aimd) => aimd.limit,
        };
        match (self, previous) {
            (Self::Gradient(new), previous) => {
                let range = new.range;
                let limit = range.hold(learned);
                let mut gradient = match previous {
                    Self::Gradient(old) => old,
                    Self::Aimd(_) => Box::new(Gradient::new(limit, range)),
                };
                (gradient.limit, gradient.range) = (limit, range);
                Self::Gradient(gradient)
            }
            (Self::Aimd(mut aimd), previous) => {
                aimd.limit = aimd.range.hold(learned);
                aimd.stale_calls = if let Self::Aimd(old) = previous { old.stale_calls } else { 0 };
                Self::Aimd(aimd)
            }
        }
    }

    /// A request has found the limit [nearly reached](is_crowded).
    pub(super) fn crowded(&mut self, in_flight: usize, unanswered: usize, now: Moment) {
        if let Self::Gradient(gradient) = self {
            gradient.crowded(in_flight, unanswered, now);
        }
    }

    pub(super) fn observe(&mut self, sample: Sample) {
        match self {
            Self::Gradient(gradient) => gradient.observe(sample),
            Self::Aimd(aimd) => aimd.observe(sample),
        }
    }
}
