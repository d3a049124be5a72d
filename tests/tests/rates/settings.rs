//! Wrong settings.

use std::time::Duration;

use tower_weir::rate_limit::{CalendarUnit, RateLimitBuilder};
use tower_weir::{LeakyQueueLayer, Quota, RateLimitLayer, key};
use weir_tests::SECOND;

use crate::support::{DAY, limiter, passes};

const FINE: Quota = Quota::exact(1, DAY);

#[test]
fn a_wrong_quota_is_explained_and_changes_nothing() {
    let limiter = limiter([FINE]);
    for (quota, explanation) in [
        (Quota::exact(1, Duration::ZERO), "has no period"),
        (Quota::exact(1, SECOND).burst(2), "has a burst"),
        (Quota::exact(1, SECOND).utc_offset_minutes(60), "has a UTC offset"),
        (Quota::exact(1, SECOND).cold_factor(2.0), "only warming_up takes"),
        (Quota::warming_up(1, SECOND, SECOND).cold_factor(f64::NAN), "cold factor of NaN"),
        (Quota::calendar_window(1, CalendarUnit::Day).utc_offset_minutes(i32::MIN), "give -1080 to 1080"),
        (Quota::sliding_window(1, SECOND, 0), "has 0 slots"),
        (Quota::token_bucket(1, DAY).burst(u64::MAX), "lower the burst"),
    ] {
        let error = RateLimitLayer::builder().name("api").quota(quota).build().unwrap_err().to_string();
        assert!(error.starts_with(r#"rate limit "api": quota"#) && error.contains(explanation), "{error}");
        assert!(limiter.set_quotas([quota]).is_err() && limiter.set_quotas_for((), [quota]).is_err());
    }
    assert!(limiter.set_quotas([]).is_err() && limiter.set_quotas(std::iter::repeat(FINE)).is_err());
    assert_eq!(passes(&limiter, (), 5), 1);
}

#[test]
fn a_wrong_rate_limit_names_its_setting() {
    let wrong = |edit: fn(RateLimitBuilder) -> RateLimitBuilder| {
        edit(RateLimitLayer::builder().quota(FINE)).build().unwrap_err().setting()
    };
    assert_eq!(RateLimitLayer::builder().build().unwrap_err().setting(), "quota");
    assert_eq!(wrong(|builder| builder.name("a\"b")), "name");
    assert_eq!(wrong(|builder| builder.allow("monitor")), "key");
    assert_eq!(wrong(|builder| builder.plan("paid", [])), "plan_fn");
    assert_eq!(wrong(|builder| builder.plan("default", []).plan_fn(|_| "default")), "plan");
    assert_eq!(wrong(|builder| builder.key(key::host().and(key::header("x user")))), "key");
    assert_eq!(wrong(|builder| builder.key(key::address().trusted_proxies(["10.0.0.0/33"]))), "key");
    assert_eq!(wrong(|builder| builder.key(key::address().trusted_hops(33))), "key");
    assert_eq!(wrong(|builder| builder.key(key::address().ipv6_prefix(129))), "key");
    assert_eq!(wrong(|builder| builder.key(key::address().proxy_header(""))), "key");
}

#[test]
fn a_wrong_leaky_queue_names_its_setting() {
    let builder = || LeakyQueueLayer::builder().rate(1, DAY);
    assert_eq!(LeakyQueueLayer::builder().build().unwrap_err().setting(), "rate");
    assert_eq!(builder().without_delay(0).build().unwrap_err().setting(), "without_delay");
    assert_eq!(builder().without_delay(u64::MAX).build().unwrap_err().setting(), "without_delay");
    assert_eq!(builder().build().unwrap().set_rate(1, Duration::ZERO).unwrap_err().setting(), "rate");
}
