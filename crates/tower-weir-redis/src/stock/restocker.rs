use std::sync::Arc;

use tower_weir_stock::{Restocked, StockError};

use super::error::OpenSaleErrorKind;
use super::opening::Part;
use super::shard::Shard;
use crate::Redis;

/// Adds items to a [`RedisStock`](super::RedisStock) from outside, such as from an operator's tool.
///
/// It needs only the sale's name and its first server: not its total, and not its other servers. It never creates a
/// sale.
///
/// ```no_run
/// use tower_weir_redis::{Redis, RedisRestocker};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let boots = RedisRestocker::new(Redis::open("redis://10.0.0.1")?, "boots");
/// let restocked = boots.restock("delivery-4711", 500).await?;
/// println!("the total is now {}", restocked.total());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RedisRestocker {
    redis: Redis,
    sale: Arc<str>,
}

impl RedisRestocker {
    /// Prepares to restock the sale called `name`. `first_server` is the first of the servers that it opened with.
    pub fn new(first_server: Redis, name: impl Into<String>) -> Self {
        Self { redis: first_server, sale: name.into().into() }
    }

    /// Makes a restock wait until this many replicas have it. Give the same number as the sale's
    /// [`wait_for_replicas`](super::RedisStockBuilder::wait_for_replicas). The default is 0.
    pub fn wait_for_replicas(self, replicas: u32) -> Self {
        Self { redis: self.redis.with_replicas(replicas), ..self }
    }

    /// Does what [`Stock::restock`](tower_weir_stock::Stock::restock) does, and shares its ids.
    ///
    /// The answer is also [`StockError::RestockRefused`] if the server has no such sale, is not the sale's first, or
    /// keeps the sale in a newer format. This makes two calls, each within the server's timeout, and then waits up to
    /// 1 s for instances to stop answering "sold out".
    pub async fn restock(&self, id: &str, quantity: u64) -> Result<Restocked, StockError> {
        let (part, mark) = Part::find_first(self.redis.clone(), self.sale.clone()).await.map_err(|error| {
            let cause = error.to_string();
            match error.kind() {
                OpenSaleErrorKind::Unavailable => StockError::Unavailable { cause },
                _ => StockError::RestockRefused { cause },
            }
        })?;
        Shard::new(part, mark).restock(id, quantity).await
    }
}
