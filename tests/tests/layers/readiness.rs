//! Layers over an inner service that is not always ready.

use std::convert::Infallible;
use std::future::{Pending, pending};
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, Response};
use tokio::time::Instant;
use tower::buffer::Buffer;
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt};
use tower_weir::circuit_breaker::CircuitState;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, Quota, RateLimitLayer, Reason,
};
use weir_tests::grpc::{echo_server, say};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason, send, settle, text};

#[derive(Clone)]
enum Unusable {
    NeverReady,
    Broken,
}

impl Service<Request<()>> for Unusable {
    type Response = Response<String>;
    type Error = BoxError;
    type Future = Pending<Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        match self {
            Self::NeverReady => Poll::Pending,
            Self::Broken => Poll::Ready(Err("broken".into())),
        }
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        unreachable!("called without being ready")
    }
}

#[tokio::test(start_paused = true)]
async fn layer_is_ready_and_refuses_at_once_while_the_inner_service_is_not() {
    each_layer!(|layer, shut, expected| {
        shut();
        let response = layer.layer(Unusable::NeverReady).oneshot(get(&[])).now_or_never().unwrap().unwrap();
        assert_eq!(reason(&response), Some(expected));
    });
}

#[tokio::test(start_paused = true)]
async fn wait_for_the_inner_service_is_bounded() {
    each_layer!(|layer, _, _| {
        let start = Instant::now();
        let response = layer.layer(Unusable::NeverReady).oneshot(get(&[])).await.unwrap();
        assert_eq!((response.status().as_u16(), reason(&response)), (503, Some(Reason::NotReady)));
        assert_eq!((start.elapsed(), layer.stats().in_flight), (10 * SECOND, 0));
    });
}

#[tokio::test(start_paused = true)]
async fn error_from_poll_ready_reaches_the_caller() {
    each_layer!(|layer, _, _| {
        assert_eq!(layer.layer(Unusable::Broken).oneshot(get(&[])).await.unwrap_err().to_string(), "broken");
        assert_eq!(layer.stats().in_flight, 0);
    });
}

#[tokio::test(start_paused = true)]
async fn backend_that_never_becomes_ready_opens_a_breaker_further_out() {
    let breaker = CircuitBreakerLayer::builder().consecutive_failures(1).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().limit(8).ready_timeout(SECOND).build().unwrap();
    send(&breaker.layer(workers.layer(Unusable::NeverReady)), get(&[])).await.unwrap();
    assert_eq!(breaker.state(), CircuitState::Open);
}

#[tokio::test(start_paused = true)]
async fn only_an_instance_that_was_made_ready_is_called() {
    each_layer!(|layer, _, _| {
        // Both of these panic if they are called unready.
        let mut service = layer.layer(Buffer::new(ConcurrencyLimit::new(Backend::default(), 1), 1));
        let replies = join_all((0..20).map(|_| service.call(get(&[("x-takes-ms", "10")])))).await;
        assert!(replies.into_iter().all(|reply| reply.unwrap().status() == 200), "{layer:?}");
    });
}

#[tokio::test(start_paused = true)]
async fn fallback_over_a_busy_buffer_leaves_it_usable() {
    let degrade = DegradeLayer::builder().time_budget(15 * MILLISECOND).fallback(|_, _| Response::new("[]".into()));
    let mut service = degrade.build().unwrap().layer(Buffer::new(ConcurrencyLimit::new(Backend::default(), 1), 1));
    let replies = join_all((0..5).map(|_| service.call(get(&[("x-takes-ms", "10")])))).await;
    let bodies = join_all(replies.into_iter().map(|reply| text(reply.unwrap()))).await;
    assert_eq!(bodies, ["ok", "[]", "[]", "[]", "[]"]);
    assert_eq!(text(service.call(get(&[])).await.unwrap()).await, "ok");
}

#[tokio::test]
async fn requests_that_waited_call_a_tonic_channel_safely() {
    let channel = ServiceBuilder::new()
        .layer(LeakyQueueLayer::builder().rate(1000, SECOND).build().unwrap().for_client())
        .layer(ConcurrencyLimitLayer::builder().limit(1).queue(50, 60 * SECOND).build().unwrap().for_client())
        .service(echo_server().await);
    for reply in join_all((0..20).map(|_| say(channel.clone(), "hello"))).await {
        assert_eq!(reply.unwrap().into_inner(), "hello");
    }
}

#[tokio::test(start_paused = true)]
async fn waiter_holds_no_inner_capacity() {
    let inner = ConcurrencyLimit::new(Backend::default(), 1);
    let queued = LeakyQueueLayer::builder().rate(1, SECOND).build().unwrap().layer(inner.clone());
    send(&queued, get(&[])).await.unwrap();
    let waiter = send(&queued, get(&[]));
    settle().await;
    assert!(inner.oneshot(get(&[])).now_or_never().is_some());
    assert_eq!(waiter.await.unwrap().status(), 200);
}

#[tokio::test(start_paused = true)]
async fn caller_over_quota_hears_so_while_others_wait_for_the_inner_service() {
    let hangs = tower::service_fn(|_| pending::<Result<Response<String>, Infallible>>());
    let limit = RateLimitLayer::builder().quota(Quota::exact(2, SECOND)).build().unwrap();
    let service = limit.layer(ConcurrencyLimit::new(hangs, 1));
    let _running_and_waiting = [send(&service, get(&[])), send(&service, get(&[]))];
    settle().await;
    assert_eq!(service.oneshot(get(&[])).now_or_never().unwrap().unwrap().status(), 429);
}
