//! Routing in a Cluster whose slots move and whose nodes fail.

use std::process::Command;

use tower_weir_redis::{ErrorKind, Redis};
use weir_tests::SECOND;
use weir_tests::servers::{PATIENCE, Proxy, RedisCluster, RedisServer, eventually};

use crate::{count, count_once_it_answers};

/// A key of the first node, with its slot, and a key of the last.
const FIRST: &str = "b";
const FIRST_SLOT: &str = "3300";
const LAST: &str = "a";

#[tokio::test]
async fn one_seed_leads_every_key_straight_to_its_node() {
    let cluster = RedisCluster::start_with(&["requirepass sesame"]).await;
    let redis = Redis::cluster([cluster.nodes()[0].url()]).build().unwrap().with_timeout(PATIENCE);
    for n in 0..20 {
        for key in ["N", "x{N}y", "{}N", "{N", "}N{", "{{N}}", "{}{N}", "{N}{z}", "é N"] {
            assert_eq!(count(&redis, &key.replace('N', &n.to_string())).await.unwrap(), 1);
        }
    }
    for node in cluster.nodes() {
        assert!(node.run::<u64>(&["DBSIZE"]).await > 0);
        assert_eq!(node.info("errorstat_MOVED").await, None);
    }
}

#[tokio::test]
async fn calls_follow_a_slot_through_its_migration() {
    let cluster = RedisCluster::start().await;
    let (redis, from, to) = (cluster.redis(), &cluster.nodes()[0], &cluster.nodes()[1]);
    let id = async |node: &RedisServer| node.run::<String>(&["CLUSTER", "MYID"]).await;
    let set_slot = async |node: &RedisServer, state, other| {
        node.run::<()>(&["CLUSTER", "SETSLOT", FIRST_SLOT, state, &id(other).await]).await;
    };
    assert_eq!(count(&redis, FIRST).await.unwrap(), 1);

    set_slot(to, "IMPORTING", from).await;
    set_slot(from, "MIGRATING", to).await;
    from.run::<()>(&["MIGRATE", "127.0.0.1", &to.port().to_string(), FIRST, "0", "60000"]).await;
    assert_eq!(count(&redis, FIRST).await.unwrap(), 2);
    assert!(from.info("errorstat_ASK").await.is_some());

    set_slot(to, "NODE", to).await;
    set_slot(from, "NODE", to).await;
    assert_eq!(count(&redis, FIRST).await.unwrap(), 3);
    eventually("calls go straight to the new owner", || async {
        let redirects = from.info("errorstat_MOVED").await;
        count(&redis, FIRST).await.unwrap();
        (from.info("errorstat_MOVED").await == redirects).then_some(())
    })
    .await;
}

#[tokio::test]
async fn frozen_node_fails_only_its_own_keys_until_its_replica_takes_over() {
    let mut cluster = RedisCluster::start().await;
    cluster.add_replica(0).await;
    let (redis, primary, replica) = (cluster.redis(), &cluster.nodes()[0], &cluster.nodes()[3]);
    count(&redis, FIRST).await.unwrap();
    eventually("the replica has the key", || async { (replica.run::<u64>(&["DBSIZE"]).await == 1).then_some(()) })
        .await;

    primary.freeze();
    let hasty = redis.with_timeout(SECOND / 2);
    assert_eq!(count(&hasty, FIRST).await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(count(&redis, LAST).await.unwrap(), 1);
    assert_eq!(count(&cluster.redis(), LAST).await.unwrap(), 2, "a new instance can start");

    replica.run::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]).await;
    let read = redis::cmd("GET").arg(FIRST).clone();
    let value: u64 =
        eventually("the replica serves", || async { hasty.query(FIRST.as_bytes(), &read).await.ok() }).await;
    assert_eq!(value, 1);
}

#[tokio::test]
async fn call_whose_reply_is_cut_off_is_not_sent_again() {
    let cluster = RedisCluster::start().await;
    let node = &cluster.nodes()[0];
    let proxy = Proxy::start(node.port()).await;
    let port = proxy.address().rsplit_once(':').unwrap().1.to_owned();
    node.run::<()>(&["CONFIG", "SET", "cluster-announce-port", &port]).await;
    let redis = eventually("calls go through the proxy", || async {
        let (redis, before) = (cluster.redis(), proxy.connections());
        count(&redis, "{b}warm-up").await.unwrap();
        (proxy.connections() > before).then_some(redis)
    })
    .await;

    proxy.cut_next_reply();
    assert_eq!(count(&redis, FIRST).await.unwrap_err().kind(), ErrorKind::Disconnected);
    assert_eq!(count_once_it_answers(&redis, FIRST).await, 2);
}

#[tokio::test]
async fn server_that_is_no_cluster_says_so() {
    let server = RedisServer::start().await;
    let error = Redis::cluster([server.url()]).build().unwrap().with_timeout(PATIENCE).ping().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(error.to_string().contains("cluster support disabled"), "{error}");
}

#[tokio::test]
async fn only_seed_can_be_replaced_by_its_replica_and_removed() {
    let mut cluster = RedisCluster::start_alone(&[]).await;
    cluster.add_replica(0).await;
    let (seed, heir) = (&cluster.nodes()[0], &cluster.nodes()[1]);
    let heir_id: String = heir.run(&["CLUSTER", "MYID"]).await;
    eventually("the seed lists its replica", || async {
        count(&seed.redis(), LAST).await.unwrap();
        format!("{:?}", seed.run::<redis::Value>(&["CLUSTER", "SLOTS"]).await).contains(&heir_id).then_some(())
    })
    .await;
    let redis = Redis::cluster([seed.url()]).build().unwrap().with_timeout(PATIENCE);
    assert_eq!(count(&redis, FIRST).await.unwrap(), 1);

    eventually("the replica takes over", || async {
        _ = heir.try_run::<()>(&["CLUSTER", "FAILOVER"]).await;
        tokio::time::sleep(SECOND).await;
        seed.info("role").await.filter(|role| role == "slave")
    })
    .await;
    let seed_id: String = seed.run(&["CLUSTER", "MYID"]).await;
    let removal =
        Command::new("redis-cli").args(["--cluster", "del-node", &heir.address(), &seed_id]).output().unwrap();
    assert!(removal.status.success(), "{removal:?}");
    for expected in 2..=4 {
        assert_eq!(count(&redis, FIRST).await.unwrap(), expected);
    }
    let error = Redis::cluster([seed.url()]).build().unwrap().with_timeout(PATIENCE).ping().await.unwrap_err();
    assert!(error.to_string().contains("knows of no node that serves a slot"), "{error}");
}

#[tokio::test]
async fn nodes_are_found_though_they_announce_no_endpoint() {
    let cluster = RedisCluster::start().await;
    for (expected, kind) in [(1, "unknown-endpoint"), (2, "hostname")] {
        for node in cluster.nodes() {
            node.run::<()>(&["CONFIG", "SET", "cluster-preferred-endpoint-type", kind]).await;
        }
        let redis = Redis::cluster([cluster.nodes()[1].url()]).build().unwrap().with_timeout(PATIENCE);
        assert_eq!([count(&redis, FIRST).await.unwrap(), count(&redis, LAST).await.unwrap()], [expected; 2]);
    }
}
