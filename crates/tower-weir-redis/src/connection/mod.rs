//! The connection that limits, stock and backlog share.
//!
//! It stands on the `redis` crate's multiplexed connection alone. That crate's Cluster client sends a command again
//! after a lost reply, which would charge a quota twice, so the routing is ours.

mod builder;
mod cluster;
mod endpoint;
mod error;
mod latest;
mod line;
mod node;
mod replicas;
mod route;
mod script;
mod sentinel;
mod slots;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use redis::{Cmd, FromRedisValue, ToRedisArgs};
use tokio::time::{Instant, sleep, timeout_at};

pub use self::{
    builder::RedisBuilder,
    error::{Error, ErrorKind},
    script::Script,
};
use self::{
    node::{CallOptions, Reply},
    route::Route,
};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Keeps a deadline within what an `Instant` can hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// A connection to a Redis or Valkey server, to a Cluster, or to a primary that Sentinel monitors.
///
/// Creating one does no I/O, so your application can start while Redis is down. It connects on first use, and
/// reconnects whenever the connection is lost. Clones share their sockets.
///
/// Every call has a timeout. A command that may have run is never sent again, so nothing is counted twice.
///
/// ```
/// use tower_weir_redis::Redis;
///
/// let single = Redis::open("redis://:password@127.0.0.1:6379/0")?;
/// let cluster = Redis::cluster(["redis://127.0.0.1:7000", "redis://127.0.0.1:7001"]).build()?;
/// let watched = Redis::sentinel(["redis://127.0.0.1:26379"], "redis://:password@mymaster").build()?;
/// # Ok::<(), tower_weir_redis::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Redis {
    shared: Arc<Shared>,
    timeout: Duration,
    options: CallOptions,
}

struct Shared {
    route: Route,
    address: Arc<str>,
    /// Known of a Cluster, and learnt of any other address from its first `CROSSSLOT`.
    enforces_slots: AtomicBool,
}

impl Redis {
    /// Returns a handle to the same connection with a different timeout for each call. The default is 2 s.
    ///
    /// The timeout includes the time to connect.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    #[cfg(feature = "stock")]
    pub(crate) fn shorten_timeout(&mut self, longest: Duration) {
        self.timeout = self.timeout.min(longest);
    }

    /// Returns the address without credentials, so that it is safe to log.
    pub fn address(&self) -> &str {
        &self.shared.address
    }

    /// Whether the keys of one call must share a hash slot.
    #[cfg(feature = "limits")]
    pub(crate) fn enforces_slots(&self) -> bool {
        self.shared.enforces_slots.load(Relaxed)
    }

    /// Calls no longer wait for a promotion, a migration or a loading server.
    #[cfg(feature = "limits")]
    pub(crate) fn impatient(self) -> Self {
        Self { options: CallOptions { is_patient: false, ..self.options }, ..self }
    }

    /// Scripts succeed only once this many replicas have their writes.
    #[cfg(any(feature = "backlog", feature = "stock"))]
    pub(crate) fn with_replicas(&self, replicas: u32) -> Self {
        Self { options: CallOptions { replicas, ..self.options }, ..self.clone() }
    }

    #[cfg(feature = "stock")]
    pub(crate) fn waits_for_replicas(&self) -> bool {
        self.options.replicas > 0
    }

    /// Checks that a server answers and accepts the credentials.
    pub async fn ping(&self) -> Result<(), Error> {
        self.query(b"", &redis::cmd("PING")).await
    }

    /// Runs a command on the server that holds `key`. A blocking command would stall every other caller.
    ///
    /// Not part of the API, so that the `redis` crate can be upgraded: it is public for our tests and benchmarks.
    #[doc(hidden)]
    pub async fn query<T: FromRedisValue>(&self, key: &[u8], command: &Cmd) -> Result<T, Error> {
        let deadline = self.deadline();
        let reply = self.within(deadline, self.send(key, command, deadline)).await;
        reply.and_then(|(value, _)| error::parse(value)).map_err(|error| error.at(&self.shared.address))
    }

    /// Runs a script on the server that holds `keys`, in one round trip once that server has seen it.
    ///
    /// Several arguments go as a tuple, a slice or a `Vec`. Like `query`, this is not part of the API.
    #[doc(hidden)]
    pub async fn eval<T: FromRedisValue>(
        &self,
        script: &Script,
        keys: &[impl AsRef<[u8]>],
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        let key = keys.first().map_or(&[][..], AsRef::as_ref);
        let deadline = self.deadline();
        let run = async move {
            let by_hash = script.by_hash(keys, &arguments);
            drop(arguments);
            match self.send(key, &by_hash, deadline).await {
                // Nothing ran. EVAL also teaches the script to just the server that lacks it.
                Err(error) if error.code() == Some("NOSCRIPT") => {
                    self.send(key, &script.in_full(&by_hash), deadline).await
                }
                reply => reply,
            }
        };
        let located = |error: Error| error.at(&self.shared.address);
        let (value, line) = self.within(deadline, run).await.map_err(located)?;
        if self.options.replicas > 0 {
            replicas::wait(&line, self.options.replicas, deadline).await.map_err(located)?;
        }
        error::parse(value).map_err(located)
    }

    async fn send(&self, key: &[u8], command: &Cmd, deadline: Instant) -> Result<Reply, Error> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.shared.route.send(key, command, self.options).await {
                // It stops short of the deadline, so that the caller hears the cause and that nothing ran.
                Err(error)
                    if self.options.is_patient && error.is_passing() && Instant::now() + 2 * pause < deadline => {}
                Err(error) if error.is_cross_slot() => {
                    self.shared.enforces_slots.store(true, Relaxed);
                    return Err(error);
                }
                reply => return reply,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout.min(LONGEST_TIMEOUT)
    }

    async fn within(
        &self,
        deadline: Instant,
        call: impl Future<Output = Result<Reply, Error>>,
    ) -> Result<Reply, Error> {
        let late = |_| Err(Error::new(ErrorKind::TimedOut, format!("no answer within {:?}", self.timeout)));
        timeout_at(deadline, call).await.unwrap_or_else(late)
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("address", &self.address())
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
