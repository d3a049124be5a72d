//! Books a cost, in memory or in a store, and waits for its time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;

use super::engine::Engine;
use super::remote::{Begun, Boxed};
use super::reservation::{Reservation, Wait};
use crate::rate::plan::{Ask, PlanId};
use crate::request::key::Key;
use crate::request::rejection::Rejection;

pub(super) enum AcquireFuture {
    /// The lock is never taken. It only keeps the future `Sync`.
    Asking(Mutex<Boxed<Result<Reservation, Rejection>>>),
    Waiting(Wait),
    Refused(Rejection),
}

impl AcquireFuture {
    pub(super) fn new(engine: &Arc<Engine>, key: Key, plan: PlanId, cost: u64, timeout: Duration) -> Self {
        let ask = Ask { plan, cost, max_wait: timeout.into(), waits: true };
        let Some(remote) = engine.remote.clone() else {
            return Reservation::new(engine, &key, ask, engine.book(&key, ask)).into();
        };
        let engine = engine.clone();
        match Begun::new(async move { Reservation::new(&engine, &key, ask, remote.book(&key, ask, false).await) }) {
            Begun::Ready(reserved) => reserved.into(),
            Begun::Pending(asking) => Self::Asking(Mutex::new(asking)),
        }
    }
}

impl From<Result<Reservation, Rejection>> for AcquireFuture {
    fn from(reserved: Result<Reservation, Rejection>) -> Self {
        reserved.map_or_else(Self::Refused, |reservation| Self::Waiting(reservation.booking.wait()))
    }
}

impl Future for AcquireFuture {
    type Output = Result<(), Rejection>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            *self = match &mut *self {
                Self::Asking(asking) => ready!(asking.get_mut().as_mut().poll(cx)).into(),
                Self::Waiting(wait) => return Pin::new(wait).poll(cx).map(|_| Ok(())),
                Self::Refused(rejection) => return Poll::Ready(Err(rejection.clone())),
            };
        }
    }
}
