//! The backlog on Redis.

mod failover;
mod faults;
mod instances;

use tower_weir_backlog::store::Store;
use tower_weir_redis::{Redis, RedisBacklog};
use weir_tests::backlog::{Rig, Site, accepting, failing};
use weir_tests::log;
use weir_tests::servers::{RedisCluster, RedisServer};

/// A backlog by its name, to which each instance makes a connection of its own.
struct Named<F>(&'static str, F);

impl<F: Fn() -> Redis + Sync> Site for Named<F> {
    async fn open(&self) -> impl Store {
        RedisBacklog::new(self.1(), self.0).unwrap()
    }
}

fn on(server: &RedisServer) -> impl Site {
    Named("jobs", || server.redis())
}

mod one_server {
    weir_tests::backlog_scenarios!(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        super::on(&super::RedisServer::start().await)
    );
}

#[tokio::test]
async fn every_operation_works_on_a_cluster() {
    let cluster = RedisCluster::start().await;
    accepting::jobs_and_dead_letters_outlive_a_restart(&Named("a", || cluster.redis())).await;
    accepting::parallel_submits_never_pass_the_bound(&Named("b", || cluster.redis())).await;
    failing::dead_letters_can_be_paged_retried_and_discarded(&Named("c", || cluster.redis())).await;
    for node in cluster.nodes() {
        assert!(node.run::<u64>(&["DBSIZE"]).await > 0, "the three names fall on three nodes");
    }
}

#[tokio::test]
async fn backlogs_with_other_names_share_nothing() {
    let server = RedisServer::start().await;
    let reviews = Rig::start(&Named("reviews", || server.redis())).await;
    let votes = Rig::start(&Named("votes", || server.redis())).await;
    reviews.store([1]).await;
    votes.store([2]).await;
    votes.set_degraded(false);
    assert_eq!(votes.drained().await, [2]);
    assert_eq!(server.run::<u64>(&["XLEN", "weir:backlog:1:{reviews}:line"]).await, 1);
}

#[tokio::test]
async fn name_that_would_break_a_key_is_refused() {
    let server = RedisServer::start().await;
    for name in ["", "a}b", "a b", "é", &"x".repeat(129)] {
        let error = RedisBacklog::new(server.redis(), name).unwrap_err();
        assert_eq!(error.setting(), "name");
        assert!(error.to_string().contains(&format!("{name:?}")), "{error}");
    }
}

#[tokio::test]
async fn settings_that_can_lose_a_job_are_warned_of_once() {
    log::start();
    let warnings = async |server: RedisServer| {
        let store = RedisBacklog::new(server.redis(), "reviews").unwrap();
        assert_eq!([store.has_waiting().await, store.has_waiting().await], [Ok(false), Ok(false)]);
        log::take()
    };
    let careless = warnings(RedisServer::start_with(&["maxmemory-policy allkeys-lru"]).await).await;
    let expected = ["maxmemory-policy allkeys-lru", "appendonly no", "appendfsync everysec"];
    assert_eq!(careless.len(), expected.len());
    assert!(careless.iter().zip(expected).all(|(line, setting)| line.contains(setting) && line.contains("reviews")));
    assert_eq!(warnings(RedisServer::start_durable().await).await, [""; 0]);
}
