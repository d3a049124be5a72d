//! Futures that start when they are made, as decisions in memory do.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;

pub(crate) type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Work that has been polled once, if there is a runtime to poll it in.
pub(crate) enum Begun<T> {
    Ready(T),
    Pending(Boxed<T>),
}

impl<T> Begun<T> {
    pub(crate) fn new(work: impl Future<Output = T> + Send + 'static) -> Self {
        let mut work: Boxed<T> = Box::pin(work);
        if Handle::try_current().is_ok()
            && let Poll::Ready(output) = work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            return Self::Ready(output);
        }
        Self::Pending(work)
    }
}
