//! Overrides for ranges of addresses.

use std::net::Ipv4Addr;

use tower_weir::key::{self, KeySource};
use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::{Quota, RateLimitLayer, RateLimiter};

use crate::proxies::via;
use crate::support::{Front, HOUR, passes};

const UNLIMITED: [u16; 3] = [200; 3];
const TWICE: [u16; 3] = [200, 200, 429];
const ONCE: [u16; 3] = [200, 429, 429];
const DENIED: [u16; 3] = [403; 3];

fn hourly(count: u64) -> [Quota; 1] {
    [Quota::token_bucket(count, HOUR)]
}

fn once_for(source: impl Into<KeySource>) -> RateLimitBuilder {
    RateLimitLayer::builder().key(source).quota(Quota::token_bucket(1, HOUR))
}

async fn thrice(layer: &RateLimitLayer, peer: &str) -> Vec<u16> {
    layer.statuses([(); 3].map(|()| via(peer, &[]))).await
}

#[tokio::test(start_paused = true)]
async fn the_narrowest_override_applies_and_each_client_has_its_own_budget() {
    let by_code = key::from_fn(|head| key::address().of(*head));
    for source in [key::address().into(), key::header("x-user").or(key::address()), by_code] {
        let layer = once_for(source)
            .deny("10.1.0.0/16")
            .allow("10.0.0.0/8")
            .quotas_for("10.1.2.0/24", hourly(2))
            .allow(Ipv4Addr::new(10, 1, 9, 9))
            .deny("2001:db8::/32")
            .deny("::ffff:192.0.2.0/120")
            .build()
            .unwrap();
        for (peer, expected) in [
            ("10.255.255.255", UNLIMITED),
            ("11.0.0.0", ONCE),
            ("10.1.0.1", DENIED),
            ("::ffff:10.1.0.1", DENIED),
            ("10.1.2.3", TWICE),
            ("10.1.2.4", TWICE),
            ("10.1.9.9", UNLIMITED),
            ("2001:db8:ffff::1", DENIED),
            ("2001:db9::1", ONCE),
            ("192.0.2.7", DENIED),
            ("64:ff9b::192.0.2.7", DENIED),
        ] {
            assert_eq!(thrice(&layer, peer).await, expected, "{peer}");
        }
        let client = Ipv4Addr::new(10, 1, 2, 3);
        assert_eq!(layer.limiter().status(client)[0].remaining, 0);
        layer.limiter().reset(client);
        assert_eq!(passes(layer.limiter(), client, 5), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_range_can_be_part_of_a_pair() {
    let builder = once_for(key::address().and(key::header("x-user")));
    let layer = builder.deny(("10.0.0.0/8", "ada")).build().unwrap();
    let requests = [("10.0.0.1", "ada"), ("10.0.0.1", "bo"), ("11.0.0.1", "ada")];
    assert_eq!(layer.statuses(requests.map(|(peer, user)| via(peer, &[("x-user", user)]))).await, [403, 200, 200]);
}

#[tokio::test(start_paused = true)]
async fn text_from_a_request_is_never_taken_for_a_range() {
    let source = key::header("x-user").or(key::address());
    let layer = once_for(source.clone()).allow("10.0.0.0/8").build().unwrap();
    let posing = |user| via("192.0.2.7", &[("x-user", user)]);
    assert_eq!(layer.statuses(["10.0.0.0/8"; 2].map(posing)).await, [200, 429]);
    layer.limiter().deny(source.key_of(&posing("0.0.0.0/0")).unwrap()).unwrap();
    assert_eq!(thrice(&layer, "192.0.2.7").await, ONCE);
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_replaces_the_builders_ranges_and_keeps_spending_and_those_set_by_hand() {
    let builder = |count| once_for(key::address()).quotas_for("10.0.0.0/8", hourly(count));
    let first = builder(2).deny("192.0.2.0/24").build().unwrap();
    first.limiter().deny("198.51.100.0/24").unwrap();
    assert_eq!(thrice(&first, "10.0.0.1").await, TWICE);

    let second = builder(3).rebuild(&first).unwrap();
    for (peer, expected) in [("10.0.0.1", ONCE), ("192.0.2.7", ONCE), ("198.51.100.7", DENIED)] {
        assert_eq!(thrice(&second, peer).await, expected, "{peer}");
    }
    second.limiter().clear_override("198.51.100.0/24");
    assert_eq!(thrice(&second, "198.51.100.7").await, ONCE);
}

#[tokio::test(start_paused = true)]
async fn a_limiter_without_a_layer_takes_ranges() {
    let limiter = RateLimiter::builder().quota(Quota::exact(1, HOUR)).deny("10.0.0.0/8").build().unwrap();
    limiter.set_quotas_for(key::range("10.1.0.0/16").unwrap(), []).unwrap();
    let clients = [[10, 0, 0, 1], [10, 1, 0, 1], [11, 0, 0, 1]].map(Ipv4Addr::from);
    assert_eq!(clients.map(|client| passes(&limiter, client, 5)), [0, 5, 1]);
}

#[test]
fn a_range_that_could_never_match_is_refused() {
    let range = key::range("10.0.0.0/8").unwrap();
    for (builder, cause) in [
        (once_for(key::address()).deny("10.0.0.0/33"), "deny (10.0.0.0/33) matches no caller"),
        (once_for(key::host()).deny(range), "holds no address"),
        (once_for(key::address().and(key::route())).deny((range, "/a".repeat(30))), "(10.0.0.0/8) matches no caller"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(key::range("10.0.0/8").unwrap_err().to_string().contains("10.0.0/8"));
}
