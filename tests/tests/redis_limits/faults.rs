//! Servers that die, hang, fail over and fill up, and clocks that are wrong.

use std::time::{Duration, Instant, SystemTime};

use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Quota, RateLimiter, Reason};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::budgets::{fits, left, passes};
use weir_tests::servers::{PATIENCE, Proxy, RedisCluster, RedisSentinel, RedisServer, eventually};
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{DAY, TestClock, daily, strict};

async fn is_down(limiter: &RateLimiter, key: &str) -> bool {
    limiter.try_acquire_async(key, 1).await.is_err_and(|refusal| refusal.reason() == Reason::StoreDown)
}

async fn left_once_it_answers(limiter: &RateLimiter, key: &str) -> u64 {
    eventually("the store answers", || async { limiter.status_async(key).await.ok() }).await[0].remaining
}

#[tokio::test]
async fn the_next_decision_after_a_restart_works_and_keeps_what_was_saved() {
    let server = RedisServer::start_durable().await;
    let limiter = daily(server.redis(), 5).build().unwrap();
    assert!(fits(&limiter, "k", 3).await);
    server.restart().await;
    assert_eq!(passes(&limiter, "k", 5).await, 2);
    assert_eq!(limiter.stats().store_failures, 0);
}

#[tokio::test]
async fn each_policy_applies_while_redis_is_dead_and_ends_when_it_is_back() {
    let server = RedisServer::start().await;
    server.kill();
    let [local, allow, refuse] = [WhenStoreDown::LimitLocally, WhenStoreDown::Allow, WhenStoreDown::Refuse]
        .map(|policy| daily(server.redis(), 5).when_store_down(policy).build().unwrap());
    assert_eq!([passes(&local, "k", 9).await, passes(&allow, "k", 9).await], [5, 9]);
    assert!(is_down(&refuse, "k").await);
    assert_eq!(local.stats().decided_without_store, 9);

    server.restart().await;
    for (limiter, passed) in [(&local, 2), (&allow, 2), (&refuse, 1)] {
        left_once_it_answers(limiter, "k").await;
        assert_eq!(passes(limiter, "k", 2).await, passed);
        assert!(!limiter.stats().store_is_failing);
    }
}

#[tokio::test]
async fn the_next_decision_after_a_script_flush_works() {
    let server = RedisServer::start().await;
    let limiter = daily(server.redis(), 5).build().unwrap();
    assert!(fits(&limiter, "k", 3).await);
    server.run::<()>(&["SCRIPT", "FLUSH"]).await;
    assert_eq!(passes(&limiter, "k", 5).await, 2);
}

#[tokio::test]
async fn a_stopped_server_costs_a_timeout_and_charges_nothing_when_it_wakes() {
    let server = RedisServer::start().await;
    let store = RedisLimits::new(server.redis());
    let build = |timeout| strict(store.clone(), &[Quota::exact(9, DAY)]).store_timeout(timeout).build().unwrap();
    let (patient, hasty) = (build(PATIENCE), build(MILLISECOND * 200));
    assert!(fits(&patient, "k", 1).await);
    let scripts_run = server.calls("evalsha").await;

    server.freeze();
    // The signal takes a moment to act, and a look spends nothing.
    eventually("the server stops", || async { hasty.status_async("other").await.err() }).await;
    let start = Instant::now();
    for _ in 0..200 {
        assert!(is_down(&hasty, "k").await);
    }
    assert!(start.elapsed() < MILLISECOND * 200 * 100, "most requests must not wait for the timeout");
    // Whatever was sent last is then past its deadline.
    tokio::time::sleep(MILLISECOND * 250).await;
    server.thaw();

    eventually("the calls that waited run", || async { (server.calls("evalsha").await > scripts_run).then_some(()) })
        .await;
    assert_eq!(left(&patient, "k").await, [8]);
    assert_eq!(left_once_it_answers(&hasty, "k").await, 8);
}

#[tokio::test]
async fn a_reply_that_is_cut_off_after_the_write_is_fetched_again_and_charged_once() {
    let server = RedisServer::start().await;
    let proxy = Proxy::start(server.port()).await;
    let limiter = daily(Redis::open(proxy.url()).unwrap(), 10).build().unwrap();
    let reservation = limiter.reserve_async("k", 5).await.unwrap();

    proxy.cut_next_reply();
    assert_eq!(passes(&limiter, "k", 7).await, 5);
    proxy.cut_next_reply();
    reservation.settle(3);
    assert_eq!(left(&limiter, "k").await, [2]);
    assert_eq!((proxy.replies_cut(), limiter.stats().store_failures), (2, 0));
}

#[tokio::test]
async fn limits_go_on_with_their_usage_after_a_sentinel_failover() {
    let watched = RedisSentinel::start().await;
    let limiter = daily(watched.redis(), 5).build().unwrap();
    assert!(fits(&limiter, "k", 3).await);
    watched.fail_over().await;
    assert_eq!(left_once_it_answers(&limiter, "k").await, 2);
    assert_eq!(passes(&limiter, "k", 5).await, 2);
}

#[tokio::test]
async fn a_full_server_charges_nothing_and_still_refuses_exhausted_keys() {
    let (server, clock) = (RedisServer::start().await, TestClock::default());
    let quotas = [Quota::exact(2, SECOND), Quota::fixed_window(9, DAY)];
    let limiter = strict(clock.store(server.redis()), &quotas).build().unwrap();
    // This key's next charge begins by deleting an old entry, which a full server allows.
    assert!(fits(&limiter, "known", 1).await);
    clock.set(SECOND * 5);
    assert!(fits(&limiter, "exhausted", 2).await);

    server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert!(is_down(&limiter, "known").await && is_down(&limiter, "new").await);
    assert!(!fits(&limiter, "exhausted", 1).await);

    server.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_eq!([left(&limiter, "known").await, left(&limiter, "new").await], [[2, 8], [2, 9]]);
    assert_eq!(passes(&limiter, "known", 5).await, 2);
}

#[tokio::test]
async fn a_stopped_cluster_node_holds_up_only_its_own_keys() {
    let cluster = RedisCluster::start().await;
    let limiter = daily(cluster.redis(), 5).build().unwrap();
    let mut keys_by_node = [const { Vec::new() }; 3];
    for key in (0..30).map(|key| format!("user-{key}")) {
        assert!(fits(&limiter, &key, 1).await);
        for (node, keys) in cluster.nodes().iter().zip(&mut keys_by_node) {
            let found: Vec<String> = node.run(&["KEYS", &format!("*{key}}}")]).await;
            keys.extend(found.first().map(|_| key.clone()));
        }
    }
    cluster.nodes()[0].freeze();
    keys_by_node[0].iter().for_each(|key| limiter.charge(key.as_str(), 1));
    for key in keys_by_node[1..].concat() {
        assert_eq!(passes(&limiter, &key, 9).await, 4);
    }
    assert!(keys_by_node.iter().all(|keys| !keys.is_empty()));
}

#[tokio::test]
async fn hosts_whose_clocks_are_wrong_pass_nothing_extra() {
    let server = RedisServer::start().await;
    let quotas = [Quota::exact(2, DAY), Quota::token_bucket(2, DAY), Quota::fixed_window(2, DAY)];
    for (key, quota) in ["a", "b", "c"].into_iter().zip(quotas) {
        let (now, mut passed) = (SystemTime::now(), Vec::new());
        for time in [now - DAY * 2, now - SECOND * 10, now, now + DAY * 2] {
            let host = strict(RedisLimits::new(server.redis()), &[quota]).starting_at(time).build().unwrap();
            passed.push(passes(&host, key, 5).await);
        }
        assert_eq!(passed, [2, 0, 0, 0]);
    }
}

#[tokio::test]
async fn a_server_clock_that_steps_back_and_forth_passes_nothing_extra() {
    let (server, clock) = (RedisServer::start().await, TestClock::default());
    let quotas = [Quota::exact(2, SECOND * 5), Quota::token_bucket(2, SECOND * 5), Quota::fixed_window(2, SECOND * 5)];
    for (key, quota) in ["a", "b", "c"].into_iter().zip(quotas) {
        let (limiter, mut passed) = (strict(clock.store(server.redis()), &[quota]).build().unwrap(), Vec::new());
        for (second, tries) in [(100, 1), (90, 5), (101, 5), (105, 5)] {
            clock.set(Duration::from_secs(second));
            passed.push(passes(&limiter, key, tries).await);
        }
        assert_eq!(passed, [1, 1, 0, 2], "{quota:?}");
    }
}
