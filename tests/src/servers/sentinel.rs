use std::collections::HashMap;

use tower_weir_redis::Redis;

use super::{PATIENCE, RedisServer, eventually};

/// A primary, its replica, and a sentinel that watches them.
#[derive(Debug)]
pub struct RedisSentinel {
    /// The primary at the start.
    pub primary: RedisServer,
    /// The replica at the start, and the primary after a failover.
    pub replica: RedisServer,
    /// The sentinel.
    pub sentinel: RedisServer,
}

impl RedisSentinel {
    /// The name under which the sentinel knows the primary.
    pub const SERVICE: &str = "weir";

    /// Starts all three, and waits until the replica is in step.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// The same, with further lines in the configuration files of the primary and the replica.
    pub async fn start_with(settings: &[&str]) -> Self {
        let primary = RedisServer::start_with(settings).await;
        let replica = primary.start_replica(settings).await;
        let sentinel = Self::start_sentinel(&primary).await;
        Self { primary, replica, sentinel }
    }

    /// Starts a sentinel that watches `primary`, and can decide a failover alone.
    pub async fn start_sentinel(primary: &RedisServer) -> RedisServer {
        // The sentinel's own 30 s of patience stays, so that a busy machine causes no failover.
        let monitor = format!("sentinel monitor {} 127.0.0.1 {} 1", Self::SERVICE, primary.port());
        RedisServer::launch(&[&monitor], &["--sentinel"]).await
    }

    /// A new connection of ours through the sentinel, whose deadline no busy machine reaches.
    pub fn redis(&self) -> Redis {
        let primary = format!("redis://{}", Self::SERVICE);
        Redis::sentinel([self.sentinel.url()], primary).build().unwrap().with_timeout(PATIENCE)
    }

    /// Waits until the replica has every write so far.
    pub async fn replicated(&self) {
        let offset = async |server: &RedisServer| server.info("master_repl_offset").await?.parse::<u64>().ok();
        let written = offset(&self.primary).await.unwrap();
        eventually("the replica catches up", || async { offset(&self.replica).await.filter(|&read| read >= written) })
            .await;
    }

    /// Lets the replica catch up, has the sentinel promote it, and kills the old primary.
    pub async fn fail_over(&self) {
        self.replicated().await;
        self.promote_replica().await;
        self.primary.kill();
    }

    /// Waits until the sentinel knows the replica well enough to promote it.
    pub async fn ready(&self) {
        eventually("the sentinel has heard from the replica", || async {
            let replicas: Vec<HashMap<String, String>> =
                self.sentinel.run(&["SENTINEL", "REPLICAS", Self::SERVICE]).await;
            (replicas.first()?["master-link-status"] == "ok").then_some(())
        })
        .await;
    }

    /// Kills the primary, and leaves the sentinel to notice and to promote the replica.
    pub async fn crash_primary(&self) {
        self.ready().await;
        self.primary.kill();
        // A short failover timeout lets it try again soon, should a busy machine spoil its first try.
        let haste = ["SENTINEL", "SET", Self::SERVICE, "down-after-milliseconds", "2000", "failover-timeout", "5000"];
        self.sentinel.run::<()>(&haste).await;
    }

    /// Has the sentinel promote the replica, and waits until it names it. The old primary keeps running.
    pub async fn promote_replica(&self) {
        eventually("the sentinel promotes the replica", || async {
            let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE];
            let (_, port): (String, u16) = self.sentinel.run(&question).await;
            if port == self.replica.port() {
                return Some(());
            }
            // Refused until the sentinel has met the replica, and while a failover is under way.
            let _ = self.sentinel.try_run::<()>(&["SENTINEL", "FAILOVER", Self::SERVICE]).await;
            None
        })
        .await;
    }
}
