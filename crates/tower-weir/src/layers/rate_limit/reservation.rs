//! Quota that is booked for a time.

use std::cmp::Ordering;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep_until};

use super::RateLimiter;
use super::limiter::Engine;
use super::remote::Receipt;
use crate::base::clock::{Moment, Nanos};
use crate::keyed::KeyLocation;
use crate::request::key::Key;
use crate::store::Operation;

/// A charge that can still be corrected.
pub(super) struct Booking {
    limiter: RateLimiter,
    place: KeyLocation,
    pub(super) cost: u64,
    at: Moment,
    /// Only for a booking in a store.
    pub(super) receipt: Option<Box<Receipt>>,
}

impl Booking {
    pub(super) fn new(limiter: RateLimiter, key: &Key, cost: u64, at: Moment) -> Self {
        Self { place: limiter.engine.memory.table.locate(key), limiter, cost, at, receipt: None }
    }

    /// Charges more, or refunds, so that the request has cost `actual` in all.
    pub(super) fn settle(self, actual: u64) {
        let (Engine { memory, clock, .. }, plan) = (&*self.limiter.engine, self.limiter.plan);
        let amount = actual.abs_diff(self.cost);
        match (actual.cmp(&self.cost), self.receipt.as_deref()) {
            (Ordering::Equal, _) => {}
            (Ordering::Greater, None) => memory.charge(self.place, plan, clock.now(), amount),
            (Ordering::Less, None) => memory.refund(self.place, plan, self.at, clock.now(), amount),
            (Ordering::Greater, Some(receipt)) => self.limiter.add_soon(receipt, amount),
            (Ordering::Less, Some(receipt)) => {
                self.limiter.take_back_soon(receipt, |at| Operation::Refund { at, amount })
            }
        }
    }

    fn cancel(&self) {
        if let Some(receipt) = &self.receipt {
            return self.limiter.take_back_soon(receipt, |at| Operation::Cancel { at, cost: self.cost });
        }
        let Engine { memory, clock, .. } = &*self.limiter.engine;
        memory.cancel(self.place, self.limiter.plan, self.at, clock.now(), self.cost);
    }

    pub(super) fn wait(self) -> Wait {
        Wait { booking: Some(self), timer: None }
    }
}

/// Waits for a booking's time, and gives the booking back. Dropping it sooner, polled or not, cancels the booking.
pub(super) struct Wait {
    booking: Option<Booking>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Wait {
    /// Stops waiting, and leaves the quota spent.
    pub(super) fn cut_short(&mut self) -> Option<Booking> {
        self.booking.take()
    }
}

impl Future for Wait {
    type Output = Option<Booking>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Booking>> {
        let Self { booking, timer } = self.get_mut();
        let Some(Booking { limiter, place, at, .. }) = &*booking else { return Poll::Ready(None) };
        let Engine { memory, clock, .. } = &*limiter.engine;
        if timer.is_some() || clock.now() < *at {
            ready!(timer.get_or_insert_with(|| Box::pin(sleep_until(clock.instant(*at)))).as_mut().poll(cx));
            let now = clock.now();
            if now > *at {
                memory.timer_catch_up.note(*place, now);
            }
        }
        Poll::Ready(booking.take())
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(booking) = &self.booking {
            booking.cancel();
        }
    }
}

/// Quota that is booked for now or for later. Dropping it leaves the quota spent.
#[must_use = "the quota is spent, and may be used only after the delay"]
pub struct Reservation {
    pub(super) booking: Booking,
    delay: Nanos,
}

impl Reservation {
    pub(super) fn new(booking: Booking, delay: Nanos) -> Self {
        Self { booking, delay }
    }

    /// How long after it was made the reservation may be used.
    pub fn delay(&self) -> Duration {
        self.delay.into()
    }

    /// Waits until the reservation may be used. Dropping the future cancels it.
    pub fn wait(self) -> impl Future<Output = ()> {
        let wait = self.booking.wait();
        async move { drop(wait.await) }
    }

    /// Gives back a reservation whose time has not come, unless a later one stands behind it. The next caller would
    /// otherwise be given the same time as that one, and the two would exceed the quota together.
    pub fn cancel(self) {
        self.booking.cancel();
    }

    /// Corrects the cost once the work is done: charges the rest of `actual`, or refunds what was not needed.
    pub fn settle(self, actual: u64) {
        self.booking.settle(actual);
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("delay", &self.delay()).finish_non_exhaustive()
    }
}
