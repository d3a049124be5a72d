//! What a response's body says of itself, and when a layer hears that it is over.

use std::convert::Infallible;

use bytes::Bytes;
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_weir::circuit_breaker::CircuitState;
use tower_weir::degrade::Switch;
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer};
use weir_tests::{Backend, SECOND, get, text};

#[tokio::test(start_paused = true)]
async fn inner_body_and_refusal_both_state_their_length() {
    let layer = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    let mut service = layer.layer(Backend::default());
    for reply in [service.call(get(&[])), service.call(get(&[]))] {
        let response = reply.await.unwrap();
        let (stated, is_over) = (response.body().size_hint().exact(), response.body().is_end_stream());
        assert_eq!((stated, is_over), (Some(text(response).await.len() as u64), false));
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_fallback_is_not_over_until_its_trailers_are_read() {
    let layer = DegradeLayer::builder().grpc_fallback(|_, _| Bytes::from("spare")).build().unwrap();
    layer.set_switch(Switch::Off);
    let response = layer.layer(Backend::default()).oneshot(get(&[("content-type", "application/grpc")])).await;
    let mut body = response.unwrap().into_body();
    assert_eq!(body.size_hint().exact(), None);
    assert!(body.frame().await.unwrap().unwrap().is_data() && !body.is_end_stream());
    assert!(body.frame().await.unwrap().unwrap().is_trailers() && body.is_end_stream());
    assert!(body.frame().await.is_none());
}

/// hyper never polls a body that says that it is over.
#[tokio::test(start_paused = true)]
async fn held_slot_returns_with_the_last_frame_or_at_once_for_an_empty_body() {
    let layer = ConcurrencyLimitLayer::builder().limit(1).hold_through_body(60 * SECOND).build().unwrap();
    let mut body = layer.layer(Backend::default()).oneshot(get(&[])).await.unwrap().into_body();
    assert_eq!(layer.stats().in_flight, 1);
    body.frame().await.unwrap().unwrap();
    assert_eq!(layer.stats().in_flight, 0);

    let empty = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    let _unread = layer.layer(empty).oneshot(get(&[])).await.unwrap();
    assert_eq!(layer.stats().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn dropped_grpc_stream_is_a_success_unless_its_reader_panicked() {
    let streams =
        service_fn(async |_| Response::builder().header("content-type", "application/grpc").body("data".to_owned()));
    for (panics, state) in [(false, CircuitState::Closed), (true, CircuitState::Open)] {
        let breaker = CircuitBreakerLayer::builder().consecutive_failures(2).build().unwrap();
        let fail = async || breaker.layer(Backend::default()).oneshot(get(&[("x-status", "500")])).await.unwrap();
        fail().await;
        let stream = breaker.layer(streams).oneshot(get(&[])).await.unwrap();
        let reader = std::thread::spawn(move || assert!(!panics, "the reader of {stream:?} fails"));
        assert_eq!(reader.join().is_err(), panics);
        if !panics {
            // Only a success ends a run of failures.
            fail().await;
        }
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn future_and_body_print_their_names_and_no_content() {
    let reply = ConcurrencyLimitLayer::builder().limit(1).build().unwrap().layer(Backend::default()).call(get(&[]));
    assert_eq!(format!("{reply:?}"), "ResponseFuture { .. }");
    assert_eq!(format!("{:?}", reply.await.unwrap().body()), "ResponseBody { .. }");
}
