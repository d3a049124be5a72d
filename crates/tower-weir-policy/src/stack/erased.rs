//! The future and the body of a stack, whose types cannot depend on what the file says.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::mount::Generation;

/// The response future of a [`StackService`](crate::StackService).
#[must_use = "futures do nothing unless polled"]
pub struct StackFuture<T, E> {
    future: Pin<Box<dyn Future<Output = Result<T, E>> + Send>>,
    /// Tells a reload that these layers are still in use.
    _generation: Arc<Generation>,
}

/// The body of a response that passed through a [`Stack`](crate::Stack). `E` is the inner body's error type.
///
/// axum, tonic and hyper accept this type as it is. Its default value is an empty body.
pub struct StackBody<E>(Option<Pin<Box<dyn Body<Data = Bytes, Error = E> + Send>>>);

pin_project! {
    /// An `async` block would hold the future twice over.
    struct BoxesBody<F> {
        #[pin]
        future: F,
    }
}

impl<F, B, E> Future for BoxesBody<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body<Data = Bytes> + Send + 'static,
{
    type Output = Result<Response<StackBody<B::Error>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().future.poll(cx).map_ok(|response| response.map(|body| StackBody(Some(Box::pin(body)))))
    }
}

impl<BodyError, E> StackFuture<Response<StackBody<BodyError>>, E> {
    pub(super) fn erase<B>(
        future: impl Future<Output = Result<Response<B>, E>> + Send + 'static,
        generation: Arc<Generation>,
    ) -> Self
    where
        B: Body<Data = Bytes, Error = BodyError> + Send + 'static,
    {
        Self { future: Box::pin(BoxesBody { future }), _generation: generation }
    }
}

impl<T, E> Future for StackFuture<T, E> {
    type Output = Result<T, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.future.as_mut().poll(cx)
    }
}

impl<E> Body for StackBody<E> {
    type Data = Bytes;
    type Error = E;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, E>>> {
        self.0.as_mut().map_or(Poll::Ready(None), |body| body.as_mut().poll_frame(cx))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|body| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |body| body.size_hint())
    }
}

impl<E> Default for StackBody<E> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T, E> fmt::Debug for StackFuture<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackFuture").finish_non_exhaustive()
    }
}

impl<E> fmt::Debug for StackBody<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackBody").finish_non_exhaustive()
    }
}
