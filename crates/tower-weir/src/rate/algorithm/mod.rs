//! The rate algorithms, one file each. No I/O, no async and no clock: `now` is an argument.
//!
//! An algorithm holds a quota's settings, and its `Usage` holds what one key has spent.

mod bucket;
mod calendar;
mod fixed;
mod lockout;
mod log;
mod smooth;
mod words;

pub(crate) use bucket::{Bucket, FineMoment, WholeBucket};
pub use calendar::CalendarUnit;
pub(crate) use fixed::{Boundary, FixedWindow};
pub(crate) use lockout::{Locked, Lockout};
pub(crate) use log::Log;
pub(crate) use smooth::Smooth;
pub(crate) use words::Words;

use crate::base::clock::{Moment, Nanos};

/// Timers are late, so turns that were missed are made up for, but only this far back: more would be a burst.
pub(crate) const CATCH_UP: Nanos = Nanos::from_millis(50);
/// A request this soon after a late release shares in its catching up. It is often the same caller's next.
pub(crate) const AFTER_RELEASE: Nanos = Nanos::from_millis(2);

/// A cost that fits at some time fits at every later time, so several quotas agree on the latest of their times.
pub(crate) trait Algorithm {
    type Usage;

    /// The usage of a key that has spent nothing since the limiter was built.
    fn fresh(&self, built: Moment) -> Self::Usage;

    /// The greatest cost that can ever fit.
    fn capacity(&self) -> u64;

    /// The first time from `now` on at which `cost` fits behind all that is booked.
    fn earliest(&self, usage: &Self::Usage, now: Moment, cost: u64) -> Moment;

    /// Books `cost` at `at`, whether it fits or not.
    fn charge(&self, usage: &mut Self::Usage, at: Moment, cost: u64);

    /// Takes back up to `amount` of what was booked at `at`.
    fn refund(&self, usage: &mut Self::Usage, at: Moment, now: Moment, amount: u64);

    /// How much counts against the key at `now`. It can be more than the capacity.
    fn spent(&self, usage: &Self::Usage, now: Moment) -> u64;

    /// How many requests of cost 1 would pass at `now`.
    fn remaining(&self, usage: &Self::Usage, now: Moment) -> u64 {
        self.capacity().saturating_sub(self.spent(usage, now))
    }

    /// Frees what no longer counts at `now`.
    fn expire(&self, _usage: &mut Self::Usage, _now: Moment) {}

    /// From this time on the usage is as good as fresh, and can be forgotten.
    fn idle_at(&self, usage: &Self::Usage) -> Moment;

    /// Carries `usage` over from other settings of this algorithm.
    fn adopt(&self, previous: &Self, usage: &mut Self::Usage, now: Moment);
}

macro_rules! rules {
    ($($kind:ident),*) => {
        /// Any one algorithm.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Rule { $($kind($kind),)* }

        /// What one key has spent under one [`Rule`], or its lockout.
        #[derive(Clone, Debug)]
        pub(crate) enum Usage { $($kind(<$kind as Algorithm>::Usage),)* Lockout(Locked) }

        /// A usage of another kind than its rule cannot arise, and would count as fresh.
        impl Rule {
            pub(crate) fn fresh(&self, built: Moment) -> Usage {
                match self { $(Self::$kind(rule) => Usage::$kind(rule.fresh(built)),)* }
            }

            pub(crate) fn capacity(&self) -> u64 {
                match self { $(Self::$kind(rule) => rule.capacity(),)* }
            }

            pub(crate) fn earliest(&self, usage: &Usage, now: Moment, cost: u64) -> Moment {
                match (self, usage) {
                    $((Self::$kind(rule), Usage::$kind(usage)) => rule.earliest(usage, now, cost),)*
                    _ => now,
                }
            }

            pub(crate) fn charge(&self, usage: &mut Usage, at: Moment, now: Moment, cost: u64) {
                match (self, usage) {
                    $((Self::$kind(rule), Usage::$kind(usage)) if cost > 0 => {
                        rule.expire(usage, now);
                        rule.charge(usage, at, cost);
                    })*
                    _ => {}
                }
            }

            pub(crate) fn refund(&self, usage: &mut Usage, at: Moment, now: Moment, amount: u64) {
                match (self, usage) {
                    $((Self::$kind(rule), Usage::$kind(usage)) => rule.refund(usage, at, now, amount),)*
                    _ => {}
                }
            }

            pub(crate) fn spent(&self, usage: &Usage, now: Moment) -> u64 {
                match (self, usage) {
                    $((Self::$kind(rule), Usage::$kind(usage)) => rule.spent(usage, now),)*
                    _ => 0,
                }
            }

            pub(crate) fn remaining(&self, usage: &Usage, now: Moment) -> u64 {
                match (self, usage) {
                    $((Self::$kind(rule), Usage::$kind(usage)) => rule.remaining(usage, now),)*
                    _ => self.capacity(),
                }
            }

            pub(crate) fn idle_at(&self, usage: &Usage) -> Moment {
                match (self, usage) {
                    $((Self::$kind(rule), Usage::$kind(usage)) => rule.idle_at(usage),)*
                    _ => Moment::ZERO,
                }
            }

            /// What was spent under `previous`, as usage of this rule.
            pub(crate) fn adopt(&self, previous: &Self, usage: &Usage, now: Moment, built: Moment) -> Usage {
                if previous.idle_at(usage) <= now {
                    return self.fresh(built);
                }
                let mut adopted = usage.clone();
                match (self, previous, &mut adopted) {
                    _ if self == previous => {}
                    $((Self::$kind(rule), Self::$kind(old), Usage::$kind(usage)) => rule.adopt(old, usage, now),)*
                    _ => {
                        // Between algorithms only the amount carries over, as if it had all been spent just now.
                        let spent = previous.spent(usage, now);
                        adopted = self.fresh(built);
                        let room = self.remaining(&adopted, now);
                        // A window forgets any excess within a period. A steady quota would work it all off.
                        let most = if self.is_steady() && room > 0 { room.saturating_mul(2) } else { u64::MAX };
                        self.charge(&mut adopted, now, now, spent.min(most));
                    }
                }
                adopted
            }
        }
    };
}

rules!(Bucket, FixedWindow, Log, Smooth);

impl Rule {
    /// Whether quota returns bit by bit, so that time spent full is quota lost.
    pub(crate) fn is_steady(&self) -> bool {
        matches!(self, Self::Bucket(_) | Self::Smooth(_))
    }
}

impl Usage {
    /// Notes that a caller who does not wait was refused.
    pub(crate) fn note_refusal(&mut self) {
        if let Self::Smooth(credit) = self {
            credit.is_pressed = true;
        }
    }
}
