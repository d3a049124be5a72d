//! Counters and waiting times.

use std::future::ready;

use tower::Layer;
use tower_weir::chain::{InboundLayer, OutboundLayer};
use tower_weir::degrade::Switch;
use tower_weir::store::{Call, Store, StoreFuture};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Enforcement, LeakyQueueLayer, Pressure,
    PriorityShedLayer, Quota, RateLimitLayer, RateLimiter, key,
};
use weir_tests::{Backend, SECOND, get, send};

use crate::rig::{FAILS, Scraper, repeat};

struct Broken;

impl Store for Broken {
    fn check(&self, _: &Quota) -> Result<(), String> {
        Ok(())
    }

    fn call(&self, _: Call) -> StoreFuture {
        Box::pin(ready(Err("out of order".into())))
    }
}

#[tokio::test(start_paused = true)]
async fn recorder_installed_after_build_hears_each_outcome_and_no_key() {
    let layer = RateLimitLayer::builder().name("api").key(key::header("x-user")).quota(Quota::exact(2, SECOND));
    let layer = layer.build().unwrap();
    let (scraper, service) = (Scraper::install(), layer.layer(Backend::default()));
    repeat(5, &service, &[("x-user", "lovelace")]).await;
    repeat(1, &service, &[]).await;
    layer.set_enforcement(Enforcement::Shadow);
    repeat(4, &service, &[("x-user", "lovelace")]).await;

    assert_eq!(scraper.value("admitted_total", &["rate_limit", "api"]), 6.0);
    assert_eq!(scraper.value("refused_total", &["api", "rate_exceeded"]), 3.0);
    assert_eq!(scraper.value("refused_total", &["api", "missing_key"]), 1.0);
    assert_eq!(scraper.value("would_refuse_total", &["api"]), 4.0);
    assert!(!scraper.page().contains("lovelace"));
}

#[tokio::test(start_paused = true)]
async fn first_request_shows_each_layers_usual_series_described_and_at_zero() {
    let scraper = Scraper::install();
    let layers = (
        DegradeLayer::builder().build().unwrap(),
        RateLimitLayer::builder().quota(Quota::exact(2, SECOND)).build().unwrap(),
        PriorityShedLayer::builder().pressure(Pressure::default()).build().unwrap(),
        CircuitBreakerLayer::builder().build().unwrap(),
        LeakyQueueLayer::builder().rate(1, SECOND).build().unwrap(),
        ConcurrencyLimitLayer::builder().limit(1).build().unwrap(),
    );
    assert_eq!(scraper.page(), "");
    repeat(1, &layers.layer(Backend::default()), &[]).await;
    for (kind, reason, other) in [
        ("degrade", "switched_off", "degraded_total"),
        ("rate_limit", "rate_exceeded", "queue_depth"),
        ("priority_shed", "shed", "would_refuse_total"),
        ("circuit_breaker", "circuit_open", "would_refuse_total"),
        ("leaky_queue", "queue_full", "wait_seconds_count"),
        ("concurrency_limit", "over_concurrency", "in_flight"),
    ] {
        assert_eq!(scraper.value("admitted_total", &[kind]), 1.0);
        assert_eq!([scraper.value("refused_total", &[kind, reason]), scraper.value(other, &[kind])], [0.0; 2]);
    }
    let (page, manual) = (scraper.page(), include_str!("../../../docs/operating.md"));
    for (name, kind) in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')) {
        assert_eq!(name.ends_with("_total"), kind == "counter", "{name}");
        assert!(page.contains(&format!("# HELP {name} ")) && manual.contains(&format!("`{name}`")), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn ends_of_a_chain_count_what_they_drop_and_hold_back() {
    let scraper = Scraper::install();
    let inbound = InboundLayer::builder().trust_if(|head| head.headers().contains_key("x-ours")).build().unwrap();
    let service = (inbound, OutboundLayer::builder().build().unwrap()).layer(Backend::default());
    repeat(3, &service, &[("baggage", "weir-priority=high")]).await;
    repeat(2, &service, &[("x-ours", ""), ("baggage", "weir-priority=regal")]).await;
    repeat(1, &service, &[("x-ours", ""), ("grpc-timeout", "0m")]).await;
    assert_eq!(["untrusted_total", "malformed_total"].map(|name| scraper.value(name, &["inbound"])), [3.0, 2.0]);
    assert_eq!(scraper.value("refused_total", &["outbound", "deadline_passed"]), 1.0);
}

#[tokio::test(start_paused = true)]
async fn waits_are_a_histogram_in_seconds() {
    let scraper = Scraper::install();
    let service = LeakyQueueLayer::builder().rate(2, SECOND).build().unwrap().layer(Backend::default());
    for reply in [(); 4].map(|()| send(&service, get(&[]))) {
        reply.await.unwrap();
    }
    assert_eq!([scraper.value("wait_seconds_count", &[]), scraper.value("wait_seconds_sum", &[])], [3.0, 3.0]);
    assert_eq!(scraper.value("wait_seconds_bucket", &["0.5"]), 1.0);
}

#[tokio::test(start_paused = true)]
async fn degraded_replies_are_counted() {
    let scraper = Scraper::install();
    let layer = DegradeLayer::builder().fallback(|_, _| http::Response::new("[]".into())).build().unwrap();
    repeat(2, &layer.layer(Backend::default()), &[FAILS]).await;
    layer.set_switch(Switch::Off);
    repeat(3, &layer.layer(Backend::default()), &[]).await;
    assert_eq!([scraper.value("degraded_total", &[]), scraper.value("admitted_total", &[])], [5.0, 2.0]);
}

#[tokio::test(start_paused = true)]
async fn merged_replies_are_counted_apart_from_degraded_ones() {
    let scraper = Scraper::install();
    let service = DegradeLayer::builder().last_good(SECOND).merge_reads().build().unwrap().layer(Backend::default());
    for reply in [(); 4].map(|()| send(&service, get(&[]))) {
        weir_tests::text(reply.await.unwrap()).await;
    }
    let counts = ["merged_total", "admitted_total", "degraded_total"].map(|name| scraper.value(name, &[]));
    assert_eq!(counts, [3.0, 1.0, 0.0]);
}

#[tokio::test(start_paused = true)]
async fn store_errors_are_counted_for_a_layer_and_for_a_bare_limiter() {
    let (scraper, quota) = (Scraper::install(), Quota::exact(2, SECOND));
    let layer = RateLimitLayer::builder().name("api").quota(quota).store(Broken).build().unwrap();
    repeat(3, &layer.layer(Backend::default()), &[]).await;
    let emails = RateLimiter::builder().name("emails").quota(quota).store(Broken).build().unwrap();
    emails.try_acquire_async("alice", 1).await.unwrap();
    emails.status_async("alice").await.unwrap_err();

    let names = ["store_calls_total", "store_errors_total", "decided_without_store_total"];
    assert_eq!(names.map(|name| scraper.value(name, &["api"])), [3.0; 3]);
    assert_eq!(names.map(|name| scraper.value(name, &["emails"])), [2.0, 2.0, 1.0]);
    assert_eq!(scraper.value("admitted_total", &[]), 2.0);
}

#[tokio::test(start_paused = true)]
async fn counts_go_on_through_a_rebuild_and_start_afresh_under_a_new_name() {
    let scraper = Scraper::install();
    let named = |name| CircuitBreakerLayer::builder().name(name);
    let mut layer = named("old").build().unwrap();
    for name in ["old", "old", "new"] {
        layer = named(name).rebuild(&layer).unwrap();
        repeat(2, &layer.layer(Backend::default()), &[]).await;
    }
    assert_eq!(["old", "new"].map(|name| scraper.value("admitted_total", &[name])), [4.0, 2.0]);
}
