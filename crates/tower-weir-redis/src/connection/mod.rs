//! The connection that limits, stock and backlog share.
//!
//! It stands on the `redis` crate's multiplexed connection alone. That crate's Cluster client sends a command again
//! after a lost reply, which would charge a quota twice, so the routing is ours.

mod builder;
mod cluster;
mod error;
mod latest;
mod node;
mod script;
mod sentinel;

use std::{fmt, sync::Arc, time::Duration};

use redis::{Cmd, FromRedisValue, ToRedisArgs, Value};

use self::{builder::Layout, cluster::Cluster, node::Node};
pub use self::{
    builder::RedisBuilder,
    error::{Error, ErrorKind},
    script::Script,
};
use crate::ConfigError;

/// A connection to a Redis or Valkey server, a Cluster, or the primary that Sentinel names.
///
/// Making one does no I/O, so an application can start while Redis is down. It connects on first use, and again
/// whenever the connection is lost. Every call has a deadline, and a command that may have run is never sent again.
/// Clones share their sockets.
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
    route: Route,
    address: Arc<str>,
    timeout: Duration,
}

#[derive(Clone)]
enum Route {
    Node(Arc<Node>),
    Cluster(Arc<Cluster>),
}

impl Redis {
    /// One server, with the default settings. Short for `Redis::server(url).build()`.
    pub fn open(url: impl Into<String>) -> Result<Self, ConfigError> {
        Self::server(url).build()
    }

    /// One server: `redis://[[user]:password@]host[:port][/db]`, the same with `rediss://` for TLS, or
    /// `unix:///path[?db=0&user=name&pass=password]`.
    pub fn server(url: impl Into<String>) -> RedisBuilder {
        RedisBuilder::new(Layout::Server(url.into()))
    }

    /// A Cluster, found through any of `urls`. The other nodes are reached with the first one's password and scheme.
    pub fn cluster(urls: impl IntoIterator<Item = impl Into<String>>) -> RedisBuilder {
        RedisBuilder::new(Layout::Cluster(urls.into_iter().map(Into::into).collect()))
    }

    /// Whichever server the `sentinels` name as primary.
    ///
    /// `primary` is that server's URL with the service's name in place of its host: `redis://:password@mymaster/0`.
    pub fn sentinel(
        sentinels: impl IntoIterator<Item = impl Into<String>>,
        primary: impl Into<String>,
    ) -> RedisBuilder {
        let sentinels = sentinels.into_iter().map(Into::into).collect();
        RedisBuilder::new(Layout::Sentinel { sentinels, primary: primary.into() })
    }

    /// The same connection with another deadline for each call, connecting included. The default is 2 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    #[cfg(feature = "stock")]
    pub(crate) fn shorten_timeout(&mut self, longest: Duration) {
        self.timeout = self.timeout.min(longest);
    }

    /// Where this leads, without credentials: fit for a log.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Whether the keys of one call must share a hash slot.
    #[cfg(feature = "limits")]
    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.route, Route::Cluster(_))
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
        self.within_deadline(self.send(key, command)).await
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
        self.within_deadline(async move {
            let by_hash = script.by_hash(keys, &arguments);
            drop(arguments);
            match self.send(key, &by_hash).await {
                // Nothing ran. EVAL also teaches the script to just the server that lacks it.
                Err(error) if error.code() == Some("NOSCRIPT") => self.send(key, &script.in_full(&by_hash)).await,
                reply => reply,
            }
        })
        .await
    }

    async fn send(&self, key: &[u8], command: &Cmd) -> Result<Value, Error> {
        match &self.route {
            Route::Cluster(cluster) => cluster.send(key, command).await,
            Route::Node(node) => match node.send(command).await {
                // A demoted primary wrote nothing, and a new connection may lead to its successor.
                Err(error) if error.code() == Some("READONLY") => node.send(command).await,
                reply => reply,
            },
        }
    }

    async fn within_deadline<T: FromRedisValue>(
        &self,
        call: impl Future<Output = Result<Value, Error>>,
    ) -> Result<T, Error> {
        match tokio::time::timeout(self.timeout, call).await {
            Ok(reply) => reply.and_then(error::parse),
            Err(_) => Err(Error::new(ErrorKind::TimedOut, format!("no answer within {:?}", self.timeout))),
        }
        .map_err(|error| error.at(&self.address))
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("address", &self.address).field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
