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

/// The settings of a concurrency limit that adjusts itself to the backend's capacity.
///
/// `Adaptive::default()` needs no tuning, even when several instances share one backend. It learns the backend's
/// latency when nothing is queued there. Under overload, it sets the limit so that latency stays a little above that
/// baseline. The backend stays busy, and the excess requests wait in this layer's queue, where priorities apply.
///
/// - It works from averages, so a single very fast or very slow response does not move the limit.
/// - If latency rises and then levels off while all demand is met, it accepts the new latency and raises the limit to
///   match.
/// - Under overload, it occasionally lowers the limit for a few round trips to measure the baseline again. All
///   instances do this at the same wall-clock times, so keep their clocks synchronized.
/// - Calls that fail or are cancelled after a long time lower the limit. Refusals by layers further in are ignored.
///   Quick failures are ignored too, unless they fill the limit before any call has succeeded.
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
    /// Uses additive increase and multiplicative decrease, a simple rule for when you know what latency is too high.
    ///
    /// While at least half of the slots are in use, the limit grows by one for each round of successful calls. A round
    /// is as many calls as the limit. The limit shrinks by a tenth when a call fails or takes longer than `too_slow`,
    /// at most once per round.
    pub fn aimd(too_slow: Duration) -> Self {
        Self::of(Choice::Aimd(too_slow))
    }
}

impl<A: Algorithm> Adaptive<A> {
    /// Uses your own [`Algorithm`] to set the limit.
    pub fn custom(algorithm: A) -> Self {
        Self::of(Choice::Custom(algorithm))
    }

    fn of(choice: Choice<A>) -> Self {
        Self { choice, initial: None, min: None, max: None }
    }

    /// Sets the limit to start with. The default is 16, or the nearest value that `min` and `max` allow.
    pub fn initial(self, limit: usize) -> Self {
        Self { initial: Some(limit), ..self }
    }

    /// Sets the lowest that the limit may fall. The default is 1, or 2 for [`aimd`](Self::aimd).
    pub fn min(self, limit: usize) -> Self {
        Self { min: Some(limit), ..self }
    }

    /// Sets the highest that the limit may rise. The default is 10,000.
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
