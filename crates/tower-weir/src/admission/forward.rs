//! Hands a request to the inner service, calling only an instance that was made ready.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use tokio::time::{Sleep, sleep};
use tower_service::Service;

use crate::base::clock::Nanos;

/// Polls `inner` once. If it is ready, the caller calls it, and so has the future written straight to its place.
#[inline]
pub(super) fn poll_once<S: Service<Req>, Req>(inner: &mut S) -> Poll<Result<(), S::Error>> {
    inner.poll_ready(&mut Context::from_waker(Waker::noop()))
}

pub(super) enum NotCalled<E> {
    Failed(E),
    NeverReady,
}

/// A request with an instance of the inner service of its own.
pub(super) struct Unready<S, Req> {
    inner: S,
    request: Option<Req>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl<S: Service<Req>, Req> Unready<S, Req> {
    pub(super) fn new(inner: S, request: Req) -> Self {
        Self { inner, request: Some(request), timer: None }
    }

    /// The polled instance may now stand in a line for capacity, so it goes with the request.
    #[cold]
    pub(super) fn after_poll(inner: &mut S, request: Req) -> Self
    where
        S: Clone,
    {
        let clone = inner.clone();
        Self::new(mem::replace(inner, clone), request)
    }

    pub(super) fn request_mut(&mut self) -> Option<&mut Req> {
        self.request.as_mut()
    }

    pub(super) fn poll_call(
        &mut self,
        cx: &mut Context<'_>,
        timeout: Option<Nanos>,
        before_call: impl FnOnce(),
    ) -> Poll<Result<S::Future, NotCalled<S::Error>>> {
        if self.inner.poll_ready(cx).map_err(NotCalled::Failed)?.is_ready() {
            let request = self.request.take().ok_or(NotCalled::NeverReady)?;
            before_call();
            return Poll::Ready(Ok(self.inner.call(request)));
        }
        let Some(timeout) = timeout else { return Poll::Pending };
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(timeout.into()))).as_mut().poll(cx));
        Poll::Ready(Err(NotCalled::NeverReady))
    }
}
