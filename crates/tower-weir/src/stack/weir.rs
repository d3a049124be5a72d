//! Several layers as one.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::Request;
use tower_layer::Layer;
use tower_service::Service;

use super::any_layer::AnyLayer;
use super::permits::{Member, Permits};
use crate::admission::{Answers, Common, Gates, Parked, ResponseFuture, Visit};
use crate::layers::chain::{self, InboundLayer};
use crate::request::protocol::{Http, HttpClient, HttpServer, Protocol};

/// Several of this crate's layers combined into one.
///
/// It behaves like the same layers in a `ServiceBuilder`, but is faster: each request has one future and one response
/// body, and the layers share their clock readings.
///
/// Its type does not depend on which layers it holds, so your configuration can decide whether to include one:
///
/// ```
/// use std::time::Duration;
/// use axum::{Router, routing::post};
/// use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, Quota, RateLimitLayer, WeirLayer};
///
/// # let per_second = Some(100);
/// let rate = |count| RateLimitLayer::builder().quota(Quota::token_bucket(count, Duration::from_secs(1))).build();
/// let workers = ConcurrencyLimitLayer::builder().limit(64).build()?;
/// let protection = WeirLayer::new()
///     .with(&workers)
///     .with(CircuitBreakerLayer::builder().build()?)
///     .with_optional(per_second.map(rate).transpose()?);
/// let app: Router = Router::new().route("/buy", post("sold")).layer(protection);
///
/// workers.set_limit(128); // Each layer is still its own handle.
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
///
/// The order in which you add the layers does not matter. A request always meets them in this order:
///
/// 1. [inbound](crate::chain) layers
/// 2. Degrade
/// 3. [custom](crate::custom) layers
/// 4. rate limits
/// 5. priority shedders
/// 6. circuit breakers
/// 7. leaky queues
/// 8. concurrency limits
/// 9. outbound layers
///
/// Layers of the same kind run in the order in which you added them. Having two of one kind costs each request an
/// allocation. An empty `WeirLayer` passes every request on.
pub struct WeirLayer<P: Protocol = HttpServer> {
    members: Arc<[Member]>,
    protocol: PhantomData<fn() -> P>,
}

/// A service wrapped in [`WeirLayer`].
///
/// Its `poll_ready` is always ready, and it decides on each request in `call`.
pub struct Weir<S, P: Protocol = HttpServer> {
    layer: WeirLayer<P>,
    inner: S,
}

type WeirFuture<S, Req, P> = ResponseFuture<WeirLayer<P>, S, Req, Parked<WeirLayer<P>, S, Req>>;

impl WeirLayer {
    /// Creates an empty stack for an HTTP or gRPC service.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a layer. If you pass a reference, the stack gets a clone that shares the layer's state.
    #[must_use]
    pub fn with(self, layer: impl Into<AnyLayer>) -> Self {
        self.with_optional(Some(layer))
    }

    /// Adds the layer if it is `Some`.
    #[must_use]
    pub fn with_optional(self, layer: Option<impl Into<AnyLayer>>) -> Self {
        self.layers().cloned().chain(layer.map(Into::into)).collect()
    }

    /// Returns this stack in the form that wraps a client. Both share their state. See [`HttpClient`].
    pub fn for_client(&self) -> WeirLayer<HttpClient> {
        WeirLayer { members: self.members.clone(), protocol: PhantomData }
    }
}

impl<P: Protocol> WeirLayer<P> {
    /// Returns the layers, outermost first.
    pub fn layers(&self) -> impl Iterator<Item = &AnyLayer> {
        self.members.iter().map(|member| &member.layer)
    }

    /// Sends one request through the layers to `inner`, which does not have to be ready.
    ///
    /// Use this in a service that picks a stack for each request, such as one per tenant. It saves cloning `inner` to
    /// build a [`Weir`] each time.
    #[inline]
    pub fn call<S, B>(&self, inner: &mut S, request: Request<B>) -> <Weir<S, P> as Service<Request<B>>>::Future
    where
        S: Service<Request<B>> + Clone,
        P: Http + Answers<Self, S::Response, S::Error>,
    {
        ResponseFuture::start(self, inner, request)
    }
}

impl Default for WeirLayer {
    fn default() -> Self {
        Self { members: Arc::default(), protocol: PhantomData }
    }
}

impl<L: Into<AnyLayer>> FromIterator<L> for WeirLayer {
    fn from_iter<I: IntoIterator<Item = L>>(layers: I) -> Self {
        Self { members: Member::in_order(layers.into_iter().map(Into::into).collect()), protocol: PhantomData }
    }
}

impl<P: Http> Gates for WeirLayer<P> {
    type Protocol = P;
    type Built = HttpServer;
    type Permits = Permits;

    #[inline(always)]
    fn count(&self) -> usize {
        self.members.len()
    }

    #[inline(always)]
    fn common(&self, index: usize) -> &Common {
        self.members[index].layer.common()
    }

    #[inline(always)]
    fn context(permits: &Permits) -> Option<&chain::Context> {
        InboundLayer::<HttpServer>::context(&permits.inbound)
    }

    #[inline(always)]
    fn visit<V: Visit<HttpServer>>(&self, index: usize, permits: &mut Permits, visit: V) -> V::Output {
        self.members[index].visit(permits, visit)
    }
}

impl<S, P: Protocol> Layer<S> for WeirLayer<P> {
    type Service = Weir<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Weir { layer: self.clone(), inner }
    }
}

impl<S, P, B> Service<Request<B>> for Weir<S, P>
where
    S: Service<Request<B>> + Clone,
    P: Http + Answers<WeirLayer<P>, S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = WeirFuture<S, Request<B>, P>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<B>) -> Self::Future {
        self.layer.call(&mut self.inner, request)
    }
}

impl<P: Protocol> Clone for WeirLayer<P> {
    #[inline]
    fn clone(&self) -> Self {
        Self { members: self.members.clone(), protocol: PhantomData }
    }
}

impl<S: Clone, P: Protocol> Clone for Weir<S, P> {
    #[inline]
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<P: Protocol> fmt::Debug for WeirLayer<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layers().fold(&mut f.debug_tuple("WeirLayer"), |tuple, layer| tuple.field(layer)).finish()
    }
}

impl<S: fmt::Debug, P: Protocol> fmt::Debug for Weir<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Weir").field("layer", &self.layer).field("inner", &self.inner).finish()
    }
}

/// Lets you wrap a single tonic service in the stack and then add it to a server.
#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for Weir<S> {
    const NAME: &'static str = S::NAME;
}
