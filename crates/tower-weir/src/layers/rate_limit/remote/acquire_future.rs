//! Futures that start when they are made, as decisions in memory do.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::layers::rate_limit::reservation::Wait;
use crate::layers::rate_limit::{RateLimiter, Reservation};
use crate::request::key::Key;
use crate::request::rejection::Rejection;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Work that has been polled once, if there is a runtime to poll it in.
pub(super) enum Begun<T> {
    Ready(T),
    Pending(Boxed<T>),
}

impl<T> Begun<T> {
    pub(super) fn new(work: impl Future<Output = T> + Send + 'static) -> Self {
        let mut work: Boxed<T> = Box::pin(work);
        if Handle::try_current().is_ok()
            && let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            return Self::Ready(output);
        }
        Self::Pending(work)
    }
}

/// Books a cost, in memory or in a store, and waits for its time.
pub(in crate::layers::rate_limit) enum AcquireFuture {
    /// The lock is never taken. It only keeps a turn `Sync`.
    Asking(Mutex<Boxed<Result<Reservation, Rejection>>>),
    Waiting(Wait),
    Refused(Rejection),
}

impl From<Result<Reservation, Rejection>> for AcquireFuture {
    fn from(reserved: Result<Reservation, Rejection>) -> Self {
        reserved.map_or_else(Self::Refused, |reservation| Self::Waiting(reservation.booking.wait()))
    }
}

impl RateLimiter {
    pub(in crate::layers::rate_limit) fn turn(&self, key: Key, cost: u64, timeout: Duration) -> AcquireFuture {
        if self.engine.remote.is_none() {
            return self.reserve_within(key, cost, timeout).into();
        }
        let limiter = self.clone();
        match Begun::new(async move { limiter.reserve_within_async(key, cost, timeout).await }) {
            Begun::Ready(reserved) => reserved.into(),
            Begun::Pending(asking) => AcquireFuture::Asking(Mutex::new(asking)),
        }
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
