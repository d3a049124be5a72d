//! A `redis-server` of the benchmark's own, on a free loopback port, without persistence.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tower_weir_redis::Redis;

use crate::Outcome;

const START_UP: Duration = Duration::from_secs(30);

/// Stops when it is dropped.
pub(crate) struct RedisServer {
    process: Child,
    port: u16,
    _directory: tempfile::TempDir,
}

impl RedisServer {
    pub(crate) async fn start() -> Outcome<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let directory = tempfile::tempdir()?;
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .current_dir(&directory)
            .stdout(Stdio::null())
            .spawn()
            .map_err(|error| format!("cannot start redis-server ({error}); install it, as tests/run does"))?;
        let server = Self { process, port, _directory: directory };
        let (redis, started) = (server.connect()?, Instant::now());
        while let Err(error) = redis.ping().await {
            if started.elapsed() > START_UP {
                return Err(error.into());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // Another process may have taken the port in between, and its data is not ours to touch.
        let about: String = redis.query(b"", redis::cmd("INFO").arg("server")).await?;
        if !about.lines().any(|line| line == format!("process_id:{}", server.process.id())) {
            return Err(format!("another server took port {port}; run the benchmark again").into());
        }
        Ok(server)
    }

    pub(crate) fn connect(&self) -> Outcome<Redis> {
        Ok(Redis::open(self.url())?)
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// How many scripts it has been asked to run.
    pub(crate) async fn script_calls(&self) -> Outcome<u64> {
        let stats: String = self.connect()?.query(b"", redis::cmd("INFO").arg("commandstats")).await?;
        let calls = |line: &str| line.split(['=', ',']).nth(1)?.parse::<u64>().ok();
        Ok(stats.lines().filter(|line| line.starts_with("cmdstat_eval")).filter_map(calls).sum())
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
