//! Plans, overrides and rules.

use http::Method;
use tower_weir::{Enforcement, Quota, RateLimitLayer, Reason};
use weir_tests::get;

use crate::support::{Front, HOUR, from_user, limiter, passes, per_user, strict_quotas};

fn with_plans() -> RateLimitLayer {
    per_user(Quota::exact(1, HOUR))
        .plan("paid", [Quota::token_bucket(3, HOUR)])
        .plan("staff", [])
        .plan_fn(|head| {
            ["paid", "staff", "typo"].into_iter().find(|plan| head.headers().contains_key(*plan)).unwrap_or("default")
        })
        .quotas_for("partner", [Quota::exact(2, HOUR)])
        .allow("monitor")
        .deny("banned")
        .build()
        .unwrap()
}

async fn four(layer: &RateLimitLayer, user: &str, plan: &str) -> Vec<u16> {
    layer.statuses([(); 4].map(|()| get(&[("x-user", user), (plan, "")]))).await
}

#[tokio::test(start_paused = true)]
async fn each_request_is_held_to_its_plan() {
    let layer = with_plans();
    assert_eq!(four(&layer, "a", "free").await, [200, 429, 429, 429]);
    assert_eq!(four(&layer, "a", "paid").await, [200, 200, 200, 429]);
    assert_eq!(four(&layer, "a", "staff").await, [200; 4]);
    assert_eq!(four(&layer, "b", "typo").await, [200, 429, 429, 429]);
}

#[tokio::test(start_paused = true)]
async fn one_plan_changes_without_the_others() {
    let layer = with_plans();
    four(&layer, "a", "paid").await;
    layer.limiter().plan("paid").unwrap().set_quotas([Quota::token_bucket(5, HOUR)]).unwrap();
    layer.limiter().plan("staff").unwrap().set_quotas([Quota::exact(2, HOUR)]).unwrap();
    assert_eq!(four(&layer, "a", "paid").await, [200, 200, 429, 429]);
    assert_eq!(four(&layer, "a", "staff").await, [200, 200, 429, 429]);
    assert_eq!(four(&layer, "a", "free").await, [200, 429, 429, 429]);
    assert!(layer.limiter().plan("typo").is_none());
}

#[tokio::test(start_paused = true)]
async fn an_override_beats_every_plan() {
    let layer = with_plans();
    assert_eq!(four(&layer, "partner", "staff").await, [200, 200, 429, 429]);
    assert_eq!(four(&layer, "monitor", "free").await, [200; 4]);
    assert_eq!(four(&layer, "banned", "staff").await, [403; 4]);
    assert_eq!(layer.stats().refused_for(Reason::Denied), 4);
}

#[tokio::test(start_paused = true)]
async fn usage_goes_with_a_key_into_an_override_and_back() {
    for quota in strict_quotas(5, HOUR) {
        let limiter = limiter([quota]);
        assert_eq!(passes(&limiter, "key", 2), 2);
        limiter.set_quotas_for("key", [Quota::exact(3, HOUR)]).unwrap();
        assert_eq!(passes(&limiter, "key", 9), 1);
        limiter.clear_override("key");
        assert_eq!(passes(&limiter, "key", 9), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_passing_ban_gives_no_fresh_budget() {
    for quota in strict_quotas(5, HOUR) {
        let limiter = limiter([quota]);
        for has_own_quota in [false, true] {
            limiter.reset(());
            if has_own_quota {
                limiter.set_quotas_for((), [Quota::exact(9, HOUR)]).unwrap();
            }
            assert_eq!(passes(&limiter, (), 3), 3);
            limiter.deny(()).unwrap();
            assert_eq!(limiter.try_acquire((), 1).unwrap_err().reason(), Reason::Denied);
            limiter.clear_override(());
            assert_eq!(passes(&limiter, (), 9), 2, "{quota:?}, own quota: {has_own_quota}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn preflights_are_skipped_without_a_key_and_denial_comes_first() {
    let layer = per_user(Quota::exact(1, HOUR))
        .skip_if(|head| head.method() == Method::OPTIONS)
        .deny_if(|head| head.headers().contains_key("x-bot"))
        .build()
        .unwrap();
    let mut requests = [get(&[]), from_user("a"), from_user("a"), get(&[("x-bot", "")])];
    requests.iter_mut().for_each(|request| *request.method_mut() = Method::OPTIONS);
    assert_eq!(layer.statuses(requests).await, [200, 200, 200, 403]);
    assert_eq!(layer.statuses([from_user("a"), from_user("a")]).await, [200, 429]);
}

#[tokio::test(start_paused = true)]
async fn shadow_spends_and_counts_but_off_does_neither() {
    let layer = per_user(Quota::exact(2, HOUR)).headers_on_admitted().enforcement(Enforcement::Off).build().unwrap();
    assert_eq!(four(&layer, "a", "free").await, [200; 4]);
    layer.set_enforcement(Enforcement::Shadow);
    assert!(layer.reply(from_user("b")).await.headers().is_empty());
    assert_eq!(four(&layer, "a", "free").await, [200; 4]);
    assert_eq!(layer.stats().would_refuse, 2);
    layer.set_enforcement(Enforcement::Enforce);
    assert_eq!(four(&layer, "a", "free").await, [429; 4]);
}

#[tokio::test(start_paused = true)]
async fn usage_goes_with_a_client_into_a_range_and_back() {
    for (plain, wide) in strict_quotas(10, HOUR).into_iter().zip(strict_quotas(20, HOUR)) {
        let builder = || RateLimitLayer::builder().key(tower_weir::key::address()).quota(plain);
        let [ann, bo] = [1, 2].map(|host| std::net::Ipv4Addr::new(10, 0, 0, host));
        let mut layer = builder().build().unwrap();
        assert_eq!([ann, bo].map(|client| passes(layer.limiter(), client, 3)), [3, 3]);
        layer = builder().quotas_for("10.0.0.0/8", [wide]).rebuild(&layer).unwrap();
        assert_eq!([ann, bo].map(|client| passes(layer.limiter(), client, 4)), [4, 4]);
        assert_eq!(layer.limiter().status(ann)[0].remaining, 13);
        layer = builder().rebuild(&layer).unwrap();
        assert_eq!(passes(layer.limiter(), ann, 9), 3);
        // Another range takes the place of the first one's plan.
        layer = builder().quotas_for("192.0.2.0/24", [wide]).rebuild(&layer).unwrap();
        assert_eq!(passes(layer.limiter(), bo, 9), 3);
    }
}
