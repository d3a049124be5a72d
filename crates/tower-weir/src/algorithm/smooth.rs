//! Guava's two limiters. A request waits only for those before it, and its own cost falls on the next.

use super::Algorithm;
use crate::clock::{Moment, Nanos};

/// A cold permit takes this many times as long as a warm one.
const COLD_FACTOR: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Smooth {
    is_closed: bool,
    warms_up: bool,
    interval_nanos: f64,
    max_stored: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Credit {
    /// Permits saved up while idle. Under warm-up they are how cold the backend is.
    stored: f64,
    /// When the next request may go.
    next: Moment,
    /// The part of a nanosecond that `next` leaves out.
    carry_nanos: f64,
}

impl Smooth {
    /// Saves up to `burst` permits while idle, or one second's worth.
    pub(crate) fn bursty(count: u64, period: Nanos, burst: Option<u64>) -> Self {
        let interval_nanos = period.0 as f64 / count.max(1) as f64;
        let max_stored = burst.map_or(Nanos::SECOND.0 as f64 / interval_nanos, |burst| burst as f64);
        Self { is_closed: count == 0, warms_up: false, interval_nanos, max_stored }
    }

    /// With a cold factor of 3, Guava's maximum is the warm-up's worth of permits, and its threshold half of that.
    pub(crate) fn warming_up(count: u64, period: Nanos, warm_up: Nanos) -> Self {
        let warm = Self::bursty(count, period, None);
        Self { warms_up: true, max_stored: warm_up.0 as f64 / warm.interval_nanos, ..warm }
    }

    fn stored_at(&self, credit: &Credit, now: Moment) -> f64 {
        let idle_nanos = ((now - credit.next).0 as f64 - credit.carry_nanos).max(0.0);
        self.max_stored.min(credit.stored + idle_nanos / self.interval_nanos)
    }

    /// The extra intervals that it takes to use up `stored` permits: a triangle above the threshold.
    fn coldness(&self, stored: f64) -> f64 {
        let threshold = self.max_stored / 2.0;
        if stored <= threshold { 0.0 } else { (COLD_FACTOR - 1.0) * (stored - threshold).powi(2) / (2.0 * threshold) }
    }

    fn catch_up(&self, credit: &mut Credit, now: Moment) {
        if now > credit.next {
            *credit = Credit { stored: self.stored_at(credit, now), next: now, carry_nanos: 0.0 };
        }
    }
}

impl Algorithm for Smooth {
    type Usage = Credit;

    fn fresh(&self, built: Moment) -> Credit {
        Credit { stored: if self.warms_up { self.max_stored } else { 0.0 }, next: built, carry_nanos: 0.0 }
    }

    fn capacity(&self) -> u64 {
        if self.is_closed { 0 } else { u64::MAX }
    }

    fn earliest(&self, credit: &Credit, now: Moment, _: u64) -> Moment {
        credit.next.max(now)
    }

    fn charge(&self, credit: &mut Credit, at: Moment, cost: u64) {
        self.catch_up(credit, at);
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

    fn refund(&self, credit: &mut Credit, _: Moment, now: Moment, amount: u64) {
        self.catch_up(credit, now);
        let owed = (credit.next - now).0 as f64 / self.interval_nanos;
        credit.next = now.max(credit.next - Nanos((amount as f64 * self.interval_nanos).ceil() as u64));
        if !self.warms_up {
            credit.stored = self.max_stored.min(credit.stored + (amount as f64 - owed).max(0.0));
        }
    }

    fn remaining(&self, credit: &Credit, now: Moment) -> u64 {
        match self.warms_up {
            _ if self.is_closed || now < credit.next => 0,
            true => 1,
            false => (self.stored_at(credit, now) as u64).saturating_add(1),
        }
    }

    fn idle_at(&self, credit: &Credit) -> Moment {
        credit.next + Nanos(((self.max_stored - credit.stored) * self.interval_nanos).ceil() as u64)
    }

    fn adopt(&self, previous: &Self, credit: &mut Credit, now: Moment) {
        previous.catch_up(credit, now);
        let share = if previous.max_stored > 0.0 { credit.stored / previous.max_stored } else { 0.0 };
        credit.stored = share * self.max_stored;
    }
}
