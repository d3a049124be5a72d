//! Guava's two limiters. A request waits only for those before it, and its own cost falls on the next.

use super::timer::AFTER_RELEASE;
use super::words::Words;
use crate::base::clock::{Moment, Nanos};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Smooth {
    is_closed: bool,
    warms_up: bool,
    interval_nanos: f64,
    max_stored: f64,
    /// The idle time that stores one permit.
    refill_nanos: f64,
    /// Stored permits above this many are cold, and the coldest takes `cold_factor` intervals.
    threshold: f64,
    cold_factor: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Credit {
    /// Permits saved up while idle. Under warm-up they are how cold the backend is.
    stored: f64,
    /// When the next request may go.
    next: Moment,
    /// The part of a nanosecond that `next` leaves out.
    carry_nanos: f64,
    /// When the latest request goes.
    last: Moment,
    /// Callers who do not wait were refused, and have not let up since.
    pub(crate) is_pressed: bool,
}

impl Smooth {
    /// Saves up to `burst` permits while idle, or one second's worth.
    pub(crate) fn bursty(count: u64, period: Nanos, burst: Option<u64>) -> Self {
        let interval_nanos = period.0 as f64 / count.max(1) as f64;
        let max_stored = burst.map_or(Nanos::SECOND.0 as f64 / interval_nanos, |burst| burst as f64);
        Self {
            is_closed: count == 0,
            warms_up: false,
            interval_nanos,
            max_stored,
            refill_nanos: interval_nanos,
            threshold: max_stored,
            cold_factor: 1.0,
        }
    }

    /// Using up the cold permits takes `warm_up`, and so does storing all the permits again.
    pub(crate) fn warming_up(count: u64, period: Nanos, warm_up: Nanos, cold_factor: f64) -> Self {
        let warm = Self::bursty(count, period, None);
        let permits = warm_up.0 as f64 / warm.interval_nanos;
        let most_per_permit = 0.5 + 2.0 / (1.0 + cold_factor);
        Self {
            warms_up: true,
            max_stored: permits * most_per_permit,
            refill_nanos: warm.interval_nanos / most_per_permit,
            threshold: permits / 2.0,
            cold_factor,
            ..warm
        }
    }

    /// The idle time after `next` that stores every permit.
    fn nanos_to_fill(&self, credit: &Credit) -> f64 {
        (self.max_stored - credit.stored) * self.refill_nanos + credit.carry_nanos
    }

    fn stored_at(&self, credit: &Credit, now: Moment) -> f64 {
        let idle_nanos = (now - credit.next).0 as f64;
        // Exactly full, as a key that was forgotten would be, however the division rounds.
        if idle_nanos >= self.nanos_to_fill(credit) {
            return self.max_stored;
        }
        self.max_stored.min(credit.stored + (idle_nanos - credit.carry_nanos).max(0.0) / self.refill_nanos)
    }

    /// A caller who does not wait always comes a little after its turn. Were that idle time, it would cool the limiter
    /// as fast as the requests warm it.
    fn pressed_until(&self, credit: &Credit) -> Moment {
        match credit.is_pressed && self.warms_up {
            true => credit.next + Nanos((self.interval_nanos.ceil() as u64).max(AFTER_RELEASE.0 + 1)),
            false => Moment::ZERO,
        }
    }

    /// The extra intervals that it takes to use up `stored` permits: a triangle above the threshold.
    fn coldness(&self, stored: f64) -> f64 {
        match stored - self.threshold {
            ..=0.0 => 0.0,
            cold => (self.cold_factor - 1.0) * cold.powi(2) / (2.0 * (self.max_stored - self.threshold)),
        }
    }

    fn catch_up(&self, credit: &mut Credit, now: Moment) {
        credit.is_pressed = now < self.pressed_until(credit);
        if now > credit.next {
            *credit = Credit { stored: self.stored_at(credit, now), next: now, carry_nanos: 0.0, ..*credit };
        }
    }

    pub(crate) fn fresh(&self, built: Moment) -> Credit {
        let stored = if self.warms_up { self.max_stored } else { 0.0 };
        Credit { stored, next: built, carry_nanos: 0.0, last: built, is_pressed: false }
    }

    pub(crate) fn capacity(&self) -> u64 {
        if self.is_closed { 0 } else { u64::MAX }
    }

    pub(crate) fn earliest(&self, credit: &Credit, now: Moment, cost: u64) -> Moment {
        now.max(if cost == 0 { credit.last } else { credit.next })
    }

    pub(crate) fn charge(&self, credit: &mut Credit, at: Moment, cost: u64) {
        if at >= self.pressed_until(credit) {
            self.catch_up(credit, at);
        }
        credit.last = credit.last.max(at);
        let (cost, before) = (cost as f64, credit.stored);
        credit.stored = (before - cost).max(0.0);
        let intervals = match self.warms_up {
            true => cost + self.coldness(before) - self.coldness(credit.stored),
            false => (cost - before).max(0.0),
        };
        let owed_nanos = intervals * self.interval_nanos + credit.carry_nanos;
        credit.next = credit.next + Nanos(owed_nanos as u64);
        credit.carry_nanos = owed_nanos.fract();
    }

    pub(crate) fn refund(&self, credit: &mut Credit, now: Moment, amount: u64) {
        self.catch_up(credit, now);
        let owed = (credit.next - now).0 as f64 / self.interval_nanos;
        credit.next = now.max(credit.next - Nanos((amount as f64 * self.interval_nanos).ceil() as u64));
        if !self.warms_up {
            credit.stored = self.max_stored.min(credit.stored + (amount as f64 - owed).max(0.0));
        }
    }

    pub(crate) fn spent(&self, credit: &Credit, now: Moment) -> u64 {
        let drawn = self.max_stored - self.stored_at(credit, now);
        (drawn + (credit.next - now).0 as f64 / self.interval_nanos).round() as u64
    }

    pub(crate) fn remaining(&self, credit: &Credit, now: Moment) -> u64 {
        match self.warms_up {
            _ if self.is_closed || now < credit.next => 0,
            true => 1,
            false => (self.stored_at(credit, now) as u64).saturating_add(1),
        }
    }

    pub(crate) fn idle_at(&self, credit: &Credit) -> Moment {
        // A mild or short warm-up is cold again while callers still press it, and a refund can leave `last` ahead.
        let full_at = credit.next + Nanos(self.nanos_to_fill(credit).ceil() as u64);
        full_at.max(self.pressed_until(credit)).max(credit.last)
    }

    pub(crate) fn adopt(&self, previous: &Self, credit: &mut Credit, now: Moment) {
        previous.catch_up(credit, now);
        let share = if previous.max_stored > 0.0 { credit.stored / previous.max_stored } else { 0.0 };
        credit.stored = share * self.max_stored;
    }
}

impl Words for Credit {
    fn write(&self, words: &mut Vec<u64>) {
        words.extend([
            self.stored.to_bits(),
            self.next.0,
            self.carry_nanos.to_bits(),
            self.last.0,
            self.is_pressed.into(),
        ]);
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        Some(Self {
            stored: f64::from_bits(words.next()?),
            next: Moment(words.next()?),
            carry_nanos: f64::from_bits(words.next()?),
            last: Moment(words.next()?),
            is_pressed: words.next()? != 0,
        })
    }
}
