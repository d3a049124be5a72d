//! Time as whole nanoseconds. All of its arithmetic saturates.

use std::cell::OnceCell;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

/// A length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub(crate) u64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const SECOND: Self = Self::from_secs(1);
    /// Longer settings are read as this, which leaves room to add several to the present.
    pub(crate) const CENTURY: Self = Self::from_secs(100 * 365 * 86_400);

    pub(crate) const fn from_secs(seconds: u64) -> Self {
        Self(seconds * 1_000_000_000)
    }

    pub(crate) const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000_000)
    }

    pub(crate) fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }

    /// How many times `unit` goes into this.
    pub(crate) fn over(self, unit: Self) -> f64 {
        self.0 as f64 / unit.0.max(1) as f64
    }
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        let nanos = duration.as_secs().saturating_mul(Self::SECOND.0).saturating_add(duration.subsec_nanos().into());
        Self(nanos).min(Self::CENTURY)
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

/// A point in time on one [`Clock`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

impl Moment {
    pub(crate) const ZERO: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The Unix time, within 200 years of 1970.
    pub(crate) fn of(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self(u64::try_from(since_epoch.as_nanos()).unwrap_or(u64::MAX).min(Nanos::CENTURY.times(2).0))
    }
}

impl Add<Nanos> for Moment {
    type Output = Self;

    #[inline]
    fn add(self, span: Nanos) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Nanos> for Moment {
    type Output = Self;

    #[inline]
    fn sub(self, span: Nanos) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Moment {
    type Output = Nanos;

    #[inline]
    fn sub(self, earlier: Self) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }
}

/// The present, read when it is first needed. The layers that decide on a request together share one reading.
#[derive(Debug, Default)]
pub struct Now(OnceCell<Instant>);

/// A monotonic clock: tokio's, so that paused time works, unless a rate limiter asks for the CPU's.
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    origin: Instant,
    start: Moment,
    #[cfg(feature = "quanta")]
    cpu: Option<(quanta::Clock, u64)>,
}

impl Clock {
    /// A clock that starts at zero.
    pub(crate) fn new() -> Self {
        Self::starting_at(SystemTime::UNIX_EPOCH)
    }

    /// Unix time, as the machines of a fleet share it. In paused time it includes what tokio has skipped, so that
    /// clocks which are made at different moments agree there too.
    pub(crate) fn wall() -> Self {
        let mut clock = Self::starting_at(SystemTime::now());
        let (origin, real) = (clock.origin.into_std(), std::time::Instant::now());
        clock.start = clock.start + origin.saturating_duration_since(real).into()
            - Nanos::from(real.saturating_duration_since(origin));
        clock
    }

    /// A clock that reads as Unix time, and does not follow later steps of the system's clock.
    pub(crate) fn starting_at(time: SystemTime) -> Self {
        Self {
            origin: Instant::now(),
            start: Moment::of(time),
            #[cfg(feature = "quanta")]
            cpu: None,
        }
    }

    /// A clock that goes on from this one's time, by the CPU's counter or by tokio's.
    #[cfg(feature = "quanta")]
    pub(crate) fn on_cpu(mut self, on_cpu: bool) -> Self {
        if on_cpu == self.is_on_cpu() {
            return self;
        }
        if !on_cpu {
            return Self { start: self.now(), origin: Instant::now(), cpu: None };
        }
        let cpu = quanta::Clock::new();
        let origin = cpu.raw();
        // The first CPU clock of a process takes a while to calibrate.
        self.start = self.now();
        self.origin = Instant::now();
        self.cpu = Some((cpu, origin));
        self
    }

    pub(crate) fn is_on_cpu(&self) -> bool {
        #[cfg(feature = "quanta")]
        if self.cpu.is_some() {
            return true;
        }
        false
    }

    pub(crate) fn start(&self) -> Moment {
        self.start
    }

    #[inline]
    pub(crate) fn now(&self) -> Moment {
        self.read(&Now::default())
    }

    #[inline(always)]
    pub(crate) fn read(&self, now: &Now) -> Moment {
        #[cfg(feature = "quanta")]
        if let Some((cpu, origin)) = &self.cpu {
            return self.start + Nanos(cpu.delta_as_nanos(*origin, cpu.raw()));
        }
        self.moment(*now.0.get_or_init(Instant::now))
    }

    #[inline]
    pub(crate) fn moment(&self, instant: Instant) -> Moment {
        self.start + Nanos::from(instant.saturating_duration_since(self.origin))
    }

    /// When a timer must fire to reach `moment`.
    pub(crate) fn instant(&self, moment: Moment) -> Instant {
        // The CPU's clock drifts from tokio's, so measure from the present.
        #[cfg(feature = "quanta")]
        if self.cpu.is_some() {
            return after(Instant::now(), moment - self.now());
        }
        after(self.origin, moment - self.start)
    }
}

/// `instant + span`, without the overflow.
pub(crate) fn after(instant: Instant, span: Nanos) -> Instant {
    instant + Duration::from(span.min(Nanos::CENTURY))
}

/// Rounds up: a client that waits exactly this long must be admitted.
pub(crate) fn whole_seconds(wait: Duration) -> u64 {
    wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0))
}
