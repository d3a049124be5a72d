//! When an instance, a client, the network or Redis fails.

use std::process::Stdio;
use std::time::Instant;
use std::{env, thread};

use futures_util::future::join_all;
use futures_util::{FutureExt, poll};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::sleep;
use tower_weir::concurrency_limit::WhenStoreDown;
use tower_weir::{ConcurrencyLimitLayer, Reason, key};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::loopback::until;
use weir_tests::servers::{Proxy, RedisSentinel, RedisServer};
use weir_tests::{MILLISECOND, SECOND, reason};

use crate::rig::*;

/// The killed instance is this test binary, run again.
#[tokio::test]
async fn a_killed_instances_slots_return_within_ten_seconds_by_default() {
    const URL: &str = "WEIR_TEST_LEASES_URL";
    if let Ok(url) = env::var(URL) {
        let layer = ConcurrencyLimitLayer::builder().name("streams").key(key::header("x-user")).limit_per_key(2500);
        let layer = layer.hold_through_body(HOUR).store(RedisLimits::new(Redis::open(url).unwrap()));
        let layer = layer.store_timeout(8 * SECOND).build().unwrap();
        // More than one call clears.
        let _streams = join_all((0..2500).map(|_| stream(&layer, "ann"))).await;
        println!("\nstreaming");
        _ = tokio::io::stdin().read_u8().await;
        return;
    }
    let server = RedisServer::start().await;
    let survivor = instance(server.redis()).limit_per_key(1).build().unwrap();
    let _keeps_the_set_alive = stream(&survivor, "bob").await;
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(URL, server.url());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    while lines.next_line().await.unwrap().unwrap() != "streaming" {}
    let _stays_open = child.stdin.take();
    child.kill().await.unwrap();

    let killed = Instant::now();
    assert_eq!(status(&survivor, "ann").await, 429);
    sleep((10 * SECOND).saturating_sub(killed.elapsed())).await;
    let _stream = stream(&survivor, "ann").await;
    assert_eq!(leases(&server).await, 2);
}

#[tokio::test]
async fn a_claim_whose_reply_is_cut_is_granted_once() {
    let server = RedisServer::start().await;
    let proxy = Proxy::start(server.port()).await;
    let layer = instance(Redis::open(proxy.url()).unwrap()).build().unwrap();
    let first = stream(&layer, "ann").await;
    proxy.cut_next_reply();
    let last = stream(&layer, "ann").await;
    assert_eq!((proxy.replies_cut(), leases(&server).await), (1, 2));

    proxy.cut_next_reply();
    drop(last);
    let _again = stream(&layer, "ann").await;
    assert_eq!(server.run::<i64>(&["ZSCORE", SET, "total"]).await, -2);
    drop(first);
    until_leases_are(1, &server).await;
}

#[tokio::test]
async fn a_claim_that_is_never_answered_leaks_nothing() {
    let server = RedisServer::start().await;
    let proxy = Proxy::start(server.port()).await;
    let layer = instance(Redis::open(proxy.url()).unwrap()).store_timeout(SECOND).build().unwrap();
    let _first = stream_soon(&layer, "bob").await;
    let added = server.calls("zadd").await;
    proxy.silence_open_connections();
    assert_eq!(reason(&request(&layer, "ann").await), Some(Reason::StoreDown));
    until_leases_are(1, &server).await;
    assert!(server.calls("zadd").await > added, "the claim did run");
}

#[tokio::test]
async fn a_client_that_hangs_up_while_its_claim_is_in_flight_leaks_nothing() {
    let server = RedisServer::start().await;
    let layer = instance(server.redis()).limit_per_key(1).build().unwrap();
    let _other = stream(&layer, "bob").await;
    server.freeze();
    let mut waiting = request(&layer, "ann").boxed_local();
    assert!(poll!(&mut waiting).is_pending());
    until(|| layer.stats().store_calls == 2).await;
    drop(waiting);
    assert!(request(&layer, "ann").now_or_never().is_none(), "and one hangs up before its claim is sent");
    server.thaw();
    let _next = stream(&layer, "ann").await;
    assert_eq!((leases(&server).await, layer.stats().in_flight), (2, 2));
}

#[tokio::test]
async fn running_requests_get_their_slots_back_after_redis_restarts_empty() {
    let server = RedisServer::start().await;
    let [a, b] = two(|| with_short_lease(server.redis()).when_store_down(WhenStoreDown::LimitLocally));
    let before = stream(&a, "ann").await;
    server.kill();
    let during = stream(&a, "ann").await;
    server.restart().await;
    until_leases_are(2, &server).await;
    assert_eq!(status(&b, "ann").await, 429);
    drop((before, during));
    until_leases_are(0, &server).await;
}

#[tokio::test]
async fn slots_follow_a_sentinel_failover() {
    let watched = RedisSentinel::start().await;
    let [a, b] = two(|| with_short_lease(watched.redis()));
    let _streams = [stream_soon(&a, "ann").await, stream_soon(&a, "ann").await];
    watched.replicated().await;
    watched.fail_over().await;
    sleep(SHORT_LEASE * 3 / 2).await;
    let _other = stream_soon(&b, "bob").await;
    until_leases_are(3, &watched.replica).await;
    assert_eq!(status(&b, "ann").await, 429);
}

#[tokio::test]
async fn an_outage_follows_when_store_down() {
    let server = RedisServer::start().await;
    server.kill();
    for (choice, expected) in [
        (WhenStoreDown::LimitLocally, [200, 200, 429]),
        (WhenStoreDown::Allow, [200; 3]),
        (WhenStoreDown::Refuse, [503; 3]),
    ] {
        let layer = instance(server.redis()).when_store_down(choice).build().unwrap();
        let replies = join_all((0..3).map(|_| request(&layer, "ann"))).await;
        assert_eq!(replies.iter().map(|reply| reply.status().as_u16()).collect::<Vec<_>>(), expected);
        let stats = layer.stats();
        assert!(stats.decided_without_store == 3 && stats.store_is_failing && stats.store_failures > 0, "{stats:?}");
    }
}

#[tokio::test]
async fn requests_stop_waiting_for_a_frozen_redis_and_use_it_again_once_it_thaws() {
    let server = RedisServer::start().await;
    let layer = instance(server.redis()).store_timeout(200 * MILLISECOND).build().unwrap();
    let _running = stream_soon(&layer, "bob").await;
    server.freeze();
    let failures = layer.stats().store_failures;
    assert_eq!(status(&layer, "ann").await, 503);
    until(|| layer.stats().store_failures >= failures + 3).await;
    // One request in each second still asks.
    assert!((0..2).any(|_| request(&layer, "ann").now_or_never().is_some_and(|reply| reply.status() == 503)));
    server.thaw();
    until(|| !layer.stats().store_is_failing).await;
    stream_soon(&layer, "ann").await;
}
