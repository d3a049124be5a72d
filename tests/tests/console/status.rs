//! The status document, whose fields are public API.

use serde_json::json;
use tower::Layer;
use tower_weir::chain::{InboundLayer, OutboundLayer};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, LeakyQueueLayer, Pressure, PriorityShedLayer,
};
use weir_tests::{Backend, SECOND, get, send, settle};

use crate::rig::{Operator, assert_has, console, per_user, visit};

#[tokio::test(start_paused = true)]
async fn status_counts_what_a_layer_did() {
    let layer = per_user("buyer");
    let operator = Operator::of(console().title("Sale").layer("shop", &layer));
    for user in ["ada", "ada", "ada", "bo", ""] {
        visit(&layer, user).await;
    }
    layer.set_enforcement(Enforcement::Shadow);
    visit(&layer, "bo").await;
    tokio::time::sleep(3 * SECOND).await;

    let status = operator.status().await;
    assert!(status["started_unix_seconds"].as_f64() > Some(1e9));
    assert_has(&status, json!({ "title": "Sale", "read_only": false, "uptime_seconds": 3.0, "changes": [] }));
    let expected = json!([{
        "id": "shop.rate_limit.buyer", "stack": "shop", "kind": "rate_limit", "name": "buyer",
        "controls": ["enforcement", "quotas", "reset_key"], "enforcement": "shadow",
        "pressure": status["layers"][0]["pressure"].as_f64().unwrap(),
        "admitted": 3, "refused": 3, "refused_by_reason": { "rate_exceeded": 2, "missing_key": 1 },
        "would_refuse": 1, "degraded": 0, "waited": 0, "waited_seconds": 0.0, "waiting": 0, "keys": 2,
        "most_refused_keys": null,
        "quotas": [{ "algorithm": "exact", "count": 1, "period_seconds": 3600.0, "burst": null }],
        "store_calls": 0, "store_failures": 0, "store_is_failing": false,
    }]);
    assert_eq!(status["layers"], expected);
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_layer_shows_its_own_settings_and_load() {
    let workers = ConcurrencyLimitLayer::builder().limit(2).queue(8, 5 * SECOND).build().unwrap();
    let queue = LeakyQueueLayer::builder().rate(3, SECOND / 2).capacity(7).max_wait(2 * SECOND);
    let operator = Operator::of(
        console()
            .layer("shop", DegradeLayer::builder().build().unwrap())
            .layer("shop", PriorityShedLayer::builder().pressure(Pressure::from_fn(|| 0.25)).build().unwrap())
            .layer("shop", CircuitBreakerLayer::builder().build().unwrap())
            .layer("shop", queue.build().unwrap())
            .layer("shop", &workers)
            .layer("shop", InboundLayer::builder().build().unwrap())
            .layer("shop", OutboundLayer::builder().build().unwrap()),
    );
    let _calls = [(); 3].map(|()| send(&workers.layer(Backend::default()), get(&[("x-takes-ms", "100")])));
    settle().await;

    let layers = operator.status().await["layers"].take();
    assert_has(&layers[0], json!({ "kind": "degrade", "switch": "auto", "is_degraded": false, "cached_bytes": 0 }));
    assert_has(&layers[1], json!({ "kind": "priority_shed", "pressure": 0.25, "controls": ["enforcement"] }));
    assert_has(&layers[2], json!({ "kind": "circuit_breaker", "circuit": "closed" }));
    assert_has(
        &layers[3],
        json!({ "rate": { "count": 3, "period_seconds": 0.5 }, "capacity": 7, "max_wait_seconds": 2.0 }),
    );
    assert_has(&layers[4], json!({ "in_flight": 2, "waiting": 1, "limit": 2, "is_adaptive": false }));
    assert_has(&layers[4], json!({ "limit_per_key": null, "capacity": 8, "max_wait_seconds": 5.0 }));
    assert_has(&layers[5], json!({ "kind": "inbound", "pressure": 0.0, "controls": ["enforcement"] }));
    assert_has(&layers[6], json!({ "kind": "outbound", "pressure": 0.0, "controls": ["enforcement"] }));
}
