//! A count and a period, and the algorithm that holds a key to them.

use std::time::Duration;

const COLD_FACTOR: f64 = 3.0;

/// A period of the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CalendarUnit {
    /// From one full hour to the next.
    Hour,
    /// From midnight to midnight.
    Day,
    /// From the first of one month to the first of the next.
    Month,
    /// From the midnight that starts one Monday to that of the next.
    Week,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Exact,
    FixedWindow,
    Calendar(CalendarUnit),
    SlidingWindow { slots: u32 },
    TokenBucket,
    Smooth,
    WarmingUp(Duration),
}

/// A quota's algorithm and settings, with the defaults filled in, for a [`Store`](crate::store::Store) to read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Algorithm {
    /// [`Quota::exact`].
    Exact,
    /// [`Quota::fixed_window`].
    FixedWindow,
    /// [`Quota::calendar_window`].
    #[non_exhaustive]
    CalendarWindow {
        /// The window.
        unit: CalendarUnit,
        /// How far east of UTC its clock is.
        utc_offset_minutes: i32,
    },
    /// [`Quota::sliding_window`].
    #[non_exhaustive]
    SlidingWindow {
        /// How many slots the period is cut into.
        slots: u32,
    },
    /// [`Quota::token_bucket`].
    #[non_exhaustive]
    TokenBucket {
        /// How much the bucket holds.
        burst: u64,
    },
    /// [`Quota::smooth`].
    #[non_exhaustive]
    Smooth {
        /// How much it saves up. `None` is one second's worth.
        burst: Option<u64>,
    },
    /// [`Quota::warming_up`].
    #[non_exhaustive]
    WarmingUp {
        /// How long it takes to reach the full rate.
        warm_up: Duration,
        /// How many times slower it starts.
        cold_factor: f64,
    },
}

/// A count and a period, and the algorithm that holds a key to them.
///
/// | Quota | Choose it for |
/// |---|---|
/// | [`token_bucket`](Self::token_bucket) | most limits: a steady rate with room for a burst, at the least cost |
/// | [`exact`](Self::exact) | a promise such as "never 3 in any 5 s" |
/// | [`sliding_window`](Self::sliding_window) | nearly that promise for a large count, in little memory |
/// | [`fixed_window`](Self::fixed_window), [`calendar_window`](Self::calendar_window) | allowances that reset, such as 1,000 a day |
/// | [`smooth`](Self::smooth), [`warming_up`](Self::warming_up) | pacing your own calls, as Guava does |
///
/// A count of 0 refuses everything. A period over 100 years is read as 100 years. Whatever is wrong with a quota is
/// reported by the `build` or the setter that receives it.
///
/// With the `serde` feature a quota is read and written as a policy file spells it, such as
/// `{"algorithm": "token_bucket", "count": 100, "per": "1m", "burst": 20}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Quota {
    kind: Kind,
    count: u64,
    period: Duration,
    burst: Option<u64>,
    utc_offset_minutes: Option<i32>,
    /// The bits of an `f64`, so that quotas can be `Eq`.
    cold_factor: Option<u64>,
}

impl Quota {
    const fn new(kind: Kind, count: u64, period: Duration) -> Self {
        Self { kind, count, period, burst: None, utc_offset_minutes: None, cold_factor: None }
    }

    /// Never more than `count` in any `period`.
    ///
    /// It logs each request for a period, in 16 bytes. Above a count of 65,536, requests within 1/65,536 of the
    /// period share an entry, and count for that much longer.
    pub const fn exact(count: u64, period: Duration) -> Self {
        Self::new(Kind::Exact, count, period)
    }

    /// `count` in a window that opens with a key's first request. Twice that can pass around a window's end.
    pub const fn fixed_window(count: u64, period: Duration) -> Self {
        Self::new(Kind::FixedWindow, count, period)
    }

    /// A fixed window aligned to the calendar: `count` in each hour, day, week or month, in UTC or at a
    /// [`utc_offset_minutes`](Self::utc_offset_minutes).
    pub fn calendar_window(count: u64, unit: CalendarUnit) -> Self {
        let hours = match unit {
            CalendarUnit::Hour => 1,
            CalendarUnit::Day => 24,
            CalendarUnit::Week => 7 * 24,
            CalendarUnit::Month => 30 * 24,
        };
        Self::new(Kind::Calendar(unit), count, Duration::from_secs(hours * 3600))
    }

    /// `count` in a window that is cut into `slots`, from 1 to 10,000, and moves a slot at a time.
    ///
    /// A request counts from the start of its slot, so it is forgotten up to one slot early.
    pub const fn sliding_window(count: u64, period: Duration, slots: u32) -> Self {
        Self::new(Kind::SlidingWindow { slots }, count, period)
    }

    /// A bucket that starts full and regains `count` tokens evenly over each `period`. It holds `count` tokens, or
    /// its [`burst`](Self::burst).
    pub const fn token_bucket(count: u64, period: Duration) -> Self {
        Self::new(Kind::TokenBucket, count, period)
    }

    /// Evenly spaced requests, as Guava's `SmoothBursty`. A request of any cost passes, and the next caller pays.
    ///
    /// From when the limiter is built, idle time is saved up: one second's worth, or a [`burst`](Self::burst).
    pub const fn smooth(count: u64, period: Duration) -> Self {
        Self::new(Kind::Smooth, count, period)
    }

    /// As [`smooth`](Self::smooth) without the burst, starting at a third of the rate and reaching all of it after
    /// `warm_up` of steady demand. Idle time cools it again. This is Guava's `SmoothWarmingUp`.
    pub const fn warming_up(count: u64, period: Duration, warm_up: Duration) -> Self {
        Self::new(Kind::WarmingUp(warm_up), count, period)
    }

    /// How much a token bucket holds, or a smooth quota saves up.
    pub const fn burst(mut self, burst: u64) -> Self {
        self.burst = Some(burst);
        self
    }

    /// How many times slower than its full rate a warming quota starts, from 1 to 1,000. The default is 3.
    pub const fn cold_factor(mut self, factor: f64) -> Self {
        self.cold_factor = Some(factor.to_bits());
        self
    }

    /// Aligns a calendar window to a clock this many minutes east of UTC. It does not follow daylight saving.
    pub const fn utc_offset_minutes(mut self, minutes: i32) -> Self {
        self.utc_offset_minutes = Some(minutes);
        self
    }

    /// The count that is allowed in each period.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// The period. A calendar month reads as 30 days.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// The algorithm and its settings.
    pub fn algorithm(&self) -> Algorithm {
        match self.kind {
            Kind::Exact => Algorithm::Exact,
            Kind::FixedWindow => Algorithm::FixedWindow,
            Kind::Calendar(unit) => {
                Algorithm::CalendarWindow { unit, utc_offset_minutes: self.utc_offset_minutes.unwrap_or(0) }
            }
            Kind::SlidingWindow { slots } => Algorithm::SlidingWindow { slots },
            Kind::TokenBucket => Algorithm::TokenBucket { burst: self.burst.unwrap_or(self.count) },
            Kind::Smooth => Algorithm::Smooth { burst: self.burst },
            Kind::WarmingUp(warm_up) => {
                Algorithm::WarmingUp { warm_up, cold_factor: self.cold_factor.map_or(COLD_FACTOR, f64::from_bits) }
            }
        }
    }

    /// The burst, the UTC offset and the cold factor, as they were given.
    #[cfg(feature = "serde")]
    pub(crate) fn options(&self) -> (Option<u64>, Option<i32>, Option<f64>) {
        (self.burst, self.utc_offset_minutes, self.cold_factor.map(f64::from_bits))
    }

    /// The same quota, without the settings that only repeat their defaults.
    pub(crate) fn without_defaults(self) -> Self {
        Self {
            burst: self.burst.filter(|&burst| self.kind != Kind::TokenBucket || burst != self.count),
            utc_offset_minutes: self.utc_offset_minutes.filter(|&minutes| minutes != 0),
            cold_factor: self.cold_factor.filter(|&bits| bits != COLD_FACTOR.to_bits()),
            ..self
        }
    }

    /// A setting that the algorithm does not take, as the rest of a sentence.
    pub(crate) fn stray_setting(&self) -> Option<&'static str> {
        if self.burst.is_some() && !matches!(self.kind, Kind::TokenBucket | Kind::Smooth) {
            Some("has a burst, which only token_bucket and smooth take; drop it or use one of them")
        } else if self.utc_offset_minutes.is_some() && !matches!(self.kind, Kind::Calendar(_)) {
            Some("has a UTC offset, which only calendar_window takes; drop it or use that")
        } else if self.cold_factor.is_some() && !matches!(self.kind, Kind::WarmingUp(_)) {
            Some("has a cold factor, which only warming_up takes; drop it or use that")
        } else {
            None
        }
    }
}
