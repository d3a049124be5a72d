//! A limit for each key that its plan chooses, and the settings of plans and stores that `build` refuses.

use std::time::Duration;

use tower::Layer;
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, key};
use tower_weir_memcached::MemcachedLimits;
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send};

fn keyed() -> ConcurrencyLimitBuilder {
    ConcurrencyLimitLayer::builder().key(key::header("x-user"))
}

fn with_plans() -> ConcurrencyLimitBuilder {
    let builder = keyed().limit_per_key(1).plan("pro", 3).plan("closed", 0);
    builder.plan_fn(|head| head.headers()["x-plan"].to_str().unwrap())
}

/// How many of five requests pass. They run for a second.
async fn passes(layer: &ConcurrencyLimitLayer, user: &str, plan: &str) -> u64 {
    let (service, before) = (layer.layer(Backend::default()), layer.stats().admitted);
    for _ in 0..5 {
        send(&service, get(&[("x-user", user), ("x-plan", plan), ("x-takes-ms", "1000")]));
    }
    layer.stats().admitted - before
}

#[tokio::test(start_paused = true)]
async fn each_key_has_the_limit_of_its_plan_and_an_unknown_plan_is_the_default() {
    let layer = with_plans().build().unwrap();
    for (plan, limit) in [("pro", 3), ("default", 1), ("closed", 0), ("gold", 1)] {
        assert_eq!(passes(&layer, plan, plan).await, limit, "{plan}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_changes_plan_keeps_its_count() {
    let layer = with_plans().build().unwrap();
    assert_eq!([passes(&layer, "ann", "default").await, passes(&layer, "ann", "pro").await], [1, 2]);
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!([passes(&layer, "ann", "pro").await, passes(&layer, "ann", "default").await], [3, 0]);
}

#[tokio::test(start_paused = true)]
async fn one_plans_limit_changes_while_the_layer_runs() {
    let layer = with_plans().build().unwrap();
    layer.set_plan_limit("pro", 4).unwrap();
    assert_eq!([passes(&layer, "ann", "pro").await, passes(&layer, "bo", "default").await], [4, 1]);
    assert_eq!(Vec::from_iter(layer.plans()), [("pro", 4), ("closed", 0)]);
    assert!(layer.set_plan_limit("gold", 9).unwrap_err().to_string().contains("\"gold\") is unknown"));
}

#[test]
fn settings_that_cannot_work_fail_in_build() {
    // Neither store connects before its first call.
    let shared = || keyed().store(RedisLimits::new(Redis::open("redis://127.0.0.1:1").unwrap()));
    let memcached = MemcachedLimits::new(["127.0.0.1:1"]).unwrap();
    for (builder, setting, reason) in [
        (keyed().limit_per_key(1).plan("pro", 3), "plan_fn", "is missing"),
        (keyed().limit(9).plan("pro", 3).plan_fn(|_| "pro"), "limit_per_key", "on no plan"),
        (with_plans().plan("pro", 4), "plan", "exists already"),
        (with_plans().plan("default", 4), "plan", "exists already"),
        (with_plans().plan("", 4), "plan", "not usable"),
        (keyed().limit(9).store(memcached), "store", "cannot keep leases"),
        (shared().limit(9).queue(5, SECOND), "queue", "second concurrency limit"),
        (shared().adaptive(Adaptive::default()), "adaptive", "second concurrency limit"),
        (shared().limit(9).lease_time(999 * MILLISECOND), "lease_time", "at least 1s"),
        (shared().limit(9).store_timeout(9 * SECOND), "store_timeout", "outlasts a lease"),
        (shared().limit(9).store_timeout(Duration::ZERO), "store_timeout", "is 0"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.setting() == setting && error.to_string().contains(reason), "{error}");
    }

    let layer = shared().limit(9).build().unwrap();
    assert_eq!(layer.set_adaptive(Adaptive::default()).unwrap_err().setting(), "adaptive");
    layer.set_queue(5, SECOND);
    assert_eq!(layer.queue().0, 0);
}
