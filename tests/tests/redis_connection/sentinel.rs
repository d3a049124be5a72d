//! Finding the primary, before and after a failover.

use tower_weir_redis::{ErrorKind, Redis};
use weir_tests::SECOND;
use weir_tests::budgets::{fits, left};
use weir_tests::servers::{PATIENCE, RedisSentinel, RedisServer, eventually};

use crate::{count, count_once_it_answers, hourly};

fn through(sentinels: &[&RedisServer], primary: &str) -> Redis {
    Redis::sentinel(sentinels.iter().map(|sentinel| sentinel.url()), primary).build().unwrap().with_timeout(PATIENCE)
}

/// Counts until a call reaches the new primary, and checks that the old one had not turned it away.
async fn follows_while_the_old_primary_still_writes(redis: &Redis, watched: &RedisSentinel) {
    eventually("a call reaches the new primary", || async {
        count(redis, "after").await.ok()?;
        watched.replica.run::<bool>(&["EXISTS", "after"]).await.then_some(())
    })
    .await;
    assert_eq!(watched.primary.info("role").await.unwrap(), "master");
}

#[tokio::test]
async fn calls_move_to_the_replica_when_the_primary_dies() {
    let watched = RedisSentinel::start().await;
    let redis = watched.redis();
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
    watched.replicated().await;
    watched.crash_primary().await;
    assert_eq!(count_once_it_answers(&redis, "a").await, 2);
    assert_eq!(watched.replica.run::<u64>(&["GET", "a"]).await, 2);
}

#[tokio::test]
async fn planned_failover_loses_at_most_two_seconds_of_charges() {
    let watched = RedisSentinel::start().await;
    let limiter = hourly(watched.redis(), 1000);
    assert!(fits(&limiter, "k", 1).await);
    watched.ready().await;
    let charge = async {
        for _ in 0..100 {
            assert!(fits(&limiter, "k", 1).await);
            tokio::time::sleep(SECOND / 20).await;
        }
    };
    tokio::join!(charge, watched.promote_replica());
    let counted = 1000 - left(&hourly(watched.replica.redis(), 1000), "k").await[0];
    assert!((101 - 40..=101).contains(&counted), "{counted} of 101");
}

#[tokio::test]
async fn failover_is_followed_after_the_sentinel_has_restarted() {
    let watched = RedisSentinel::start().await;
    let redis = watched.redis();
    count(&redis, "a").await.unwrap();
    watched.sentinel.kill();
    assert_eq!(count(&redis, "a").await.unwrap(), 2, "calls need no sentinel");
    watched.sentinel.restart().await;
    watched.promote_replica().await;
    follows_while_the_old_primary_still_writes(&redis, &watched).await;
}

#[tokio::test]
async fn failover_is_followed_by_a_user_who_may_only_ask_for_the_address() {
    let watched = RedisSentinel::start().await;
    watched.sentinel.run::<()>(&["ACL", "SETUSER", "shop", "on", ">sesame", "+sentinel|get-master-addr-by-name"]).await;
    let url = format!("redis://shop:sesame@{}", watched.sentinel.address());
    let redis = Redis::sentinel([url], "redis://weir").build().unwrap().with_timeout(PATIENCE);
    count(&redis, "a").await.unwrap();
    watched.promote_replica().await;
    follows_while_the_old_primary_still_writes(&redis, &watched).await;
}

#[tokio::test]
async fn sentinel_that_missed_a_failover_is_outvoted() {
    let (watched, left_behind) = tokio::join!(RedisSentinel::start(), RedisServer::start());
    let stale = RedisSentinel::start_sentinel(&left_behind).await;
    watched.promote_replica().await;
    for key in ["a", "b", "c", "d", "e", "f"] {
        let redis = through(&[&stale, &watched.sentinel], "redis://weir");
        eventually("a call reaches the new primary", || async {
            count(&redis, key).await.unwrap();
            watched.replica.run::<bool>(&["EXISTS", key]).await.then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn dead_and_frozen_sentinels_are_passed_over() {
    let (watched, dead, frozen) = tokio::join!(RedisSentinel::start(), RedisServer::start(), RedisServer::start());
    dead.kill();
    frozen.freeze();
    let redis = through(&[&dead, &frozen, &watched.sentinel], "redis://weir");
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
}

#[tokio::test]
async fn primary_has_its_own_password_and_database() {
    let watched = RedisSentinel::start().await;
    watched.primary.run::<()>(&["ACL", "SETUSER", "shop", "on", ">sesame", "~*", "+@all"]).await;
    count(&through(&[&watched.sentinel], "redis://shop:sesame@weir/3"), "a").await.unwrap();
    assert!(watched.primary.info("db3").await.is_some());
    let error = through(&[&watched.sentinel], "redis://shop:wrong@weir").ping().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
}

#[tokio::test]
async fn unknown_service_is_named_in_the_error() {
    let watched = RedisSentinel::start().await;
    let error = through(&[&watched.sentinel], "redis://MyShop").ping().await.unwrap_err();
    assert!(error.to_string().contains("no service named \"MyShop\""), "{error}");
}
