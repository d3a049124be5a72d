//! A key that goes over its quota is shut out.

use std::time::Duration;

use tokio::time::advance;
use tower_weir::rate_limit::RateLimiterBuilder;
use tower_weir::{Enforcement, Key, Quota, RateLimiter, Reason};
use weir_tests::SECOND;

use crate::support::{DAY, Front, HOUR, MINUTE, from_user, outcomes, passes, per_user, strict_quotas, wait_for};

fn locking(quota: Quota) -> RateLimiterBuilder {
    RateLimiter::builder().quota(quota).lockout(HOUR)
}

#[tokio::test(start_paused = true)]
async fn lockout_outlasts_the_window_and_tries_do_not_lengthen_it() {
    for quota in strict_quotas(2, SECOND) {
        for key in [Key::from(()), "key".into()] {
            let limiter = locking(quota).build().unwrap();
            assert_eq!(passes(&limiter, key, 2), 2);
            advance(SECOND).await;
            assert_eq!(passes(&limiter, key, 2), 2, "using it all is not going over");
            for minutes in (1..=60).rev() {
                assert_eq!(limiter.try_acquire(key, 1).unwrap_err().retry_after(), Some(MINUTE * minutes));
                let status = limiter.status(key)[0];
                assert_eq!((status.remaining, status.more_in), (0, MINUTE * minutes));
                advance(MINUTE).await;
            }
            assert_eq!(passes(&limiter, key, 3), 2);
            limiter.reset(key);
            assert_eq!(passes(&limiter, key, 3), 2);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn quota_that_returns_after_the_lockout_returns_when_it_was_promised() {
    let limiter = locking(Quota::fixed_window(1, DAY)).build().unwrap();
    assert_eq!((passes(&limiter, "key", 1), wait_for(&limiter, 1)), (1, DAY));
    advance(DAY - MINUTE).await;
    assert_eq!(wait_for(&limiter, 1), MINUTE);
    advance(MINUTE).await;
    assert_eq!(passes(&limiter, "key", 2), 1);
}

#[tokio::test(start_paused = true)]
async fn closed_quota_and_impossible_cost_lock_nobody_out() {
    let limiter = locking(Quota::exact(0, SECOND)).build().unwrap();
    assert_eq!(wait_for(&limiter, 1), SECOND);
    limiter.set_quotas([Quota::exact(2, SECOND)]).unwrap();
    assert_eq!(limiter.try_acquire("key", 3).unwrap_err().reason(), Reason::CostTooHigh);
    assert_eq!(passes(&limiter, "key", 2), 2);
    assert_eq!(locking(Quota::exact(1, SECOND)).lockout(Duration::ZERO).build().unwrap_err().setting(), "lockout");
}

#[tokio::test(start_paused = true)]
async fn locked_key_holds_one_place_until_its_lockout_ends() {
    let limiter = locking(Quota::token_bucket(1, SECOND)).max_keys(1).build().unwrap();
    assert_eq!(passes(&limiter, "key", 2), 1);
    advance(MINUTE).await;
    let refusal = limiter.try_acquire("new", 1).unwrap_err();
    assert_eq!((refusal.reason(), refusal.retry_after()), (Reason::TooManyKeys, Some(MINUTE * 59)));
    assert_eq!((wait_for(&limiter, 1), limiter.stats().keys), (MINUTE * 59, 1));
    advance(MINUTE * 59).await;
    assert_eq!(passes(&limiter, "new", 1), 1);
}

#[tokio::test(start_paused = true)]
async fn lockout_lasts_through_new_quotas_and_ends_with_its_setting() {
    let builder = |count| per_user(Quota::token_bucket(count, SECOND));
    let first = builder(1).build().unwrap();
    first.limiter().set_quotas_for("own", [Quota::exact(1, SECOND)]).unwrap();
    let layer = builder(1).lockout(HOUR).rebuild(&first).unwrap();
    assert_eq!(layer.statuses(["key", "key", "own", "own"].map(from_user)).await, [200, 429, 200, 429]);
    advance(MINUTE).await;
    let layer = builder(5).lockout(HOUR).rebuild(&layer).unwrap();
    let limiter = layer.limiter();
    limiter.set_quotas_for("key", [Quota::exact(9, MINUTE)]).unwrap();
    limiter.clear_override("own");
    for user in ["key", "own"] {
        let reply = layer.reply(from_user(user)).await;
        assert_eq!(reply.headers()["retry-after"], "3540");
        assert!(reply.headers()["ratelimit"].to_str().unwrap().ends_with(";r=0;t=3540"));
    }
    let layer = builder(5).rebuild(&layer).unwrap();
    assert_eq!(layer.statuses(["key", "own"].map(from_user)).await, [200, 200]);
}

#[tokio::test(start_paused = true)]
async fn only_a_wait_beyond_max_wait_starts_a_lockout() {
    let builder = || per_user(Quota::exact(1, SECOND)).lockout(HOUR).max_wait(SECOND);
    let layer = builder().build().unwrap();
    assert_eq!(outcomes([(); 3].map(|()| layer.ask(from_user("a")))).await, [(200, 0), (200, 1000), (429, 0)]);
    advance(MINUTE).await;
    assert_eq!(outcomes([layer.ask(from_user("a"))]).await, [(429, 0)]);

    let crowded = builder().max_waiting(0).build().unwrap();
    assert_eq!(crowded.statuses(["a", "a"].map(from_user)).await, [200, 429]);
    advance(SECOND).await;
    assert_eq!(crowded.statuses([from_user("a")]).await, [200]);
}

#[tokio::test(start_paused = true)]
async fn shadow_counts_what_a_lockout_would_refuse() {
    let layer = per_user(Quota::exact(1, SECOND)).lockout(HOUR).enforcement(Enforcement::Shadow).build().unwrap();
    assert_eq!(layer.statuses(["a", "a"].map(from_user)).await, [200, 200]);
    advance(MINUTE).await;
    assert_eq!((layer.statuses([from_user("a")]).await, layer.stats().would_refuse), (vec![200], 2));
}

#[tokio::test(start_paused = true)]
async fn policy_file_sets_a_lockout_and_a_week() {
    let text = "version = 1
        [[stacks.api.rate_limit]]
        lockout = '30d'
        quotas = [{ algorithm = 'calendar_window', count = 1, unit = 'week' }]";
    let policy = tower_weir_policy::Policy::builder().load(text).unwrap();
    let stack = policy.stack("api").unwrap();
    assert_eq!(stack.statuses([from_user("a")]).await, [200]);
    assert!(stack.reply(from_user("a")).await.headers()["ratelimit-policy"].to_str().unwrap().ends_with("w=604800"));
    advance(DAY * 10).await;
    policy.reload(&text.replace("count = 1", "count = 2")).unwrap();
    assert_eq!(stack.reply(from_user("a")).await.headers()["retry-after"], "1728000");
}
