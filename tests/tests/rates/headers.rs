use std::time::{Duration, UNIX_EPOCH};

use http::Response;
use tokio::time::advance;
use tower::ServiceBuilder;
use tower_weir::rate_limit::{LegacyReset, RateLimitBuilder};
use tower_weir::{Quota, RateLimitLayer};
use weir_tests::{MILLISECOND, SECOND, get};

use crate::support::{DAY, Front, MINUTE};

fn named(name: &str, quota: Quota) -> RateLimitBuilder {
    RateLimitLayer::builder().name(name).quota(quota)
}

fn fields<const N: usize>(response: &Response<()>, names: [&str; N]) -> [String; N] {
    let lines = |name| response.headers().get_all(name).iter().map(|line| line.to_str().unwrap()).collect::<Vec<_>>();
    names.map(|name| lines(name).join(", "))
}

const STANDARD: [&str; 3] = ["ratelimit-policy", "ratelimit", "retry-after"];
const LEGACY: [&str; 3] = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];

#[tokio::test(start_paused = true)]
async fn only_refusals_tell_the_quota_by_default() {
    let layer = named("api", Quota::exact(1, MINUTE)).build().unwrap();
    assert!(layer.reply(get(&[])).await.headers().is_empty());
    advance(SECOND * 20).await;
    let refusal = layer.reply(get(&[])).await;
    assert_eq!(fields(&refusal, STANDARD), [r#""api";q=1;w=60"#, r#""api";r=0;t=40"#, "40"]);
    assert_eq!(fields(&refusal, LEGACY), [""; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_short_wait_rounds_up_and_a_short_period_keeps_its_rate() {
    let layer = named("api", Quota::token_bucket(1, MILLISECOND * 200)).build().unwrap();
    layer.reply(get(&[])).await;
    assert_eq!(fields(&layer.reply(get(&[])).await, STANDARD), [r#""api";q=5;w=1"#, r#""api";r=0;t=1"#, "1"]);
    advance(SECOND).await;
    assert_eq!(layer.statuses([get(&[])]).await, [200]);
}

#[tokio::test(start_paused = true)]
async fn several_quotas_are_named_by_their_windows() {
    let layer = named("api", Quota::exact(1, SECOND * 5)).quota(Quota::fixed_window(1000, DAY));
    let layer = layer.headers_on_admitted().build().unwrap();
    let policy = r#""api-5s";q=1;w=5, "api-86400s";q=1000;w=86400"#;
    let admitted = r#""api-5s";r=0;t=5, "api-86400s";r=999;t=86400"#;
    assert_eq!(fields(&layer.reply(get(&[])).await, STANDARD), [policy, admitted, ""]);
    let refused = r#""api-5s";r=0;t=5, "api-86400s";r=999"#;
    assert_eq!(fields(&layer.reply(get(&[])).await, STANDARD), [policy, refused, "5"]);
}

#[tokio::test(start_paused = true)]
async fn equal_windows_get_distinct_names_and_numbers_keep_to_15_digits() {
    let layer = named("api", Quota::exact(1, SECOND)).quota(Quota::fixed_window(u64::MAX, SECOND));
    let response = layer.headers_on_admitted().build().unwrap().reply(get(&[])).await;
    assert_eq!(fields(&response, STANDARD)[0], r#""api-1s";q=1;w=1, "api-1s-2";q=999999999999999;w=1"#);
}

#[tokio::test(start_paused = true)]
async fn legacy_reset_is_seconds_left_or_unix_time() {
    for (reset, expected) in [(LegacyReset::SecondsLeft, "60"), (LegacyReset::UnixTime, "1700000060")] {
        let layer = named("api", Quota::exact(9, DAY)).quota(Quota::exact(3, MINUTE)).legacy_headers(reset);
        let layer = layer.headers_on_admitted().starting_at(UNIX_EPOCH + Duration::from_secs(1_700_000_000));
        assert_eq!(fields(&layer.build().unwrap().reply(get(&[])).await, LEGACY), ["3", "2", expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn stacked_limits_share_the_lists_and_the_tighter_keeps_the_legacy_fields() {
    let limit = |name, count| {
        let builder = named(name, Quota::exact(count, MINUTE)).headers_on_admitted();
        builder.legacy_headers(LegacyReset::SecondsLeft).build().unwrap()
    };
    let stack = ServiceBuilder::new().layer(limit("all", 9)).layer(limit("user", 2)).layer(limit("route", 5));
    let response = stack.reply(get(&[])).await;
    assert_eq!(fields(&response, STANDARD)[1], r#""route";r=4;t=60, "user";r=1;t=60, "all";r=8;t=60"#);
    assert_eq!(fields(&response, LEGACY), ["2", "1", "60"]);
}
