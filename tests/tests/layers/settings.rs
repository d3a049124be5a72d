//! Wrong settings give errors, and extreme ones never panic.

use std::time::Duration;

use http::Response;
use tokio::time::timeout;
use tower::{Layer, Service};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, ConfigError, DegradeLayer, LeakyQueueLayer, Pressure, Priority,
    PriorityShedLayer, Quota, RateLimitLayer, key,
};
use weir_tests::{Backend, SECOND, get, text};

const ZERO: Duration = Duration::ZERO;
const TIMES: [Duration; 4] = [ZERO, Duration::from_nanos(1), SECOND, Duration::MAX];
const COUNTS: [usize; 4] = [0, 1, 1_000_000, usize::MAX];
const SHARES: [f64; 7] = [f64::NAN, f64::INFINITY, -1.0, 0.0, f64::MIN_POSITIVE, 0.5, 1.0];

#[track_caller]
fn assert_wrong<T: std::fmt::Debug>(built: Result<T, ConfigError>, setting: &str) {
    let error = built.unwrap_err();
    assert_eq!(error.setting(), setting);
    assert!(error.to_string().contains(setting) && error.to_string().contains("; "), "no mend in: {error}");
}

#[test]
fn error_names_the_layer_the_setting_the_value_and_the_mend() {
    let error = CircuitBreakerLayer::builder().name("payments").count_window(5).minimum_calls(10).build().unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"circuit breaker "payments": minimum_calls (10) is above the window of 5 calls; lower it or widen the window"#
    );
}

#[test]
fn missing_and_wrong_settings_are_named() {
    assert_wrong(RateLimitLayer::builder().build(), "quota");
    assert_wrong(LeakyQueueLayer::builder().build(), "rate");
    assert_wrong(ConcurrencyLimitLayer::builder().build(), "limit");
    assert_wrong(PriorityShedLayer::builder().build(), "pressure");

    let breaker = CircuitBreakerLayer::builder;
    for name in ["", "a\r\nb", "a\"b", "é", &"a".repeat(64)] {
        assert_wrong(breaker().name(name).build(), "name");
    }
    for share in [f64::NAN, -0.1, 1.1] {
        assert_wrong(breaker().failure_rate(share).build(), "failure_rate");
        assert_wrong(breaker().slow_call_rate(share).build(), "slow_call_rate");
        assert_wrong(breaker().jitter(share).build(), "jitter");
        assert_wrong(breaker().build().unwrap().set_failure_rate(share), "failure_rate");
        assert_wrong(breaker().build().unwrap().set_slow_call_rate(share), "slow_call_rate");
    }
    assert_wrong(breaker().key(key::header("not a name")).build(), "key");
    assert_wrong(breaker().count_window(0).build(), "count_window");
    assert_wrong(breaker().count_window(usize::MAX).build(), "count_window");
    assert_wrong(breaker().time_window(ZERO).build(), "time_window");
    assert_wrong(breaker().minimum_calls(0).build(), "minimum_calls");
    assert_wrong(breaker().consecutive_failures(0).build(), "consecutive_failures");
    assert_wrong(breaker().probes(0).build(), "probes");
    assert_wrong(breaker().slow_call(ZERO).build(), "slow_call");
    assert_wrong(breaker().timeout(ZERO).build(), "timeout");
    assert_wrong(breaker().open_for(ZERO).build(), "open_for");
    assert_wrong(breaker().max_open_for(SECOND).build(), "max_open_for");
    assert_wrong(breaker().build().unwrap().set_open_for(ZERO), "open_for");
    assert_wrong(breaker().build().unwrap().set_slow_call(ZERO), "slow_call");

    let degrade = DegradeLayer::builder;
    assert_wrong(degrade().time_budget(ZERO).build(), "time_budget");
    assert_wrong(degrade().last_good(ZERO).build(), "last_good");
    assert_wrong(degrade().key(key::header("x-user")).build(), "key");
    assert_wrong(degrade().last_good(SECOND).cache_bytes(100).max_body_bytes(51).build(), "max_body_bytes");
}

/// Builds layers from seeded mixes of extreme values, and sends traffic through those that build.
macro_rules! survives_extremes {
    ($test:ident, |$time:pat_param, $count:pat_param, $share:pat_param| $builder:expr) => {
        #[tokio::test(start_paused = true)]
        async fn $test() {
            fastrand::seed(7);
            let $time = || fastrand::choice(TIMES).unwrap();
            let $count = || fastrand::choice(COUNTS).unwrap();
            let $share = || fastrand::choice(SHARES).unwrap();
            let layers =
                (0..100_000).filter_map(|_| $builder.ready_timeout(fastrand::choice(TIMES).unwrap()).build().ok());
            let mut tried = 0;
            for layer in layers.take(100) {
                let mut service = layer.layer(Backend::default());
                for status in ["200", "500", "500", "200"] {
                    let request = || get(&[("x-user", "ann"), ("x-status", status), ("x-takes-ms", "5")]);
                    for reply in [service.call(request()), service.call(request())] {
                        if let Ok(response) = timeout(2 * SECOND, reply).await {
                            text(response.unwrap()).await;
                        }
                    }
                    assert!(layer.pressure().level().is_finite());
                    tokio::time::advance(SECOND).await;
                }
                assert_eq!((layer.stats().in_flight, layer.stats().waiting), (0, 0));
                tried += 1;
            }
            assert_eq!(tried, 100);
        }
    };
}

survives_extremes!(rate_limit_survives_extremes, |time, count, _| {
    let quota = fastrand::choice([Quota::exact, Quota::fixed_window, Quota::token_bucket, Quota::smooth]).unwrap();
    let cost = count() as u64;
    let builder = RateLimitLayer::builder().key(key::header("x-user")).quota(quota(count() as u64, time()));
    builder.cost(move |_| cost).max_wait(time()).max_waiting(count()).max_keys(count()).headers_on_admitted()
});

survives_extremes!(leaky_queue_survives_extremes, |time, count, _| {
    let builder = LeakyQueueLayer::builder().key(key::header("x-user")).rate(count() as u64, time());
    builder.without_delay(count() as u64).capacity(count()).max_wait(time()).max_waiting(count()).max_keys(count())
});

survives_extremes!(concurrency_limit_survives_extremes, |time, count, _| {
    let builder = ConcurrencyLimitLayer::builder().key(key::header("x-user")).limit(count()).limit_per_key(count());
    builder.queue(count(), time()).hold_through_body(time()).max_keys(count())
});

survives_extremes!(breaker_survives_extremes, |time, count, share| {
    let builder = CircuitBreakerLayer::builder().key(key::header("x-user")).max_keys(count());
    let builder = if fastrand::bool() { builder.count_window(count()) } else { builder.time_window(time()) };
    let builder = builder.minimum_calls(count()).consecutive_failures(count()).probes(count()).failure_rate(share());
    builder.slow_call(time()).timeout(time()).open_for(time()).max_open_for(time()).jitter(share()).ramp_up(time())
});

survives_extremes!(shedder_survives_extremes, |time, _, share| {
    let level = share();
    let builder = PriorityShedLayer::builder().key(key::header("x-user")).pressure(Pressure::from_fn(move || level));
    builder.rotation(time()).guarantee(Priority::NORMAL, share())
});

survives_extremes!(degrade_survives_extremes, |time, count, share| {
    let level = share();
    let builder = DegradeLayer::builder().key(key::header("x-user")).pressure(Pressure::from_fn(move || level));
    let builder = builder.min_stay(time()).time_budget(time()).last_good(time()).cache_bytes(count());
    builder.max_body_bytes(count()).fallback(|_, _| Response::new("[]".into()))
});
