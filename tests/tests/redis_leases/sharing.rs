//! While Redis works.

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_weir::{ConcurrencyLimitLayer, Enforcement, Priority, Reason};
use tower_weir_redis::Redis;
use weir_tests::servers::{Migration, RedisCluster, RedisServer, eventually};
use weir_tests::{MILLISECOND, reason, sockets, text};

use crate::rig::*;

async fn holds_both_limits(redis: impl Fn() -> Redis) {
    let [a, b] = two(|| instance(redis()).limit(3));
    let (first, _second) = (stream(&a, "ann").await, stream(&b, "ann").await);
    let refused = request(&a, "ann").await;
    assert_eq!((refused.status().as_u16(), reason(&refused)), (429, Some(Reason::KeyConcurrencyExceeded)));
    let third = stream(&b, "bob").await;
    assert_eq!(reason(&request(&a, "cy").await), Some(Reason::OverConcurrency));

    assert_eq!(text(first).await, "ok");
    let _fourth = stream(&a, "ann").await;
    drop(third);
    stream_soon(&a, "cy").await;
    assert_eq!((a.stats().store_failures, b.stats().store_failures), (0, 0));
}

#[tokio::test]
async fn the_total_and_each_keys_limit_hold_across_instances_with_the_least_acl() {
    let (_, acl) = include_str!("../../../docs/redis.md").split_once("ACL SETUSER ").unwrap();
    let acl = acl.split_once("```").unwrap().0.split_whitespace().collect::<Vec<_>>().join(" ");
    let server = RedisServer::start_with(&[&format!("user {acl}")]).await;
    holds_both_limits(|| Redis::open(format!("redis://weir:password@{}", server.address())).unwrap()).await;
}

#[tokio::test]
async fn they_hold_on_a_cluster_and_while_their_slot_moves() {
    let cluster = RedisCluster::start().await;
    let [a, b] = two(|| instance(cluster.redis()));
    let only = stream(&a, "ann").await;
    let migration = Migration::begin(&cluster, SET).await;
    drop(only);
    let _first = stream(&a, "ann").await;
    migration.move_keys().await;
    let _second = stream(&b, "ann").await;
    assert_eq!(status(&a, "ann").await, 429);
    migration.finish().await;
    assert_eq!([status(&b, "ann").await, status(&b, "bob").await], [429, 200]);
    assert_eq!((a.stats().store_failures, b.stats().store_failures), (0, 0));
}

#[tokio::test]
async fn a_crowd_on_four_instances_gets_exactly_its_plans_limit_in_a_few_calls() {
    let server = RedisServer::start().await;
    let fleet = [(); 4].map(|()| instance(server.redis()).plan("pro", 8).plan_fn(|_| "pro").build().unwrap());
    let replies = join_all(fleet.iter().cycle().take(400).map(|layer| request(layer, "ann"))).await;
    let count = |status| replies.iter().filter(|reply| reply.status() == status).count();
    assert_eq!((count(200), count(429)), (8, 392));
    assert!(fleet.iter().all(|layer| layer.stats().store_calls <= 4));
    drop(replies);
    until_leases_are(0, &server).await;
    assert_eq!(server.run::<Vec<String>>(&["ZRANGE", SET, "0", "-1", "WITHSCORES"]).await, ["total", "0"]);
    assert!(server.run::<i64>(&["PTTL", SET]).await > 0);
}

#[tokio::test]
async fn long_streams_keep_their_slots_by_one_task_and_a_few_calls() {
    let server = RedisServer::start().await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let [a, b] = two(|| with_short_lease(server.redis()).limit_per_key(500));
    let _streams = join_all((0..500).map(|_| stream(&a, "ann"))).await;
    let (calls, began) = (a.stats().store_calls, std::time::Instant::now());
    sleep(SHORT_LEASE * 3 / 2).await;
    assert!(tasks() < 10, "{} tasks", tasks());
    assert_eq!(status(&b, "ann").await, 429);
    // A round each second, of two calls.
    assert!(a.stats().store_calls - calls <= 2 * (began.elapsed().as_secs() + 2));
}

#[tokio::test]
async fn a_stalled_body_loses_its_lease_when_its_hold_ends() {
    let server = RedisServer::start().await;
    let layer = instance(server.redis()).hold_through_body(200 * MILLISECOND).build().unwrap();
    let _stalled = stream(&layer, "ann").await;
    until_leases_are(0, &server).await;
}

#[tokio::test]
async fn sockets_count_across_instances_until_they_close() {
    let server = RedisServer::start().await;
    let [a, b] = two(|| instance(server.redis()).limit_per_key(1).hold_through_upgrade());
    let (a, b) = (sockets::serve(&[&a]).await, sockets::serve(&[&b]).await);
    let socket = sockets::open(a, "ann").await.unwrap();
    assert_eq!([sockets::open(a, "ann").await.err(), sockets::open(b, "ann").await.err()], [Some(429); 2]);
    drop(socket);
    eventually("the slot returns", || async { sockets::open(b, "ann").await.ok() }).await;
}

#[tokio::test]
async fn jobs_hold_leases_but_cannot_take_one_without_waiting() {
    let server = RedisServer::start().await;
    let [a, b] = two(|| instance(server.redis()).limit_per_key(1));
    let permit = a.acquire("ann", Priority::NORMAL).await.unwrap();
    assert_eq!(status(&b, "ann").await, 429);
    assert_eq!(b.try_acquire("bob").unwrap_err().reason(), Reason::Misconfigured);
    std::thread::spawn(|| drop(permit)).join().unwrap();
    stream_soon(&b, "ann").await;
}

#[tokio::test]
async fn shadow_holds_leases_only_for_what_it_would_admit() {
    let server = RedisServer::start().await;
    let [a, b] = two(|| instance(server.redis()).enforcement(Enforcement::Shadow));
    let _streams = [stream(&a, "ann").await, stream(&a, "ann").await, stream(&b, "ann").await];
    assert_eq!((b.stats().would_refuse, leases(&server).await), (1, 2));
}

#[tokio::test]
async fn leases_outlast_a_rebuild_even_one_that_drops_the_store() {
    let server = RedisServer::start().await;
    let [old, other] = two(|| with_short_lease(server.redis()).limit_per_key(1));
    let running = stream(&old, "ann").await;
    let new = with_short_lease(server.redis()).rebuild(&old).unwrap();
    assert!(new.stats().store_calls > 0);
    ConcurrencyLimitLayer::builder().limit(5).rebuild(&new).unwrap();
    drop((old, new));
    sleep(SHORT_LEASE * 3 / 2).await;
    assert_eq!(status(&other, "ann").await, 429);
    drop(running);
    stream_soon(&other, "ann").await;
}

#[tokio::test]
async fn format_1_is_read_and_a_newer_one_is_left_alone() {
    let server = RedisServer::start().await;
    let lease = format!("lease:{:032x}:key:\x01\x03ann", 7);
    let _: u8 = server.run(&["ZADD", SET, "9000000000000", &lease, "-1", "key:\x01\x03ann", "-1", "total"]).await;
    let layer = instance(server.redis()).limit_per_key(1).build().unwrap();
    assert_eq!(status(&layer, "ann").await, 429);

    let _: u8 = server.run(&["ZADD", SET, "0", "format"]).await;
    assert_eq!(reason(&request(&layer, "bob").await), Some(Reason::StoreDown));
    assert_eq!(server.run::<u8>(&["ZCARD", SET]).await, 4);
}

#[tokio::test]
async fn any_instance_counts_the_fleets_slots_but_not_expired_ones() {
    let server = RedisServer::start().await;
    let [here, there] = two(|| instance(server.redis()));
    assert_eq!(here.in_flight_in_fleet().await, Some(0));
    let _streams = [stream(&here, "ann").await, stream(&there, "ann").await, stream(&there, "bo").await];
    assert_eq!((here.stats().in_flight, here.in_flight_in_fleet().await), (1, Some(3)));

    let lease: Vec<String> = server.run(&["ZRANGE", crate::rig::SET, "-1", "-1"]).await;
    server.run::<()>(&["ZADD", crate::rig::SET, "1", &lease[0]]).await;
    assert_eq!(here.in_flight_in_fleet().await, Some(2));
    server.kill();
    assert_eq!(here.in_flight_in_fleet().await, None);
}
