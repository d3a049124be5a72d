//! Listing the most refused keys, and resetting one.

use std::net::IpAddr;

use serde_json::json;
use tower::Layer;
use tower_weir::store::{Call, Store, StoreFuture};
use tower_weir::{Key, Quota, RateLimitLayer, key};
use weir_tests::{Backend, get, send};

use crate::rig::{Operator, console, hourly, per_user, visit};

fn address(text: &str) -> IpAddr {
    text.parse().unwrap()
}

/// A layer for which `x-user` is a place in `keys`. Each is over its limit, and the earlier were refused more.
async fn exhausted(keys: &[Key]) -> (RateLimitLayer, Operator, String) {
    let known = keys.to_vec();
    let layer = RateLimitLayer::builder()
        .key_fn(move |head| Some(known[head.headers()["x-user"].to_str().ok()?.parse::<usize>().ok()?]))
        .quota(hourly(1))
        .build()
        .unwrap();
    let (operator, id) = Operator::of_layer(&layer).await;
    for place in 0..keys.len() {
        for _ in place..=keys.len() {
            visit(&layer, &place.to_string()).await;
        }
    }
    (layer, operator, id)
}

/// The places of the keys that have quota left.
fn free(layer: &RateLimitLayer, keys: &[Key]) -> Vec<usize> {
    (0..keys.len()).filter(|&place| layer.limiter().try_acquire(keys[place], 1).is_ok()).collect()
}

#[tokio::test]
async fn keys_are_neither_tracked_nor_shown_unless_asked_for() {
    let (untracked, tracked) = (per_user("untracked"), per_user("tracked"));
    tracked.track_refused_keys(5);
    let operator = Operator::of(console().layer("shop", &untracked).layer("shop", &tracked));
    for layer in [&untracked, &untracked, &tracked, &tracked] {
        visit(layer, "ada@example.com").await;
    }
    assert!(!operator.status().await.to_string().contains("ada@"));
    assert_eq!([untracked, tracked].map(|layer| layer.most_refused_keys().len()), [0, 1]);
}

#[tokio::test]
async fn list_is_bounded_and_most_refused_first() {
    let keys: Vec<_> = (0..15).map(Key::from).collect();
    let listed = exhausted(&keys).await.1.first_layer().await["most_refused_keys"].take();
    let listed: Vec<_> = listed.as_array().unwrap().iter().map(|key| json!([key["key"], key["count"]])).collect();
    assert_eq!(listed, (0..10).map(|place| json!([place.to_string(), 15 - place])).collect::<Vec<_>>());

    let error = console().most_refused_keys(101).build().unwrap_err().to_string();
    assert!(error.contains("most_refused_keys (101)") && console().most_refused_keys(100).build().is_ok(), "{error}");
}

#[tokio::test]
async fn listed_key_of_any_kind_is_reset_alone_even_beside_one_that_looks_the_same() {
    let keys: [Key; 8] = [
        "203.0.113.7".into(),
        address("203.0.113.7").into(),
        "a + b".into(),
        ("a", "b").into(),
        b"\xff".as_slice().into(),
        b"\xfe".as_slice().into(),
        "long".repeat(50).into(),
        address("2001:db8::1").into(),
    ];
    let (layer, operator, id) = exhausted(&keys).await;
    let listed = operator.first_layer().await["most_refused_keys"].take();
    for (place, key) in keys.iter().enumerate() {
        let words = operator.change(&id, "reset_key", json!({ "id": listed[place]["id"] })).await;
        assert_eq!(words, [&key.to_string(), "reset"]);
        assert_eq!(free(&layer, &keys), [place]);
    }
    operator.try_change(&id, "reset_key", json!({ "id": "0" })).await.assert_problem(404, "not_found", "most refused");
}

#[tokio::test]
async fn key_is_reset_by_its_text_or_address() {
    let long = "long".repeat(50);
    let cases = [
        (Key::from("203.0.113.7"), json!({ "text": "203.0.113.7" })),
        (address("203.0.113.7").into(), json!({ "address": "203.0.113.7" })),
        (address("2001:db8::1").into(), json!({ "address": "2001:db8::2" })),
        (key::address().ipv6_prefix(56).key(address("2001:db8::1")), json!({ "address": "2001:db8::/56" })),
        (42.into(), json!({ "text": "42" })),
        ((&long).into(), json!({ "text": long })),
    ];
    let keys = cases.each_ref().map(|(key, _)| *key);
    let (layer, operator, id) = exhausted(&keys).await;
    for (place, (_, request)) in cases.into_iter().enumerate() {
        operator.change(&id, "reset_key", request).await;
        assert_eq!(free(&layer, &keys), [place]);
    }
}

struct Silent;

impl Store for Silent {
    fn check(&self, _: &Quota) -> Result<(), String> {
        Ok(())
    }

    fn call(&self, _: Call) -> StoreFuture {
        Box::pin(std::future::pending())
    }
}

#[tokio::test(start_paused = true)]
async fn reset_that_the_store_does_not_confirm_is_not_called_done() {
    let layer = RateLimitLayer::builder().key(key::header("x-user")).quota(hourly(1)).store(Silent).build().unwrap();
    let (operator, id) = Operator::of_layer(layer).await;
    operator.try_change(&id, "reset_key", json!({ "text": "ada" })).await.assert_problem(503, "store_down", "again");
    assert_eq!(operator.status().await["changes"], json!([]));
}

#[tokio::test]
async fn limit_without_keys_offers_no_reset_that_would_change_nothing() {
    let layer = RateLimitLayer::builder().quota(hourly(1)).build().unwrap();
    let (operator, id) = Operator::of_layer(layer).await;
    assert_eq!(operator.first_layer().await["controls"], json!(["enforcement", "quotas"]));
    operator.try_change(&id, "reset_key", json!({ "text": "ada" })).await.assert_problem(
        404,
        "not_found",
        "no control",
    );
}

#[tokio::test]
async fn address_is_reset_under_the_layers_own_prefix() {
    let client = address("2001:db8:0:1::7");
    for prefix in [56, 128] {
        let layer = RateLimitLayer::builder().key(key::address().ipv6_prefix(prefix)).quota(hourly(1)).build().unwrap();
        let (operator, id) = Operator::of_layer(&layer).await;
        let listed = layer.limiter().key(client).to_string();
        layer.limiter().try_acquire(client, 1).unwrap();
        for request in [json!({ "address": client }), json!({ "address": listed }), json!({ "text": client })] {
            assert_eq!(operator.change(&id, "reset_key", request).await, [&listed, "reset"]);
            layer.limiter().try_acquire(client, 1).unwrap();
        }
        let many = operator.try_change(&id, "reset_key", json!({ "address": "2001:db8::/32" })).await;
        many.assert_problem(400, "invalid", "one client");
    }
}

#[tokio::test]
async fn bearer_is_reset_by_a_token_that_the_console_never_shows() {
    let layer = RateLimitLayer::builder().key(key::bearer()).quota(hourly(1)).build().unwrap();
    let (operator, id) = Operator::of_layer(&layer).await;
    let service = layer.layer(Backend::default());
    let status = async || send(&service, get(&[("authorization", "Bearer s3cret")])).await.unwrap().status().as_u16();
    assert_eq!([status().await, status().await], [200, 429]);
    operator.change(&id, "reset_key", json!({ "text": "s3cret" })).await;
    assert_eq!(status().await, 200);
    let shown = operator.status().await.to_string();
    assert!(shown.contains(&layer.limiter().key("s3cret").to_string()) && !shown.contains("s3cret"), "{shown}");
}
