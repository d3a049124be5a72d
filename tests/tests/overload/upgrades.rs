//! Slots that a handler takes along into an upgraded connection.

use std::convert::Infallible;

use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::concurrency_limit::{ConcurrencyLimitBuilder, UpgradeSlot};
use tower_weir::{ConcurrencyLimitLayer, key};
use weir_tests::loopback::until;
use weir_tests::{MILLISECOND, SECOND, get, sockets};

const UPGRADE: (&str, &str) = ("upgrade", "websocket");

fn one_each() -> ConcurrencyLimitBuilder {
    ConcurrencyLimitLayer::builder().key(key::header("x-user")).limit_per_key(1).hold_through_upgrade()
}

fn one_in_all() -> ConcurrencyLimitBuilder {
    ConcurrencyLimitLayer::builder().limit(1).hold_through_upgrade()
}

/// What the handler keeps of the request.
async fn kept<T>(layer: &ConcurrencyLimitLayer, request: Request<()>, keep: impl Fn(Request<()>) -> T) -> T {
    let (sender, kept) = std::sync::mpsc::channel();
    let handler = service_fn(|request| {
        sender.send(keep(request)).unwrap();
        async { Ok::<_, Infallible>(Response::new("body".to_owned())) }
    });
    layer.layer(handler).oneshot(request).await.unwrap();
    kept.try_recv().unwrap()
}

fn take(request: Request<()>) -> UpgradeSlot {
    UpgradeSlot::take(request.extensions())
}

#[tokio::test]
async fn of_three_sockets_one_passes_a_cap_of_one_until_it_closes() {
    let layer = one_each().build().unwrap();
    let server = sockets::serve(&[&layer]).await;
    let first = sockets::open(server, "ann").await.unwrap();
    assert_eq!([sockets::open(server, "ann").await.err(), sockets::open(server, "ann").await.err()], [Some(429); 2]);
    let _other = sockets::open(server, "bob").await.unwrap();
    drop(first);
    until(|| layer.stats().in_flight == 1).await;
    sockets::open(server, "ann").await.unwrap();
}

#[tokio::test]
async fn a_socket_keeps_its_slot_in_every_limit_and_hands_it_to_a_waiter() {
    let (inner, outer) = (one_in_all().queue(1, 60 * SECOND).build().unwrap(), one_each().build().unwrap());
    let server = sockets::serve(&[&inner, &outer]).await;
    let first = sockets::open(server, "ann").await.unwrap();
    assert_eq!(sockets::open(server, "ann").await.err(), Some(429));
    let waiter = tokio::spawn(sockets::open(server, "bob"));
    until(|| inner.stats().waiting == 1).await;
    drop(first);
    let _second = waiter.await.unwrap().unwrap();
    until(|| [&inner, &outer].map(|layer| layer.stats().in_flight) == [1, 1]).await;
}

#[tokio::test(start_paused = true)]
async fn a_taken_slot_outlasts_the_hold_for_a_body() {
    let layer = one_in_all().hold_through_body(MILLISECOND).build().unwrap();
    for request in [get(&[UPGRADE]), Request::connect("localhost:443").body(()).unwrap()] {
        let slot = kept(&layer, request, take).await;
        tokio::time::sleep(86_400 * SECOND).await;
        assert_eq!(layer.stats().in_flight, 1);
        drop(slot);
        assert_eq!(layer.stats().in_flight, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_is_not_taken_returns_although_its_request_is_kept() {
    let layer = one_in_all().build().unwrap();
    let request = kept(&layer, get(&[UPGRADE]), |request| request).await;
    assert!(take(request).is_empty());
    assert_eq!(layer.stats().in_flight, 0);
}

#[tokio::test(start_paused = true)]
async fn there_is_nothing_to_take_without_an_upgrade_or_without_the_setting() {
    assert!(kept(&one_in_all().build().unwrap(), get(&[]), take).await.is_empty());
    let plain = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    assert!(kept(&plain, get(&[UPGRADE]), take).await.is_empty());
}
