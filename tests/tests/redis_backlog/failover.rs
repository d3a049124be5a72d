//! Jobs that wait for a replica.

use tokio::time::sleep;
use tower_weir_backlog::BacklogError;
use tower_weir_backlog::store::Store;
use tower_weir_redis::{Redis, RedisBacklog};
use weir_tests::backlog::{Rig, Site, until};
use weir_tests::servers::{RedisSentinel, RedisServer, eventually};
use weir_tests::{MILLISECOND, SECOND};

/// A backlog that waits for one replica, and not for long.
struct Careful(Redis);

impl Site for Careful {
    async fn open(&self) -> impl Store {
        RedisBacklog::new(self.0.with_timeout(SECOND), "jobs").unwrap().wait_for_replicas(1)
    }
}

#[tokio::test]
async fn planned_failover_loses_no_job() {
    let watched = RedisSentinel::start().await;
    let rig = Rig::start(&Careful(watched.redis())).await;
    eventually("a job is stored", || async { rig.backlog.submit(&0).await.ok() }).await;
    let mut stored = vec![0];
    watched.ready().await;
    let submit = async {
        for job in 1..50_000 {
            stored.extend(rig.backlog.submit(&job).await.ok().map(|_| job));
            sleep(20 * MILLISECOND).await;
        }
    };
    let promoted = async {
        watched.promote_replica().await;
        sleep(2 * SECOND).await;
    };
    tokio::select! { () = submit => panic!("no failover"), () = promoted => {} }

    watched.primary.kill();
    rig.set_degraded(false);
    until(|| stored.iter().all(|job| rig.attempts().iter().any(|(_, tried)| tried == job))).await;
}

#[tokio::test]
async fn without_its_replica_no_job_counts_as_stored_and_replay_goes_on() {
    let primary = RedisServer::start().await;
    let replica = primary.start_replica(&[]).await;
    let rig = Rig::start(&Careful(primary.redis())).await;
    eventually("a job is stored", || async { rig.backlog.submit(&0).await.ok() }).await;
    replica.kill();
    assert!(matches!(rig.backlog.submit(&1).await, Err(BacklogError::Unavailable { .. })));
    rig.set_degraded(false);
    rig.attempted(1).await;
    assert_eq!(rig.drained().await[0], 0);
}
