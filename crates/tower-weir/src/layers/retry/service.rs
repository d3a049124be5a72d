//! The policy as a layer.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use tower::util::MapErr;
use tower_layer::Layer;
use tower_service::Service;

use super::{ReplayBody, RetryPolicy};
use crate::request::protocol::BoxError;

impl<S> Layer<S> for RetryPolicy {
    type Service = Retry<S>;

    fn layer(&self, inner: S) -> Retry<S> {
        Retry { inner, policy: self.clone() }
    }
}

/// A client wrapped in a [`RetryPolicy`]. The inner service receives each request body as a [`ReplayBody`].
#[derive(Clone, Debug)]
pub struct Retry<S> {
    inner: S,
    policy: RetryPolicy,
}

impl<S, B, R> Service<Request<B>> for Retry<S>
where
    S: Service<Request<ReplayBody<B>>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Into<BoxError> + 'static,
    S::Future: Send + 'static,
    B: Body + Send + 'static,
    R: 'static,
{
    type Response = Response<R>;
    type Error = BoxError;
    // Boxed, to keep tower's nested types and their bounds out of callers' `async` blocks.
    type Future = Pin<Box<dyn Future<Output = Result<Response<R>, BoxError>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let unready = self.inner.clone();
        let ready = MapErr::new(mem::replace(&mut self.inner, unready), <S::Error as Into<BoxError>>::into);
        let request = request.map(|body| ReplayBody::new(body, self.policy.settings().max_body_bytes));
        Box::pin(tower::retry::Retry::new(self.policy.clone(), ready).call(request))
    }
}
