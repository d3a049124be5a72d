//! The settings of an adaptive limit.

use std::convert::Infallible;
use std::time::Duration;

use super::algorithm::{Algorithm, Range};
use super::controller::{Choice, Tuning};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Adaptive<A = Infallible> {
    choice: Choice<A>,
    initial: Option<usize>,
    min: Option<usize>,
    max: Option<usize>,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self::of(Choice::Gradient)
    }
}

impl Adaptive {
    /// A simple choice, for when you know what latency is too much: the limit grows by one for each round of good
    /// calls while it is in use, and shrinks by a tenth for each round in which a call fails or outlasts `too_slow`.
    pub fn aimd(too_slow: Duration) -> Self {
        Self::of(Choice::Aimd(too_slow))
    }
}

impl<A: Algorithm> Adaptive<A> {
    /// Lets an [`Algorithm`] of your own set the limit.
    pub fn custom(algorithm: A) -> Self {
        Self::of(Choice::Custom(algorithm))
    }

    fn of(choice: Choice<A>) -> Self {
        Self { choice, initial: None, min: None, max: None }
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

    /// Fills in the defaults. The result is yet to be [checked](Tuning::check).
    pub(crate) fn tuning(self) -> Tuning {
        let (choice, default_min) = match self.choice {
            Choice::Gradient => (Choice::Gradient, DEFAULT_MIN),
            Choice::Aimd(too_slow) => (Choice::Aimd(too_slow), DEFAULT_AIMD_MIN),
            Choice::Custom(algorithm) => (Choice::Custom(Box::new(algorithm) as _), DEFAULT_MIN),
        };
        let max = self.max.unwrap_or(DEFAULT_MAX.max(self.min.max(self.initial).unwrap_or(0)));
        let min = self.min.unwrap_or(default_min.min(max).min(self.initial.unwrap_or(max)));
        Tuning { choice, initial: self.initial.unwrap_or(DEFAULT_INITIAL.max(min).min(max)), range: Range { min, max } }
    }
}
