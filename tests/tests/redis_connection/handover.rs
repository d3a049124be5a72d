//! One address that is pointed at another server, as a DNS name or a load balancer is in a planned failover.

use tower_weir_redis::Redis;
use weir_tests::servers::{PATIENCE, Proxy, RedisServer, eventually};

use crate::count;

/// A primary behind an address that has just been pointed at its replica. The one socket still leads to the primary.
async fn repointed(settings: &[&str]) -> (RedisServer, RedisServer, Proxy, Redis) {
    let primary = RedisServer::start_with(settings).await;
    let replica = primary.start_replica(&[]).await;
    let address = Proxy::start(primary.port()).await;
    let redis = Redis::open(address.url()).unwrap().with_timeout(PATIENCE);
    assert_eq!(eventually("the primary writes", || async { count(&redis, "a").await.ok() }).await, 1);
    eventually("the replica has it", || async { replica.run::<Option<u64>>(&["GET", "a"]).await }).await;
    address.lead_to(replica.port());
    (primary, replica, address, redis)
}

#[tokio::test]
async fn call_goes_on_to_the_successor_after_the_failover_command() {
    let (primary, replica, _address, redis) = repointed(&[]).await;
    primary.run::<()>(&["FAILOVER"]).await;
    assert_eq!(count(&redis, "a").await.unwrap(), 2);
    assert_eq!(replica.run::<u64>(&["GET", "a"]).await, 2);
}

#[tokio::test]
async fn primary_that_has_lost_its_replica_is_left() {
    let (primary, replica, _address, redis) = repointed(&["min-replicas-to-write 1"]).await;
    replica.run::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    eventually("the primary notices", || async { primary.info("connected_slaves").await.filter(|count| count == "0") })
        .await;
    assert_eq!(count(&redis, "a").await.unwrap(), 2);
    assert_eq!(replica.run::<u64>(&["GET", "a"]).await, 2);
}

#[tokio::test]
async fn demoted_primary_that_serves_nothing_is_left() {
    let (primary, replica, _address, redis) = repointed(&["replica-serve-stale-data no"]).await;
    replica.run::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    // Its copying then outlasts the test, as it would with much data.
    replica.run::<()>(&["CONFIG", "SET", "repl-diskless-sync-delay", "600"]).await;
    primary.run::<()>(&["SET", "diverged", "1"]).await;
    primary.run::<()>(&["REPLICAOF", "127.0.0.1", &replica.port().to_string()]).await;
    assert_eq!(count(&redis, "a").await.unwrap(), 2);
    assert!(primary.info("errorstat_MASTERDOWN").await.is_some());
}

#[tokio::test]
async fn primary_that_refuses_every_write_is_not_flooded_with_sockets() {
    let primary = RedisServer::start_with(&["min-replicas-to-write 1"]).await;
    let redis = Redis::open(primary.url()).unwrap().with_timeout(PATIENCE);
    let sockets = async || primary.info("total_connections_received").await.unwrap().parse::<u128>().unwrap();
    let (before, start) = (sockets().await, std::time::Instant::now());
    for _ in 0..20 {
        assert!(count(&redis, "a").await.is_err());
    }
    assert!(sockets().await - before <= start.elapsed().as_millis() / 25 + 3);
}
