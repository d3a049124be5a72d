//! Routing in a Cluster whose slots move and whose nodes fail.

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
