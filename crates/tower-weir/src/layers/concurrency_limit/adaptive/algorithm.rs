//! What an algorithm is told, and what it may answer.

use std::convert::Infallible;
use std::time::Duration;

use crate::base::clock::{Moment, Nanos};

/// A rule of your own for an adaptive limit. Give it to [`Adaptive::custom`](crate::Adaptive::custom).
///
/// ```
/// use std::time::Duration;
/// use tower_weir::concurrency_limit::{Algorithm, Outcome, Sample};
/// use tower_weir::{Adaptive, ConcurrencyLimitLayer};
///
/// struct TargetLatency(Duration);
///
/// impl Algorithm for TargetLatency {
///     fn update(&mut self, limit: f64, sample: &Sample) -> f64 {
///         if sample.outcome() == Outcome::Failure || sample.latency() > self.0 {
///             limit - 0.5
///         } else {
///             (limit + 0.1).min(limit.max(2.0 * sample.in_flight() as f64))
///         }
///     }
/// }
///
/// let adaptive = Adaptive::custom(TargetLatency(Duration::from_millis(50))).max(200);
/// let workers = ConcurrencyLimitLayer::builder().adaptive(adaptive).build()?;
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
pub trait Algorithm: Send + Sync + 'static {
    /// Gives the next limit, after a call has ended. Its whole part is enforced, and the fraction is kept for the next
    /// update. It is clamped to `min` and `max`. After NaN or a panic the limit stays as it was.
    ///
    /// It runs on the thread that ended the call, so keep it quick. No other request waits for it, and it may use the
    /// layer. Calls that end meanwhile, up to 1,024 of them, are reported when the next call ends.
    fn update(&mut self, limit: f64, sample: &Sample) -> f64;
}

/// Stands for no algorithm of your own, in the built-in kinds of [`Adaptive`](crate::Adaptive).
impl Algorithm for Infallible {
    fn update(&mut self, _: f64, _: &Sample) -> f64 {
        match *self {}
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The backend did its job.
    Success,
    /// The backend failed, timed out or said that it is overloaded.
    Failure,
    /// The caller gave up, or panicked, before the reply.
    Cancelled,
}

/// One call that reached the backend. Bad requests and refusals by layers further in give no sample.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub(crate) outcome: Outcome,
    pub(crate) latency: Nanos,
    /// The latency less the time spent calling services that shed for themselves. Their queues are no reason to admit
    /// less here, which would hit the routes that do not need them too.
    pub(crate) own_latency: Nanos,
    pub(crate) in_flight: usize,
    /// How many others were in flight when it ended.
    pub(crate) still_in_flight: usize,
    /// Those of them that were waiting for a reply, and not only holding a slot for its body.
    pub(crate) still_unanswered: usize,
    /// Whether it waited for its slot, with a priority above `NORMAL`.
    pub(crate) is_important: bool,
    /// Whether callers in a chain were holding other calls back, so that room to spare is no sign of calm.
    pub(crate) is_demand_hidden: bool,
    pub(crate) ended: Moment,
}

impl Sample {
    /// How the call ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The time from getting the slot until the response's head. A wait in the queue is not part of it.
    pub fn latency(&self) -> Duration {
        self.latency.into()
    }

    /// How many calls were in flight when this one started, itself included.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Range {
    pub(super) min: usize,
    pub(super) max: usize,
}

impl Range {
    pub(super) fn clamp(self, limit: f64) -> f64 {
        limit.max(self.min as f64).min(self.max as f64)
    }
}

/// Whether one more call beside `in_flight` nearly reaches `limit`.
#[inline]
pub(crate) fn is_crowded(in_flight: usize, limit: usize) -> bool {
    in_flight.saturating_add(1) >= limit - limit / 5
}
