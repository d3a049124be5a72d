//! Overrides that several instances share.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tower_weir::rate_limit::{Override, OverrideError, RateLimitBuilder, SharedOverrides};
use tower_weir::store::{OverrideEntry, Store};
use tower_weir::{Key, Quota, RateLimitLayer, RateLimiter, Reason, key};
use tower_weir_memcached::MemcachedLimits;
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::SECOND;
use weir_tests::budgets::passes;
use weir_tests::servers::{Memcached, PATIENCE, RedisCluster, RedisServer, eventually};

use crate::rig::{DAY, daily};

const STATE: &str = "weir:override:1:{api}:state";
const VALUES: &str = "weir:override:1:{api}:values";

fn instance(redis: Redis) -> (RateLimiter, SharedOverrides) {
    let limiter = daily(redis, 3).share_overrides().build().unwrap();
    (limiter.clone(), limiter.shared_overrides().unwrap())
}

async fn is_banned(limiter: &RateLimiter, key: impl Into<Key>) -> bool {
    limiter.try_acquire_async(key, 0).await.is_err_and(|refused| refused.reason() == Reason::Denied)
}

async fn until_banned(limiter: &RateLimiter, key: &str, banned: bool) {
    eventually("the override to spread", || async { (is_banned(limiter, key).await == banned).then_some(()) }).await;
}

/// Goes past the limiter, which would read each change back.
async fn write(redis: Redis, keys: std::ops::Range<u32>, value: Option<&[u8]>, most: usize) -> bool {
    let store = RedisLimits::new(redis.with_timeout(PATIENCE)).overrides().unwrap();
    let writes = keys.map(|key| {
        let mut entry = OverrideEntry::default();
        (entry.key, entry.value) = (format!("\x01\x05{key:05}").into(), value.map(Vec::from));
        store.write("api", entry, most)
    });
    futures_util::future::try_join_all(writes).await.unwrap().into_iter().all(|is_written| is_written)
}

/// A ban in format 1.
const BAN: &[u8] = b"\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[tokio::test]
async fn shared_override_is_listed_with_the_time_that_it_has_left() {
    let server = RedisServer::start().await;
    let (limiter, fleet) = instance(server.redis());
    fleet.set("eve", Override::deny().lasting(DAY)).await.unwrap();
    let listed = limiter.overrides(9).remove(0);
    assert_eq!((listed.key(), listed.source()), ("eve".into(), tower_weir::rate_limit::OverrideSource::Shared));
    assert!(listed.value().expires_in().is_some_and(|left| DAY / 2 < left && left <= DAY + SECOND), "{listed:?}");
}

async fn spreads(redis: impl Fn() -> Redis) {
    let [(first, fleet), (second, other), (third, _)] = [(); 3].map(|()| instance(redis()));
    assert_eq!((passes(&second, "acme", 5).await, is_banned(&third, "eve").await), (3, false));
    fleet.set("acme", Override::with_quotas([Quota::exact(7, DAY)])).await.unwrap();
    fleet.set("staff", Override::allow()).await.unwrap();
    fleet.set("eve", Override::deny()).await.unwrap();
    assert!(is_banned(&first, "eve").await);

    let set = Instant::now();
    until_banned(&second, "eve", true).await;
    until_banned(&third, "eve", true).await;
    assert!(set.elapsed() < 2 * SECOND, "{:?}", set.elapsed());
    assert_eq!((passes(&second, "acme", 2).await, passes(&third, "acme", 5).await), (2, 2));
    assert_eq!(passes(&third, "staff", 9).await, 9);

    other.clear("eve").await.unwrap();
    until_banned(&first, "eve", false).await;
}

#[tokio::test]
async fn overrides_reach_every_instance() {
    let server = RedisServer::start().await;
    spreads(|| server.redis()).await;
}

#[tokio::test]
async fn overrides_work_on_a_cluster() {
    let cluster = RedisCluster::start().await;
    spreads(|| cluster.redis()).await;
}

#[tokio::test]
async fn overrides_work_under_the_manuals_acl() {
    let (_, rest) = include_str!("../../../docs/redis.md").split_once("ACL SETUSER ").unwrap();
    let rules: Vec<_> = rest.split_once("```").unwrap().0.split_whitespace().collect();
    let server = RedisServer::start_with(&[&format!("user {}", rules.join(" "))]).await;
    spreads(|| Redis::open(server.url().replace("://", "://weir:password@")).unwrap()).await;
}

#[tokio::test]
async fn overrides_outlast_restarts_and_hold_from_the_first_request() {
    let server = RedisServer::start_durable().await;
    let (old, fleet) = instance(server.redis());
    fleet.set("eve", Override::deny()).await.unwrap();
    fleet.set(key::range("10.0.0.0/8").unwrap(), Override::deny()).await.unwrap();
    fleet.set("brief", Override::deny().lasting(2 * SECOND)).await.unwrap();

    server.kill();
    assert!(matches!(fleet.set("bob", Override::deny()).await, Err(OverrideError::Store(_))));
    until_banned(&old, "brief", false).await;
    assert!(is_banned(&old, "eve").await);

    server.restart().await;
    assert!(is_banned(&instance(server.redis()).0, "10.1.2.3".parse::<IpAddr>().unwrap()).await);
    let (new, fleet) = instance(server.redis());
    assert!(is_banned(&new, "eve").await && !is_banned(&new, "brief").await);
    fleet.set("bob", Override::deny()).await.unwrap();
    until_banned(&old, "bob", true).await;
}

#[tokio::test]
async fn instances_agree_with_a_server_that_comes_back_empty() {
    let server = RedisServer::start().await;
    let (old, fleet) = instance(server.redis());
    fleet.set("eve", Override::deny()).await.unwrap();
    server.kill();
    server.restart().await;
    instance(server.redis()).1.set("bob", Override::deny()).await.unwrap();
    until_banned(&old, "bob", true).await;
    assert!(!is_banned(&old, "eve").await);
}

#[tokio::test]
async fn list_gives_keys_that_can_be_cleared_and_the_time_left() {
    let server = RedisServer::start().await;
    let (limiter, fleet) = instance(server.redis());
    let own = Override::with_quotas([Quota::token_bucket(5, DAY), Quota::warming_up(5, DAY, SECOND)]);
    let address = "2001:db8::1".parse::<IpAddr>().unwrap();
    let keys: [Key; 5] =
        ["a\0{b}".into(), "x".repeat(99).into(), ("ann", address).into(), address.into(), key::bearer().key("t")];
    for key in keys {
        fleet.set(key, own.clone()).await.unwrap();
    }
    fleet.set(key::range("2001:db9::/32").unwrap(), Override::deny().lasting(DAY)).await.unwrap();
    fleet.set("gone", Override::deny().lasting(Duration::from_nanos(1))).await.unwrap();
    sleep(Duration::from_millis(5)).await;

    let listed = instance(server.redis()).1.list().await.unwrap();
    assert_eq!(listed.len(), 6);
    assert!(keys.iter().all(|key| listed.contains(&(limiter.key(key), own.clone()))), "{listed:?}");
    let (_, ban) = listed.iter().find(|(_, its)| its.quotas().is_none()).unwrap();
    assert!((DAY - PATIENCE..=DAY).contains(&ban.expires_in().unwrap()));
    for (key, _) in listed {
        fleet.clear(key).await.unwrap();
    }
    assert_eq!(fleet.list().await.unwrap(), []);
    assert_eq!(server.run::<u64>(&["HLEN", VALUES]).await, 0);
}

#[tokio::test]
async fn store_is_bounded_and_an_instance_that_fell_behind_reads_it_afresh() {
    let server = RedisServer::start().await;
    assert!(write(server.redis(), 0..10_600, Some(BAN), 10_600).await);
    assert!(!write(server.redis(), 20_000..20_001, Some(BAN), 10_600).await);
    assert!(write(server.redis(), 0..1, Some(BAN), 10_600).await);
    let store = RedisLimits::new(server.redis()).overrides().unwrap();
    let behind = store.read("api", "").await.unwrap();
    assert!(behind.has_more && !store.read("api", &behind.cursor).await.unwrap().starts_over);
    let (limiter, fleet) = instance(server.redis());
    fleet.refresh().await.unwrap();
    assert!(is_banned(&limiter, "10599").await);

    assert!(write(server.redis(), 0..10_050, None, 10_600).await);
    assert_eq!(server.run::<u64>(&["ZCARD", "weir:override:1:{api}:log"]).await, 10_550);
    assert!(store.read("api", &behind.cursor).await.unwrap().starts_over);
    fleet.refresh().await.unwrap();
    assert!(!is_banned(&limiter, "00000").await && is_banned(&limiter, "10599").await);
    assert_eq!(fleet.list().await.unwrap().len(), 550);
}

#[tokio::test]
async fn damaged_or_newer_data_is_left_alone() {
    let server = RedisServer::start().await;
    let (limiter, fleet) = instance(server.redis());
    write(server.redis(), 0..1, Some(BAN), 99).await;
    write(server.redis(), 1..2, Some(&[&[2], &BAN[1..]].concat()), 99).await;
    write(server.redis(), 2..3, Some(b"short"), 99).await;
    let store = RedisLimits::new(server.redis()).overrides().unwrap();
    for key in [&b""[..], b"\x04\x02\x01\x3f", b"\x05\x01a", b"\x01\x40a", b"\x08\x01\xff"] {
        let mut entry = OverrideEntry::default();
        (entry.key, entry.value) = (key.into(), Some(BAN.into()));
        assert!(store.write("api", entry, 99).await.unwrap());
    }
    fleet.refresh().await.unwrap();
    assert_eq!(fleet.list().await.unwrap(), [(Key::from("00000"), Override::deny())]);

    server.run::<()>(&["HSET", STATE, "format", "2"]).await;
    assert!(fleet.clear("00000").await.unwrap_err().to_string().contains("upgrade"));
    assert!(is_banned(&limiter, "00000").await && !is_banned(&limiter, "00001").await);
    assert_eq!(server.run::<u64>(&["HLEN", VALUES]).await, 8);
}

fn layer(server: &RedisServer) -> RateLimitBuilder {
    let builder = RateLimitLayer::builder().name("api").key(key::header("x-user")).quota(Quota::exact(3, DAY));
    builder.store(RedisLimits::new(server.redis())).store_timeout(PATIENCE)
}

#[tokio::test]
async fn shared_override_stands_between_the_builders_and_one_set_by_hand() {
    let server = RedisServer::start().await;
    let first = layer(&server).deny("eve").share_overrides().build().unwrap();
    let (limiter, fleet) = (first.limiter(), first.limiter().shared_overrides().unwrap());
    fleet.set("eve", Override::allow()).await.unwrap();
    assert!(!is_banned(limiter, "eve").await);
    fleet.clear("eve").await.unwrap();
    assert!(is_banned(limiter, "eve").await);

    fleet.set("bob", Override::allow()).await.unwrap();
    limiter.deny("bob").unwrap();
    assert!(is_banned(limiter, "bob").await && !is_banned(&instance(server.redis()).0, "bob").await);
    limiter.clear_override("bob");
    assert_eq!(passes(limiter, "bob", 9).await, 9);

    fleet.set("bob", Override::deny()).await.unwrap();
    let second = layer(&server).share_overrides().rebuild(&first).unwrap();
    assert!(is_banned(second.limiter(), "bob").await);
    fleet.set("cy", Override::deny()).await.unwrap();
    until_banned(second.limiter(), "cy", true).await;
    let third = layer(&server).rebuild(&second).unwrap();
    assert!(!is_banned(third.limiter(), "bob").await && third.limiter().shared_overrides().is_none());
}

#[tokio::test]
async fn what_cannot_be_shared_is_refused_with_the_reason() {
    let (server, memcached) = (RedisServer::start().await, Memcached::start().await);
    let builder = || RateLimiter::builder().quota(Quota::fixed_window(3, DAY)).share_overrides();
    assert!(builder().build().unwrap_err().to_string().contains("needs a store"));
    let error = builder().store(MemcachedLimits::new([memcached.address()]).unwrap()).build().unwrap_err();
    assert!(error.setting() == "share_overrides" && error.to_string().contains("Memcached can evict"), "{error}");

    let (_, fleet) = instance(server.redis());
    let wrong = [
        (Key::from("ann"), Override::with_quotas([Quota::exact(1, Duration::ZERO)])),
        (Key::from("ann"), Override::with_quotas([Quota::exact(1, DAY); 9])),
        (Key::from("ann"), Override::deny().lasting(Duration::ZERO)),
        (key::range("10.0.0.0/8").unwrap(), Override::with_quotas([Quota::exact(1, DAY)])),
    ];
    for (key, its) in wrong {
        assert!(matches!(fleet.set(key, its).await, Err(OverrideError::Invalid(_))), "{key}");
    }
    assert_eq!(fleet.list().await.unwrap(), []);
}
