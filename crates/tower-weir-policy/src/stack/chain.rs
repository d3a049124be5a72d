//! The path of one request through one generation of a stack.
//!
//! The six kinds of layer nest in one type, in which each may be absent. Only a second rate limit needs a further box.

use std::error::Error;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;
use tower_weir::{
    AnyLayer, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, HttpClient, HttpServer, LeakyQueueLayer,
    PriorityShedLayer, Protocol, RateLimitLayer,
};

use super::maybe::maybe;
use super::{StackBody, StackFuture, StackService};
use crate::document::{Described, Member};

type BoxError = Box<dyn Error + Send + Sync>;

struct Layers<P: Protocol> {
    degrade: Option<DegradeLayer<P>>,
    rate_limits: Vec<RateLimitLayer<P>>,
    shed: Option<PriorityShedLayer<P>>,
    breaker: Option<CircuitBreakerLayer<P>>,
    queue: Option<LeakyQueueLayer<P>>,
    concurrency: Option<ConcurrencyLimitLayer<P>>,
}

/// The same layers for servers and for clients.
pub(super) struct Sides {
    pub(super) all: Vec<Member>,
    server: Arc<Layers<HttpServer>>,
    client: Arc<Layers<HttpClient>>,
}

impl Sides {
    pub(super) fn of(layers: &[Described]) -> Self {
        let all = layers.iter().map(Described::member).collect();
        let mut server = Layers {
            degrade: None,
            rate_limits: Vec::new(),
            shed: None,
            breaker: None,
            queue: None,
            concurrency: None,
        };
        for described in layers {
            match described.layer.clone() {
                AnyLayer::Degrade(layer) => server.degrade = Some(layer),
                AnyLayer::RateLimit(layer) => server.rate_limits.push(layer),
                AnyLayer::PriorityShed(layer) => server.shed = Some(layer),
                AnyLayer::CircuitBreaker(layer) => server.breaker = Some(layer),
                AnyLayer::LeakyQueue(layer) => server.queue = Some(layer),
                AnyLayer::ConcurrencyLimit(layer) => server.concurrency = Some(layer),
                // No table makes another kind.
                _ => {}
            }
        }
        let client = Layers {
            degrade: server.degrade.as_ref().map(DegradeLayer::for_client),
            rate_limits: server.rate_limits.iter().map(RateLimitLayer::for_client).collect(),
            shed: server.shed.as_ref().map(PriorityShedLayer::for_client),
            breaker: server.breaker.as_ref().map(CircuitBreakerLayer::for_client),
            queue: server.queue.as_ref().map(LeakyQueueLayer::for_client),
            concurrency: server.concurrency.as_ref().map(ConcurrencyLimitLayer::for_client),
        };
        Self { all, server: Arc::new(server), client: Arc::new(client) }
    }
}

/// What is left of a stack after its first rate limits. It holds a layer, so it too is always ready.
struct Rest<S, P: Protocol> {
    layers: Arc<Layers<P>>,
    passed: usize,
    inner: S,
}

impl<S: Clone, P: Protocol> Clone for Rest<S, P> {
    fn clone(&self) -> Self {
        Self { layers: self.layers.clone(), passed: self.passed, inner: self.inner.clone() }
    }
}

/// Makes `$service` a service whose `call` is `$call`.
macro_rules! always_ready {
    ($service:ty, $error:ty, |$this:ident, $request:ident| $call:expr) => {
        impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for $service
        where
            S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone + Send + 'static,
            S::Future: Send + 'static,
            S::Error: Into<$error> + Send + 'static,
            ReqBody: Send + 'static,
            ResBody: Body<Data = Bytes> + Send + 'static,
        {
            type Response = Response<StackBody<ResBody::Error>>;
            type Error = $error;
            type Future = StackFuture<Self::Response, $error>;

            fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
                Poll::Ready(Ok(()))
            }

            fn call(&mut self, $request: Request<ReqBody>) -> Self::Future {
                let $this = self;
                $call
            }
        }
    };
}

/// Sends a request through the layers after the first `$passed` rate limits.
macro_rules! enter {
    ($layers:expr, $passed:expr, $inner:expr, $request:expr) => {{
        let (layers, passed, inner) = ($layers, $passed, $inner);
        let degrade = layers.degrade.as_ref().filter(|_| passed == 0);
        match &layers.rate_limits[passed..] {
            [next, _, ..] => {
                let rest = Rest { layers: Arc::clone(layers), passed: passed + 1, inner };
                StackFuture::erase(maybe(degrade, next.layer(rest)).call($request))
            }
            last => {
                let queues = maybe(layers.queue.as_ref(), maybe(layers.concurrency.as_ref(), inner));
                let guarded = maybe(layers.shed.as_ref(), maybe(layers.breaker.as_ref(), queues));
                StackFuture::erase(maybe(degrade, maybe(last.first(), guarded)).call($request))
            }
        }
    }};
}

/// The traits that would let this be generic over the protocol are sealed.
macro_rules! serve {
    ($protocol:ty, $side:ident, $error:ty) => {
        always_ready!(Rest<S, $protocol>, $error, |rest, request| {
            enter!(&rest.layers, rest.passed, rest.inner.clone(), request)
        });

        always_ready!(StackService<S, $protocol>, $error, |service, request| {
            let (sides, mut inner) = (service.stack.mount.sides.load_full(), service.inner.clone());
            if !sides.all.is_empty() {
                return enter!(&sides.$side, 0, inner, request).holding(sides);
            }
            // There is no layer to wait for the inner service.
            StackFuture::erase(async move {
                poll_fn(|cx| inner.poll_ready(cx)).await.map_err(Into::into)?;
                inner.call(request).await.map_err(Into::into)
            })
        });
    };
}

serve!(HttpServer, server, S::Error);
serve!(HttpClient, client, BoxError);
