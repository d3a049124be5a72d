//! The layer and the service that users mount.

use std::error::Error;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;
use tower_weir::{HttpClient, HttpServer};

use super::erased::{StackBody, StackFuture};
use super::mount::Mount;

type BoxError = Box<dyn Error + Send + Sync>;

/// One stack of a [`Policy`](crate::Policy), as a single tower layer. All clones share the same budgets, and pick up
/// reloads.
///
/// A stack refuses requests in the same way as its layers. On a server a refusal is a response, so the service's error
/// type does not change. On a client, see [`HttpClient`].
///
/// The stack runs its layers as a [`WeirLayer`](tower_weir::WeirLayer), and adds two allocations per request.
pub struct Stack<P = HttpServer> {
    mount: Arc<Mount>,
    protocol: PhantomData<fn() -> P>,
}

/// A service wrapped in a [`Stack`].
///
/// Its `poll_ready` is always ready, and it decides on each request in `call`.
pub struct StackService<S, P = HttpServer> {
    stack: Stack<P>,
    inner: S,
}

impl<P> Stack<P> {
    pub(crate) fn new(mount: Arc<Mount>) -> Self {
        Self { mount, protocol: PhantomData }
    }
}

impl Stack {
    /// Returns this stack in the form that wraps a client. Both share their state. See [`HttpClient`].
    pub fn for_client(&self) -> Stack<HttpClient> {
        Stack::new(self.mount.clone())
    }
}

impl<S, P> Layer<S> for Stack<P> {
    type Service = StackService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        StackService { stack: self.clone(), inner }
    }
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for StackService<S, HttpServer>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone + Send + 'static,
    S::Future: Send + 'static,
    S::Error: Send + 'static,
    ReqBody: Send + 'static,
    ResBody: Body<Data = Bytes> + Send + 'static,
{
    type Response = Response<StackBody<ResBody::Error>>;
    type Error = S::Error;
    type Future = StackFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let generation = self.stack.mount.current.load_full();
        StackFuture::erase(generation.server.call(&mut self.inner, request), generation)
    }
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for StackService<S, HttpClient>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone + Send + 'static,
    S::Future: Send + 'static,
    S::Error: Into<BoxError> + Send + 'static,
    ReqBody: Send + 'static,
    ResBody: Body<Data = Bytes> + Send + 'static,
{
    type Response = Response<StackBody<ResBody::Error>>;
    type Error = BoxError;
    type Future = StackFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let generation = self.stack.mount.current.load_full();
        StackFuture::erase(generation.client.call(&mut self.inner, request), generation)
    }
}

impl<P> Clone for Stack<P> {
    fn clone(&self) -> Self {
        Self::new(self.mount.clone())
    }
}

impl<S: Clone, P> Clone for StackService<S, P> {
    fn clone(&self) -> Self {
        self.stack.layer(self.inner.clone())
    }
}

impl<P> fmt::Debug for Stack<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stack").field(&self.mount.name).finish()
    }
}

impl<S: fmt::Debug, P> fmt::Debug for StackService<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StackService").field(&self.stack).field(&self.inner).finish()
    }
}

/// Lets you wrap a single tonic service in the stack and then add it to a server.
#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for StackService<S> {
    const NAME: &'static str = S::NAME;
}
