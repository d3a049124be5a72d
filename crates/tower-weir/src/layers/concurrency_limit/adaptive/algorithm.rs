//! What an algorithm is told, and what it may answer.

use std::convert::Infallible;
use std::time::Duration;

use crate::base::clock::{Moment, Nanos};

/// Your own rule for adjusting an adaptive limit. Pass it to [`Adaptive::custom`](crate::Adaptive::custom).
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
    /// Returns the new limit, given the current limit and a call that has just ended.
    ///
    /// The result is clamped to `min` and `max`. The layer enforces its whole part, and keeps the fraction for the next
    /// update. If the method returns NaN or panics, the limit does not change.
    ///
    /// The method runs on the thread that ended the call, so keep it quick. It does not block other requests, and it
    /// may call the layer's methods. Up to 1,024 calls that end while it runs are kept, and are reported when the next
    /// call ends.
    fn update(&mut self, limit: f64, sample: &Sample) -> f64;
}

/// A placeholder for the type parameter of [`Adaptive`](crate::Adaptive) when it uses a built-in algorithm.
impl Algorithm for Infallible {
    fn update(&mut self, _: f64, _: &Sample) -> f64 {
        match *self {}
    }
}

/// How a call ended, as reported to an adaptive limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The backend handled the call.
    Success,
    /// The backend failed, timed out or said that it is overloaded.
    Failure,
    /// The caller gave up or panicked before the response arrived.
    Cancelled,
}

/// The measurements of one call that reached the backend, for an [`Algorithm`].
///
/// There is no sample for a bad request, or for one that a layer further in refused.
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
    /// Returns how the call ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Returns the time from getting the slot until the response's head. Time in the queue is not included.
    pub fn latency(&self) -> Duration {
        self.latency.into()
    }

    /// Returns how many calls were in flight when this one started, including itself.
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
