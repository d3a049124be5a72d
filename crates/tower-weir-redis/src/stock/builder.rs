use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::opening::{self, Part};
use super::sale::Sale;
use super::shard::{self, Shard};
use super::{OpenSaleError, RedisStock};
use crate::{ConfigError, Redis, durability};

const MAX_SERVERS: usize = 64;
const MAX_NAME_BYTES: usize = 128;
/// The script knows this bound too.
const MAX_LEASE: Duration = Duration::from_secs(1);

/// The settings of a [`RedisStock`]. Start from [`RedisStock::builder`], and finish with [`open`](Self::open).
#[derive(Clone, Debug)]
#[must_use]
pub struct RedisStockBuilder {
    name: String,
    total: u64,
    servers: Vec<Redis>,
    lease: Duration,
    timeout: Duration,
    replicas: u32,
}

impl RedisStock {
    /// The largest total, with all restocks. Up to here, every count is exact in Lua's floating-point numbers.
    pub const MAX_TOTAL: u64 = shard::MAX_TOTAL;

    /// Describes a sale that opens with `total` items. Its `name` is 1 to 128 bytes long.
    ///
    /// Every instance must give the same total and the same servers. Go on giving the original total after a restock.
    pub fn builder(name: impl Into<String>, total: u64) -> RedisStockBuilder {
        RedisStockBuilder {
            name: name.into(),
            total,
            servers: Vec::new(),
            lease: Duration::from_millis(100),
            timeout: Duration::from_secs(5),
            replicas: 0,
        }
    }
}

impl RedisStockBuilder {
    /// Adds servers, 1 to 64 in all. The items are spread evenly over them. Every instance must list them in
    /// the same order, but may reach them at other addresses.
    pub fn servers(mut self, servers: impl IntoIterator<Item = Redis>) -> Self {
        self.servers.extend(servers);
        self
    }

    /// How long this instance answers "sold out" by itself before it asks the servers again: up to 1 s, and 100 ms
    /// by default.
    ///
    /// The answer is never stale, because a release or a restock on an empty server waits for this time to end.
    pub fn sold_out_lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// The deadline of one call to the stock, which may make several to the servers. The default is 5 s.
    /// A server's own timeout is cut to nine tenths of it, if it is longer.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Makes each call wait until this many replicas of the server have its change. If they do not confirm in time,
    /// the answer is `Unavailable`.
    ///
    /// The default is 0. Give the number of replicas that each primary has, and a failover loses no ticket.
    pub fn wait_for_replicas(mut self, replicas: u32) -> Self {
        self.replicas = replicas;
        self
    }

    /// Opens the sale, or joins it if it is open. The first opening needs every server, and later ones at least one.
    ///
    /// If *all* the servers have lost their data, this opens the sale again with its whole stock.
    /// [`join`](Self::join) never does.
    pub async fn open(self) -> Result<RedisStock, OpenSaleError> {
        self.start(true).await
    }

    /// Joins a sale that has already been opened, and fails if there is none.
    pub async fn join(self) -> Result<RedisStock, OpenSaleError> {
        self.start(false).await
    }

    async fn start(self, create: bool) -> Result<RedisStock, OpenSaleError> {
        self.check().map_err(OpenSaleError::config)?;
        let Self { name, total, servers, lease, timeout, replicas } = self;
        let (sale, count) = (Arc::<str>::from(name), servers.len());
        let part = |(place, redis)| Part::new(redis, sale.clone(), total, place, count);
        let parts: Vec<_> = servers.iter().map(|redis| redis.with_replicas(replicas)).enumerate().map(part).collect();

        let marks = opening::open(&parts, create).await?;
        let inquiries = parts.iter().map(|part| durability::warnings(&part.redis, &part.keys[0], "tickets"));
        let warnings: Arc<[String]> = join_all(inquiries).await.concat().into();
        for warning in warnings.iter() {
            tracing::warn!(sale = &*sale, "{warning}");
        }
        let shard = |(mut part, mark): (Part, _)| {
            // A server's timeout must come before the stock's, or its silence would go unnoticed.
            part.redis.shorten_timeout(timeout - timeout / 10);
            Shard::new(part, mark)
        };
        let shards = parts.into_iter().zip(marks).map(shard).collect();
        Ok(RedisStock { sale: Arc::new(Sale::new(shards, lease)), timeout, warnings })
    }

    fn check(&self) -> Result<(), ConfigError> {
        let (setting, problem) = if !(1..=MAX_NAME_BYTES).contains(&self.name.len()) {
            ("name", format!("is {} bytes long; use 1 to {MAX_NAME_BYTES}", self.name.len()))
        } else if self.total > RedisStock::MAX_TOTAL {
            ("total", format!("is {}; use at most {}", self.total, RedisStock::MAX_TOTAL))
        } else if !(1..=MAX_SERVERS).contains(&self.servers.len()) {
            ("servers", format!("lists {}; give 1 to {MAX_SERVERS}", self.servers.len()))
        } else if self.lease > MAX_LEASE {
            ("sold_out_lease", format!("is {:?}; use at most {MAX_LEASE:?}", self.lease))
        } else if self.timeout.is_zero() {
            ("timeout", "is 0; give a time above zero".into())
        } else {
            return Ok(());
        };
        Err(ConfigError::new(format_args!("sale {:?}", self.name), setting, problem))
    }
}
