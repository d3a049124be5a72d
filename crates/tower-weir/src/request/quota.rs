//! A count and a period, and the algorithm that holds a key to them.

use std::time::Duration;

const COLD_FACTOR: f64 = 3.0;

/// The length of a [calendar window](Quota::calendar_window).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CalendarUnit {
    /// From one full hour to the next.
    Hour,
    /// From midnight to midnight.
    Day,
    /// From the first of one month to the first of the next.
    Month,
    /// From midnight at the start of one Monday to the start of the next.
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

/// A quota's algorithm and settings, with the defaults filled in. A [`Store`](crate::store::Store) gets it from
/// [`Quota::algorithm`].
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
        /// The length of the window.
        unit: CalendarUnit,
        /// The offset of the calendar's time zone, in minutes east of UTC.
        utc_offset_minutes: i32,
    },
    /// [`Quota::sliding_window`].
    #[non_exhaustive]
    SlidingWindow {
        /// The number of slots that the period is divided into.
        slots: u32,
    },
    /// [`Quota::token_bucket`].
    #[non_exhaustive]
    TokenBucket {
        /// The most tokens that the bucket holds.
        burst: u64,
    },
    /// [`Quota::smooth`].
    #[non_exhaustive]
    Smooth {
        /// The most unused quota that is saved up. `None` means one second's worth.
        burst: Option<u64>,
    },
    /// [`Quota::warming_up`].
    #[non_exhaustive]
    WarmingUp {
        /// How long it takes to reach the full rate.
        warm_up: Duration,
        /// How many times slower than the full rate it starts.
        cold_factor: f64,
    },
}

/// A rate limit, such as 100 requests a minute, and the algorithm that enforces it.
///
/// | Quota | Choose it for |
/// |---|---|
/// | [`token_bucket`](Self::token_bucket) | most limits: it allows a steady rate and a burst, and is the cheapest |
/// | [`exact`](Self::exact) | a strict promise, such as "at most 2 in any 5 s" |
/// | [`sliding_window`](Self::sliding_window) | nearly the same promise for a large count, in little memory |
/// | [`fixed_window`](Self::fixed_window) | an allowance that resets, such as 1,000 a day |
/// | [`calendar_window`](Self::calendar_window) | an allowance that resets on the hour, day, week or month |
/// | [`smooth`](Self::smooth), [`warming_up`](Self::warming_up) | pacing your own calls, as Guava does |
///
/// A count of 0 refuses every request. A period over 100 years counts as 100 years. The constructors never fail: an
/// invalid quota is reported by the `build` or the setter that you pass it to.
///
/// With the `serde` feature, a quota is serialized in the same form as in a policy file, such as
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

    /// Allows at most `count` requests in any span of time of length `period`. This is a sliding log.
    ///
    /// Each request takes 16 bytes of memory until a period has passed. If `count` is above 65,536, requests within
    /// 1/65,536 of the period share one log entry, and can count against the key for that much longer.
    pub const fn exact(count: u64, period: Duration) -> Self {
        Self::new(Kind::Exact, count, period)
    }

    /// Allows `count` requests in a window of length `period`, which starts with the key's first request.
    ///
    /// Up to twice the count can pass in a short time, at the end of one window and the start of the next.
    pub const fn fixed_window(count: u64, period: Duration) -> Self {
        Self::new(Kind::FixedWindow, count, period)
    }

    /// Allows `count` requests in each calendar hour, day, week or month.
    ///
    /// The calendar is in UTC unless you set [`utc_offset_minutes`](Self::utc_offset_minutes).
    pub fn calendar_window(count: u64, unit: CalendarUnit) -> Self {
        let hours = match unit {
            CalendarUnit::Hour => 1,
            CalendarUnit::Day => 24,
            CalendarUnit::Week => 7 * 24,
            CalendarUnit::Month => 30 * 24,
        };
        Self::new(Kind::Calendar(unit), count, Duration::from_secs(hours * 3600))
    }

    /// Allows `count` requests in a window of length `period`, which moves forward one slot at a time.
    ///
    /// The window is divided into `slots` equal parts, from 1 to 10,000. A request is dated at the start of its slot,
    /// so it stops counting up to one slot early.
    pub const fn sliding_window(count: u64, period: Duration, slots: u32) -> Self {
        Self::new(Kind::SlidingWindow { slots }, count, period)
    }

    /// Allows `count` requests per `period` on average, with room for a burst.
    ///
    /// Each request takes a token from a bucket, which starts full and refills evenly. The bucket holds `count` tokens
    /// unless you set [`burst`](Self::burst).
    pub const fn token_bucket(count: u64, period: Duration) -> Self {
        Self::new(Kind::TokenBucket, count, period)
    }

    /// Allows `count` requests per `period`, evenly spaced, like Guava's `SmoothBursty`.
    ///
    /// A request passes whatever its cost, and the next request waits until that cost is paid off. Unused quota is
    /// saved up from the time that the limiter is built. At most one second's worth is saved, unless you set
    /// [`burst`](Self::burst).
    pub const fn smooth(count: u64, period: Duration) -> Self {
        Self::new(Kind::Smooth, count, period)
    }

    /// Spaces requests evenly, but starts slowly to spare a cold backend, like Guava's `SmoothWarmingUp`.
    ///
    /// The rate starts at a third of `count` per `period`, and reaches the full rate after `warm_up` of steady demand.
    /// It falls again during idle time. Unlike [`smooth`](Self::smooth), this quota allows no burst.
    pub const fn warming_up(count: u64, period: Duration, warm_up: Duration) -> Self {
        Self::new(Kind::WarmingUp(warm_up), count, period)
    }

    /// Sets how many tokens a token bucket holds, or how much unused quota a smooth quota saves up. Any other kind of
    /// quota is invalid with this setting.
    pub const fn burst(mut self, burst: u64) -> Self {
        self.burst = Some(burst);
        self
    }

    /// Sets how many times slower than its full rate a [`warming_up`](Self::warming_up) quota starts, from 1 to 1,000.
    /// The default is 3.
    pub const fn cold_factor(mut self, factor: f64) -> Self {
        self.cold_factor = Some(factor.to_bits());
        self
    }

    /// Sets the time zone of a [`calendar_window`](Self::calendar_window), in minutes east of UTC. The default is 0.
    /// The offset is fixed, and does not follow daylight saving time.
    pub const fn utc_offset_minutes(mut self, minutes: i32) -> Self {
        self.utc_offset_minutes = Some(minutes);
        self
    }

    /// Returns the count that is allowed in each period.
    pub const fn count(&self) -> u64 {
        self.count
    }

    /// Returns the period. For a calendar month this is 30 days.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// Returns the algorithm and its settings.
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
