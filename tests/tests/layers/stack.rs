//! Several layers as one `WeirLayer`. The simulation compares it with the same layers nested.

use axum::Router;
use axum::routing::get;
use tonic::Code;
use tonic::transport::Server;
use tower::Layer;
use tower_weir::{
    AnyLayer, CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Quota, RateLimitLayer, WeirLayer,
};
use weir_tests::grpc::{Echo, listen, say};
use weir_tests::loopback::{fetch, serve};
use weir_tests::{Backend, SECOND, send, text};

fn one_an_hour(name: &str) -> RateLimitLayer {
    RateLimitLayer::builder().name(name).quota(Quota::exact(1, 3600 * SECOND)).build().unwrap()
}

#[tokio::test]
async fn layer_can_be_left_to_a_setting_on_axum() {
    for (rate, second_status) in [(Some(one_an_hour("rate")), 429), (None, 200)] {
        let server = serve(Router::new().route("/", get("ok")).layer(WeirLayer::new().with_optional(rate))).await;
        assert_eq!(text(fetch(server, "/").await).await, "ok");
        assert_eq!(fetch(server, "/").await.status(), second_status);
    }
}

#[tokio::test]
async fn stack_wraps_one_tonic_service() {
    let (incoming, channel) = listen().await;
    let service = WeirLayer::new().with(one_an_hour("rate")).layer(Echo);
    tokio::spawn(Server::builder().add_service(service).serve_with_incoming(incoming));
    assert_eq!(say(channel.clone(), "hello").await.unwrap().into_inner(), "hello");
    assert_eq!(say(channel, "hello").await.unwrap_err().code(), Code::ResourceExhausted);
}

#[test]
fn kinds_take_the_documented_order_and_layers_of_one_kind_keep_theirs() {
    let stack = WeirLayer::new()
        .with(ConcurrencyLimitLayer::builder().limit(1).build().unwrap())
        .with(one_an_hour("second"))
        .with(CircuitBreakerLayer::builder().build().unwrap())
        .with(one_an_hour("first"))
        .with(DegradeLayer::builder().build().unwrap());
    let names: Vec<_> = stack.layers().map(AnyLayer::name).collect();
    assert_eq!(names, ["degrade", "second", "first", "circuit_breaker", "concurrency_limit"]);
}

#[tokio::test(start_paused = true)]
async fn empty_stack_waits_for_the_inner_service_without_a_bound() {
    let service = WeirLayer::new().layer(tower::limit::ConcurrencyLimit::new(Backend::default(), 1));
    let replies = [(); 2].map(|()| send(&service, weir_tests::get(&[("x-takes-ms", "60000")])));
    for reply in replies {
        assert_eq!(reply.await.unwrap().status(), 200);
    }
}
