//! Unix time that follows tokio's clock, so that paused time works.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

impl Moment {
    pub(crate) fn of(time: SystemTime) -> Self {
        Self(0) + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// Zero if `earlier` is later, as it can be when another machine's clock wrote it.
impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

pub(crate) struct Clock {
    origin: Instant,
    start: Moment,
}

impl Clock {
    pub(crate) fn new() -> Self {
        let (origin, real) = (Instant::now(), std::time::Instant::now());
        // With the time that tokio has skipped, clocks that are made at different moments agree in paused time too.
        Self { origin, start: Moment::of(SystemTime::now()) + origin.into_std().saturating_duration_since(real) }
    }

    pub(crate) fn now(&self) -> Moment {
        self.start + self.origin.elapsed()
    }
}
