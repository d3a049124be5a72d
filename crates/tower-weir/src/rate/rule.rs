//! Any one algorithm, and what a key has spent under it.

use super::algorithm::{
    Boundary, Bucket, Credit, Entries, FineMoment, FixedWindow, Locked, Log, Smooth, Windows, Words,
};
use crate::base::clock::{Moment, Nanos};
use crate::request::quota::{Algorithm, Quota};

const MAX_SLOTS: u32 = 10_000;

/// A cost that fits at some time fits at every later time, so several rules agree on the latest of their times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    Bucket(Bucket),
    FixedWindow(FixedWindow),
    Log(Log),
    Smooth(Smooth),
}

/// What one key has spent under one [`Rule`], or its lockout. One of another kind than its rule counts as fresh.
#[derive(Clone, Debug)]
pub(crate) enum Usage {
    Bucket(FineMoment),
    FixedWindow(Windows),
    Log(Entries),
    Smooth(Credit),
    Lockout(Locked),
}

impl Rule {
    /// The quota's algorithm, or what is wrong, as the rest of a sentence.
    pub(crate) fn new(quota: &Quota) -> Result<Self, String> {
        let (count, period) = (quota.count(), Nanos::from(quota.period()));
        let wrong = |problem: String| Err(format!("({count} in {:?}) {problem}", quota.period()));
        if period == Nanos::ZERO {
            return wrong("has no period; give a time above zero".into());
        }
        if let Some(problem) = quota.stray_setting() {
            return wrong(problem.into());
        }
        Ok(match quota.algorithm() {
            Algorithm::Exact => Self::Log(Log::exact(count, period)),
            Algorithm::FixedWindow => Self::FixedWindow(FixedWindow { count, boundary: Boundary::After(period) }),
            Algorithm::CalendarWindow { unit, utc_offset_minutes: minutes } => {
                if minutes.unsigned_abs() > 18 * 60 {
                    return wrong(format!("is {minutes} minutes from UTC; give -1080 to 1080"));
                }
                let boundary = Boundary::Calendar { unit, offset_seconds: minutes * 60 };
                Self::FixedWindow(FixedWindow { count, boundary })
            }
            Algorithm::SlidingWindow { slots: slots @ 1..=MAX_SLOTS } => {
                Self::Log(Log::slotted(count, period, slots.into()))
            }
            Algorithm::SlidingWindow { slots } => return wrong(format!("has {slots} slots; give 1 to {MAX_SLOTS}")),
            Algorithm::TokenBucket { burst } => {
                let bucket = Bucket::new(count, period, burst);
                if count > 0 && bucket.time_for(burst) > Nanos::CENTURY {
                    return wrong(format!("takes over 100 years to regain its burst of {burst}; lower the burst"));
                }
                Self::Bucket(bucket)
            }
            Algorithm::Smooth { burst } => Self::Smooth(Smooth::bursty(count, period, burst)),
            Algorithm::WarmingUp { warm_up, cold_factor } => match cold_factor {
                factor @ 1.0..=1000.0 => Self::Smooth(Smooth::warming_up(count, period, warm_up.into(), factor)),
                factor => return wrong(format!("has a cold factor of {factor}; give 1 to 1000")),
            },
        })
    }

    /// The usage of a key that has spent nothing since the limiter was built.
    pub(crate) fn fresh(&self, built: Moment) -> Usage {
        match self {
            Self::Bucket(_) => Usage::Bucket(FineMoment::default()),
            Self::FixedWindow(_) => Usage::FixedWindow(Windows::default()),
            Self::Log(_) => Usage::Log(Entries::default()),
            Self::Smooth(rule) => Usage::Smooth(rule.fresh(built)),
        }
    }

    /// The greatest cost that can ever fit.
    pub(crate) fn capacity(&self) -> u64 {
        match self {
            Self::Bucket(rule) => rule.capacity(),
            Self::FixedWindow(FixedWindow { count, .. }) | Self::Log(Log { count, .. }) => *count,
            Self::Smooth(rule) => rule.capacity(),
        }
    }

    /// Whether quota returns bit by bit, so that time spent full is quota lost.
    pub(crate) fn is_steady(&self) -> bool {
        matches!(self, Self::Bucket(_) | Self::Smooth(_))
    }

    /// The first time from `now` on at which `cost` fits behind all that is booked.
    #[inline(always)]
    pub(crate) fn earliest(&self, usage: &Usage, now: Moment, cost: u64) -> Moment {
        match (usage, self) {
            (Usage::Bucket(usage), Self::Bucket(rule)) => rule.earliest(usage, now, cost),
            (Usage::FixedWindow(usage), Self::FixedWindow(rule)) => rule.earliest(usage, now, cost),
            (Usage::Log(usage), Self::Log(rule)) => rule.earliest(usage, now, cost),
            (Usage::Smooth(usage), Self::Smooth(rule)) => rule.earliest(usage, now, cost),
            _ => now,
        }
    }

    /// Books `cost` at `at`, whether it fits or not.
    #[inline(always)]
    pub(crate) fn charge(&self, usage: &mut Usage, at: Moment, now: Moment, cost: u64) {
        match (usage, self) {
            _ if cost == 0 => {}
            (Usage::Bucket(usage), Self::Bucket(rule)) => rule.charge(usage, at, cost),
            (Usage::FixedWindow(usage), Self::FixedWindow(rule)) => rule.charge(usage, at, now, cost),
            (Usage::Log(usage), Self::Log(rule)) => rule.charge(usage, at, now, cost),
            (Usage::Smooth(usage), Self::Smooth(rule)) => rule.charge(usage, at, cost),
            _ => {}
        }
    }

    /// Takes back up to `amount` of what was booked at `at`.
    pub(crate) fn refund(&self, usage: &mut Usage, at: Moment, now: Moment, amount: u64) {
        match (usage, self) {
            (Usage::Bucket(usage), Self::Bucket(rule)) => rule.refund(usage, amount),
            (Usage::FixedWindow(usage), Self::FixedWindow(rule)) => rule.refund(usage, at, now, amount),
            (Usage::Log(usage), Self::Log(rule)) => rule.refund(usage, at, amount),
            (Usage::Smooth(usage), Self::Smooth(rule)) => rule.refund(usage, now, amount),
            _ => {}
        }
    }

    /// How much counts against the key at `now`. It can be more than the capacity.
    pub(crate) fn spent(&self, usage: &Usage, now: Moment) -> u64 {
        match (usage, self) {
            (Usage::Bucket(usage), Self::Bucket(rule)) => rule.spent(usage, now),
            (Usage::FixedWindow(usage), Self::FixedWindow(rule)) => rule.spent(usage, now),
            (Usage::Log(usage), Self::Log(rule)) => rule.spent(usage, now),
            (Usage::Smooth(usage), Self::Smooth(rule)) => rule.spent(usage, now),
            _ => 0,
        }
    }

    /// How many requests of cost 1 would pass at `now`.
    pub(crate) fn remaining(&self, usage: &Usage, now: Moment) -> u64 {
        match (usage, self) {
            (Usage::Smooth(usage), Self::Smooth(rule)) => rule.remaining(usage, now),
            _ => self.capacity().saturating_sub(self.spent(usage, now)),
        }
    }

    /// From this time on the usage is as good as fresh, and can be forgotten.
    pub(crate) fn idle_at(&self, usage: &Usage) -> Moment {
        match (usage, self) {
            (Usage::Bucket(full_at), _) => full_at.ceil(),
            (Usage::FixedWindow(usage), _) => usage.idle_at(),
            (Usage::Log(usage), Self::Log(rule)) => rule.idle_at(usage),
            (Usage::Smooth(usage), Self::Smooth(rule)) => rule.idle_at(usage),
            _ => Moment::ZERO,
        }
    }

    /// What was spent under `previous`, as usage of this rule.
    pub(crate) fn adopt(&self, previous: &Self, usage: &Usage, now: Moment, built: Moment) -> Usage {
        if previous.idle_at(usage) <= now {
            return self.fresh(built);
        }
        let mut adopted = usage.clone();
        match (&mut adopted, self, previous) {
            _ if self == previous => {}
            (Usage::Bucket(usage), Self::Bucket(rule), Self::Bucket(old)) => rule.adopt(old, usage, now),
            (Usage::FixedWindow(usage), Self::FixedWindow(rule), Self::FixedWindow(old)) => rule.adopt(old, usage, now),
            (Usage::Log(_), Self::Log(_), _) => {}
            (Usage::Smooth(usage), Self::Smooth(rule), Self::Smooth(old)) => rule.adopt(old, usage, now),
            _ => {
                // Between algorithms only the amount carries over, as if it had all been spent just now.
                adopted = self.fresh(built);
                let room = self.remaining(&adopted, now);
                // A window forgets any excess within a period. A steady quota would work it all off.
                let most = if self.is_steady() && room > 0 { room.saturating_mul(2) } else { u64::MAX };
                self.charge(&mut adopted, now, now, previous.spent(usage, now).min(most));
            }
        }
        adopted
    }

    pub(crate) fn read(&self, words: &mut impl Iterator<Item = u64>) -> Option<Usage> {
        match self {
            Self::Bucket(_) => Words::read(words).map(Usage::Bucket),
            Self::FixedWindow(_) => Words::read(words).map(Usage::FixedWindow),
            Self::Log(_) => Words::read(words).map(Usage::Log),
            Self::Smooth(_) => Words::read(words).map(Usage::Smooth),
        }
    }
}

/// The first time from `now` on at which `cost` fits all the rules.
#[inline(always)]
pub(crate) fn earliest(rules: &[Rule], usages: &[Usage], now: Moment, cost: u64) -> Moment {
    let mut at = now;
    for (rule, usage) in rules.iter().zip(usages) {
        at = rule.earliest(usage, at, cost);
    }
    at
}

/// Gives that time, and charges all the rules for it unless it is after `latest`.
#[inline(always)]
pub(crate) fn book(rules: &[Rule], usages: &mut [Usage], now: Moment, cost: u64, latest: Moment) -> Moment {
    let at = earliest(rules, usages, now, cost);
    if at <= latest {
        for (rule, usage) in rules.iter().zip(usages) {
            rule.charge(usage, at, now, cost);
        }
    }
    at
}

impl Usage {
    pub(crate) fn write(&self, words: &mut Vec<u64>) {
        match self {
            Self::Bucket(usage) => usage.write(words),
            Self::FixedWindow(usage) => usage.write(words),
            Self::Log(usage) => usage.write(words),
            Self::Smooth(usage) => usage.write(words),
            // A record keeps its lockout apart from the usages.
            Self::Lockout(_) => {}
        }
    }
}
