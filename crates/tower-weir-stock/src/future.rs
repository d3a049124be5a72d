use std::{
    fmt,
    future::{Ready, ready},
    pin::Pin,
    task::{Context, Poll},
};

use crate::StockError;

/// The future that a [`Stock`](crate::Stock) answers with.
///
/// A stock that knows its answer at once, such as "sold out", returns it without allocating, even behind `dyn Stock`.
/// This means that a call may take effect before you await its future.
#[must_use = "await it: the call may have failed, or not yet begun"]
pub struct StockFuture<'a, T>(State<'a, Result<T, StockError>>);

enum State<'a, T> {
    Now(Ready<T>),
    Later(Pin<Box<dyn Future<Output = T> + Send + 'a>>),
}

impl<'a, T> StockFuture<'a, T> {
    /// Wraps an answer that is already known. It allocates nothing.
    pub fn now(answer: Result<T, StockError>) -> Self {
        Self(State::Now(ready(answer)))
    }

    /// Boxes a future that fetches the answer.
    pub fn later(answer: impl Future<Output = Result<T, StockError>> + Send + 'a) -> Self {
        Self(State::Later(Box::pin(answer)))
    }
}

impl<T> Future for StockFuture<'_, T> {
    type Output = Result<T, StockError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.get_mut().0 {
            State::Now(answer) => Pin::new(answer).poll(cx),
            State::Later(answer) => answer.as_mut().poll(cx),
        }
    }
}

impl<T> fmt::Debug for StockFuture<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StockFuture").finish_non_exhaustive()
    }
}
