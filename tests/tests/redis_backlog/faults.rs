//! The backlog while Redis misbehaves.

use futures_util::FutureExt;
use tower_weir_backlog::store::Store;
use tower_weir_backlog::{BacklogError, Submitted};
use tower_weir_redis::Redis;
use weir_tests::SECOND;
use weir_tests::backlog::{Rig, Site, Verdict, until};
use weir_tests::servers::{PATIENCE, Proxy, RedisSentinel, RedisServer, eventually};

use crate::{Named, on};

#[tokio::test]
async fn stored_jobs_outlive_a_killed_redis() {
    let server = RedisServer::start_durable().await;
    let rig = Rig::start(&on(&server)).await;
    rig.store(0..5).await;
    server.kill();
    assert!(matches!(rig.backlog.submit(&5).await, Err(BacklogError::Unavailable { .. })));
    server.restart().await;
    rig.set_degraded(false);
    assert_eq!(rig.drained().await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn counts_follow_a_redis_that_comes_back_empty() {
    let server = RedisServer::start().await;
    let rig = Rig::start(&on(&server)).await;
    rig.store(0..5).await;
    server.restart().await;
    until(|| rig.backlog.stats().waiting == 0).await;
    rig.store([5]).await;
    rig.set_degraded(false);
    assert_eq!(rig.drained().await, [5]);
}

#[tokio::test]
async fn stored_jobs_outlive_a_sentinel_failover() {
    let watched = RedisSentinel::start().await;
    let rig = Rig::start(&Named("jobs", || watched.redis())).await;
    rig.store(0..5).await;
    watched.fail_over().await;
    rig.set_degraded(false);
    assert_eq!(rig.drained().await, [0, 1, 2, 3, 4]);
}

#[tokio::test]
async fn healthy_feature_runs_its_jobs_while_redis_is_down() {
    let server = RedisServer::start().await;
    server.kill();
    let rig = Rig::start(&on(&server)).await;
    rig.set_degraded(false);
    assert!(matches!(rig.backlog.submit(&1).await, Ok(Submitted::Ran(_))));
    assert_eq!(rig.backlog.shutdown().await, Ok(()));
}

#[tokio::test]
async fn only_one_direct_run_at_a_time_waits_for_a_frozen_redis() {
    let server = RedisServer::start().await;
    let site = Named("jobs", || server.redis().with_timeout(SECOND / 5));
    let store = site.open().await;
    server.freeze();
    store.has_waiting().await.unwrap_err();

    let mut probe = store.has_waiting();
    assert_eq!((&mut probe).now_or_never(), None);
    assert!(matches!(store.has_waiting().now_or_never(), Some(Err(BacklogError::Unavailable { .. }))));
    drop(probe);
    server.thaw();
    assert!(!eventually("Redis answers", || async { store.has_waiting().await.ok() }).await);
}

#[tokio::test]
async fn job_runs_once_though_the_reply_to_its_removal_is_lost() {
    let server = RedisServer::start().await;
    let proxy = std::sync::Arc::new(Proxy::start(server.port()).await);
    let rig = Rig::start(&Named("jobs", || Redis::open(proxy.url()).unwrap().with_timeout(PATIENCE))).await;
    rig.store(0..3).await;
    let cutter = proxy.clone();
    rig.run(move |_| {
        cutter.cut_next_reply();
        Verdict::Apply
    });
    assert_eq!(rig.drained().await, [0, 1, 2]);
    assert_eq!((proxy.replies_cut(), rig.backlog.stats().bytes), (3, 0));
}

#[tokio::test]
async fn full_redis_refuses_new_jobs_and_still_drains() {
    let server = RedisServer::start().await;
    let rig = Rig::start(&on(&server)).await;
    rig.store(0..4).await;
    server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert!(matches!(rig.backlog.submit(&4).await, Err(BacklogError::StorageFull { .. })));
    rig.run(|job| if job == 1 { Verdict::Permanent } else { Verdict::Apply });
    assert_eq!(rig.drained().await, [0, 2, 3]);
    assert_eq!(rig.dead().await, [1]);
}
