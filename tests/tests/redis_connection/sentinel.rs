//! Finding the primary, before and after a failover.

use tower_weir_redis::{ErrorKind, Redis};
use weir_tests::servers::{PATIENCE, RedisSentinel, RedisServer};

use crate::{count, count_once_it_answers};

fn through(sentinels: &[&RedisServer], primary: &str) -> Redis {
    Redis::sentinel(sentinels.iter().map(|sentinel| sentinel.url()), primary).build().unwrap().with_timeout(PATIENCE)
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
async fn call_to_a_demoted_primary_goes_on_to_its_successor() {
    let watched = RedisSentinel::start().await;
    let redis = watched.redis();
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
    watched.replicated().await;
    watched.promote_replica().await;
    // The sentinel would do this some seconds later, and close our socket as well.
    watched.primary.run::<()>(&["REPLICAOF", "127.0.0.1", &watched.replica.port().to_string()]).await;
    assert_eq!(count(&redis, "a").await.unwrap(), 2);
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
