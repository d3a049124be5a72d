//! What is stored.

use tower_weir::{Quota, Reason};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::budgets::{fits, left};
use weir_tests::servers::{Port, RedisServer, eventually};
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{DAY, TestClock, daily, strict};

const ANN: &str = "weir:limit:1:{api:default:%01%03ann}";

#[tokio::test]
async fn keys_are_versioned_and_bounded_and_all_expire() {
    let server = RedisServer::start().await;
    let limiter = daily(server.redis(), 5).build().unwrap();
    assert!(fits(&limiter, "ann", 1).await && fits(&limiter, &"}".repeat(100_000), 1).await);

    let life: u128 = server.run::<u64>(&["PTTL", ANN]).await.into();
    assert!((DAY / 2..=DAY + SECOND).contains(&(MILLISECOND * life as u32)), "{life}");
    for key in server.run::<Vec<String>>(&["KEYS", "*"]).await {
        assert!(key.starts_with("weir:limit:1:{api:default:") && key.len() < 300, "{key}");
        assert_eq!(key.matches('}').count(), 1, "{key}");
        assert_ne!(server.run::<i64>(&["PTTL", &key]).await, -1, "{key}");
    }
}

#[tokio::test]
async fn a_key_goes_soon_after_its_usage_and_a_look_makes_none() {
    let server = RedisServer::start().await;
    let limiter = strict(RedisLimits::new(server.redis()), &[Quota::exact(2, MILLISECOND * 300)]).build().unwrap();
    assert_eq!(left(&limiter, "ann").await, [2]);
    assert_eq!(server.run::<u64>(&["DBSIZE"]).await, 0);
    assert!(fits(&limiter, "ann", 1).await);
    eventually("the key expires", || async { (!server.run::<bool>(&["EXISTS", ANN]).await).then_some(()) }).await;
}

#[tokio::test]
async fn a_busy_key_keeps_only_the_entries_that_count() {
    let (server, clock) = (RedisServer::start().await, TestClock::default());
    let limiter = strict(clock.store(server.redis()), &[Quota::exact(100, SECOND * 20)]).build().unwrap();
    for second in 0..100 {
        clock.set(SECOND * second);
        assert!(fits(&limiter, "ann", 1).await);
    }
    assert_eq!(server.run::<u64>(&["HLEN", ANN]).await, 2 + 20);
    limiter.set_quotas([Quota::fixed_window(100, SECOND * 20)]).unwrap();
    assert_eq!(left(&limiter, "ann").await, [80]);
    assert_eq!(server.run::<u64>(&["HLEN", ANN]).await, 2 + 20, "a look converts nothing");
    assert!(fits(&limiter, "ann", 1).await);
    assert_eq!(left(&limiter, "ann").await, [79]);
    assert_eq!(server.run::<u64>(&["HLEN", ANN]).await, 2);
}

#[tokio::test]
async fn a_key_of_another_type_fails_alone_and_is_left_as_it_is() {
    let server = RedisServer::start().await;
    server.run::<()>(&["SET", ANN, "not ours"]).await;
    let limiter = daily(server.redis(), 5).build().unwrap();
    let others = futures_util::future::join_all((0..40).map(|key| limiter.try_acquire_async(key, 1)));
    let (ann, others) = tokio::join!(limiter.try_acquire_async("ann", 1), others);
    assert_eq!(ann.unwrap_err().reason(), Reason::StoreDown);
    assert!(others.iter().all(Result::is_ok));
    assert_eq!(server.run::<String>(&["GET", ANN]).await, "not ours");
}

#[test]
fn a_count_that_lua_cannot_hold_is_refused_at_build() {
    let port = Port::reserve();
    let never_called = Redis::open(format!("redis://127.0.0.1:{}", port.number())).unwrap();
    assert!(daily(never_called.clone(), 1 << 50).build().is_ok());
    let error = daily(never_called, u64::MAX).build().unwrap_err().to_string();
    assert!(error.contains("give at most 1125899906842624"), "{error}");
}

#[tokio::test]
async fn a_quota_that_was_dropped_keeps_its_key_only_while_it_counts() {
    let (server, clock) = (RedisServer::start().await, TestClock::default());
    let short = Quota::fixed_window(100, SECOND);
    let limiter = strict(clock.store(server.redis()), &[short, Quota::exact(5, DAY)]).build().unwrap();
    assert!(fits(&limiter, "ann", 1).await);
    limiter.set_quotas([short]).unwrap();
    for (now, fields, outlives_the_morning) in [(SECOND, 3, true), (DAY, 2, false)] {
        clock.set(now);
        assert!(fits(&limiter, "ann", 1).await);
        assert_eq!(server.run::<u64>(&["HLEN", ANN]).await, fields);
        assert_eq!(MILLISECOND * server.run::<u32>(&["PTTL", ANN]).await > DAY / 2, outlives_the_morning);
    }
}
