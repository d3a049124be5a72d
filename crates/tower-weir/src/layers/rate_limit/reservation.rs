//! Quota that is booked for a time.

use std::cmp::Ordering;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep_until};

use super::engine::Engine;
use super::remote::{Decided, Receipt, Remote};
use crate::base::clock::{Moment, Nanos};
use crate::keyed::KeyLocation;
use crate::rate::plan::{Ask, Decision, PlanId};
use crate::request::key::Key;
use crate::request::rejection::Rejection;
use crate::store::Operation;

/// A charge that can still be corrected.
pub(super) struct Booking {
    engine: Arc<Engine>,
    plan: PlanId,
    place: KeyLocation,
    pub(super) cost: u64,
    at: Moment,
    receipt: Option<Box<Receipt>>,
}

impl Booking {
    /// For a request that passes. One that passed unrecorded has nothing to get back.
    pub(super) fn new(engine: &Arc<Engine>, key: &Key, ask: Ask, decided: Decided) -> Self {
        let (cost, at) = if let Decision::Booked(at) = decided.decision { (ask.cost, at) } else { (0, decided.now) };
        let (place, receipt) = (engine.memory.table.locate(key), decided.receipt);
        Self { engine: engine.clone(), plan: ask.plan, place, cost, at, receipt }
    }

    fn in_store(&self) -> Option<(&Arc<Remote>, &Receipt)> {
        self.engine.remote.as_ref().zip(self.receipt.as_deref())
    }

    /// Charges more, or refunds, so that the request has cost `actual` in all.
    pub(super) fn settle(self, actual: u64) {
        let (Engine { memory, clock, .. }, amount) = (&*self.engine, actual.abs_diff(self.cost));
        match (actual.cmp(&self.cost), self.in_store()) {
            (Ordering::Equal, _) => {}
            (Ordering::Greater, None) => memory.charge(self.place, self.plan, clock.now(), amount),
            (Ordering::Less, None) => memory.refund(self.place, self.plan, self.at, clock.now(), amount),
            (Ordering::Greater, Some((remote, receipt))) => remote.charge_soon(&receipt.key, self.plan, amount),
            (Ordering::Less, Some((remote, its))) => remote.take_back_soon(its, |at| Operation::Refund { at, amount }),
        }
    }

    fn cancel(&self) {
        match self.in_store() {
            Some((remote, receipt)) => remote.take_back_soon(receipt, |at| Operation::Cancel { at, cost: self.cost }),
            None => self.engine.memory.cancel(self.place, self.plan, self.at, self.engine.clock.now(), self.cost),
        }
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
        let Some(Booking { engine, place, at, .. }) = &*booking else { return Poll::Ready(None) };
        let Engine { memory, clock, .. } = &**engine;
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

/// Quota that has been booked for now or for a later time. Dropping a reservation does not refund it.
#[must_use = "the quota is spent, and may be used only after the delay"]
pub struct Reservation {
    pub(super) booking: Booking,
    delay: Nanos,
}

impl Reservation {
    pub(super) fn new(engine: &Arc<Engine>, key: &Key, ask: Ask, decided: Decided) -> Result<Self, Rejection> {
        engine.check(key, ask.plan, &decided)?;
        let (now, booking) = (decided.now, Booking::new(engine, key, ask, decided));
        Ok(Self { delay: booking.at - now, booking })
    }

    /// Returns how long to wait before doing the work, counted from when the reservation was made.
    pub fn delay(&self) -> Duration {
        self.delay.into()
    }

    /// Waits until the reserved time. Dropping the future cancels the reservation.
    pub fn wait(self) -> impl Future<Output = ()> {
        let wait = self.booking.wait();
        async move { drop(wait.await) }
    }

    /// Refunds the reservation, unless its time has passed or a later reservation follows it.
    ///
    /// A refund in that last case would give the next caller the same time as the later reservation, and together they
    /// would exceed the quota.
    pub fn cancel(self) {
        self.booking.cancel();
    }

    /// Corrects the cost to `actual` once the work is done, by charging or refunding the difference.
    pub fn settle(self, actual: u64) {
        self.booking.settle(actual);
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("delay", &self.delay()).finish_non_exhaustive()
    }
}
