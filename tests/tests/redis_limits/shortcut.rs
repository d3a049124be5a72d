//! The script's shortcut and its merged bookings keep what the general way promises.

use futures_util::future::join_all;
use tower::Layer;
use tower_weir::{Quota, RateLimitLayer};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::budgets::{fits, left, passes};
use weir_tests::servers::{PATIENCE, Proxy, RedisServer};
use weir_tests::{Backend, SECOND, get, send};

use crate::rig::{DAY, strict};

const KEY: &str = "weir:limit:1:{api:default:%01%01k}";
const QUOTAS: [Quota; 2] = [Quota::token_bucket(10, DAY), Quota::fixed_window(10, DAY)];

#[tokio::test]
async fn a_lost_reply_is_charged_once_even_if_it_took_the_last_of_the_quota() {
    for quota in QUOTAS {
        let server = RedisServer::start().await;
        let proxy = Proxy::start(server.port()).await;
        let limiter = strict(RedisLimits::new(Redis::open(proxy.url()).unwrap()), &[quota]).build().unwrap();
        assert!(fits(&limiter, "k", 2).await);
        for remaining in [4, 0] {
            proxy.cut_next_reply();
            assert_eq!(passes(&limiter, "k", 4).await, 4);
            assert_eq!(left(&limiter, "k").await, [remaining]);
        }
        assert_eq!((proxy.replies_cut(), limiter.stats().store_failures), (2, 0));
    }
}

#[tokio::test]
async fn a_full_server_charges_nothing_and_still_refuses() {
    for quota in QUOTAS {
        let server = RedisServer::start().await;
        let limiter = strict(RedisLimits::new(server.redis()), &[quota]).build().unwrap();
        assert!(fits(&limiter, "k", 8).await);
        server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
        assert_eq!(limiter.try_acquire_async("k", 1).await.unwrap_err().reason(), tower_weir::Reason::StoreDown);
        assert!(!fits(&limiter, "k", 3).await);
        assert_eq!(left(&limiter, "k").await, [2]);
    }
}

#[tokio::test]
async fn a_key_outlives_its_usage_however_small_the_charges() {
    let server = RedisServer::start().await;
    // A token takes 0.2 s to return.
    let limiter = strict(RedisLimits::new(server.redis()), &[Quota::token_bucket(432_000, DAY)]).build().unwrap();
    assert!(fits(&limiter, "k", 3000).await);
    let expires = async || server.run::<u64>(&["PEXPIRETIME", KEY]).await;
    let first = expires().await;
    for charges in 1..=30 {
        assert!(fits(&limiter, "k", 1).await);
        let later = expires().await + 1000 - first;
        assert!(later + 900 >= 1000 + charges * 200, "{later} ms after {charges}");
    }
    assert!(server.run::<u64>(&["TTL", KEY]).await <= (SECOND * 608).as_secs());
}

#[tokio::test]
async fn requests_that_are_charged_together_each_hear_what_they_left() {
    let server = RedisServer::start().await;
    for (name, quota) in ["a", "b", "c"].into_iter().zip([QUOTAS[0], QUOTAS[1], Quota::sliding_window(10, DAY, 24)]) {
        let builder = RateLimitLayer::builder().name(name).quota(quota).store(RedisLimits::new(server.redis()));
        let service = builder.store_timeout(PATIENCE).headers_on_admitted().build().unwrap().layer(Backend::default());
        let replies = join_all((0..6).map(|_| send(&service, get(&[])))).await;
        for (reply, remaining) in replies.into_iter().zip((0..10).rev()) {
            let reply = reply.unwrap();
            let told = reply.headers()["ratelimit"].to_str().unwrap();
            assert!(told.contains(&format!(";r={remaining};")), "{told}");
        }
    }
}
