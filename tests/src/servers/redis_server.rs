use std::{env, fs, ops::Deref, path::Path};

use redis::{AsyncConnectionConfig, FromRedisValue, RedisResult};
use tower_weir_redis::Redis;

use super::{PATIENCE, Process, eventually};

/// A `redis-server`. Its address, and the ways to break it, are those of its [`Process`].
#[derive(Debug)]
pub struct RedisServer {
    process: Process,
    password: Option<String>,
}

impl RedisServer {
    /// Starts one that keeps nothing on disk, so it comes back empty from a restart.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Starts one that syncs every write, so it comes back whole from a restart.
    pub async fn start_durable() -> Self {
        Self::start_with(&["appendonly yes", "appendfsync always"]).await
    }

    /// Starts one with further lines in its configuration file, such as `"maxmemory 2mb"`.
    pub async fn start_with(settings: &[&str]) -> Self {
        Self::launch(&[&["save \"\"", "repl-diskless-sync-delay 0"], settings].concat(), &[]).await
    }

    /// Starts a replica of this one, and waits until it is in step.
    pub async fn start_replica(&self, settings: &[&str]) -> Self {
        let source = format!("replicaof 127.0.0.1 {}", self.port());
        let replica = Self::start_with(&[&[source.as_str()], settings].concat()).await;
        replica.in_step().await;
        replica
    }

    pub(super) async fn launch(settings: &[&str], flags: &[&str]) -> Self {
        let program = env::var("WEIR_REDIS_SERVER").unwrap_or_else(|_| "redis-server".into());
        let arguments = |port, directory: &Path| {
            let file = directory.join("server.conf");
            fs::write(&file, format!("bind 127.0.0.1\nport {port}\n{}\n", settings.join("\n"))).unwrap();
            [file.to_str().unwrap()].iter().chain(flags).map(ToString::to_string).collect()
        };
        let process = Process::start(program, &["eady to accept connections", "+monitor"], arguments).await;
        let password = settings.iter().find_map(|line| line.strip_prefix("requirepass ")).map(str::to_owned);
        Self { process, password }
    }

    /// Its URL, with the password if it has one.
    pub fn url(&self) -> String {
        let credentials = self.password.as_ref().map(|password| format!(":{password}@")).unwrap_or_default();
        format!("redis://{credentials}{}", self.address())
    }

    /// A new connection of ours to it, whose deadline no busy machine reaches.
    pub fn redis(&self) -> Redis {
        Redis::open(self.url()).unwrap().with_timeout(PATIENCE)
    }

    /// Runs a command that must succeed, such as `["SCRIPT", "FLUSH"]`, on a connection of its own.
    pub async fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_run(words).await.unwrap_or_else(|error| panic!("{words:?} failed: {error}"))
    }

    /// Runs a command on a connection of its own.
    pub async fn try_run<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        let client = redis::Client::open(self.url())?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        redis::Cmd::new().arg(words).query_async(&mut connection).await
    }

    /// A field of `INFO`, such as `role`.
    pub async fn info(&self, field: &str) -> Option<String> {
        let info: String = self.run(&["INFO", "everything"]).await;
        info.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).map(str::to_owned)
    }

    /// Waits until this replica has copied its primary.
    pub(super) async fn in_step(&self) {
        eventually("the replica is in step", || async {
            self.info("master_link_status").await.filter(|status| status == "up")
        })
        .await;
    }

    /// How often it has run a command, named in lower case.
    pub async fn calls(&self, command: &str) -> u64 {
        let stats = self.info(&format!("cmdstat_{command}")).await;
        stats.map_or(0, |stats| stats.trim_start_matches("calls=").split(',').next().unwrap().parse().unwrap())
    }
}

impl Deref for RedisServer {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
