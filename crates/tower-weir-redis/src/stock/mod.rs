//! Flash-sale stock, on one server or spread over several independent ones.
//!
//! Tickets never move: a hash of the buyer's id names the one server that can issue theirs, so no failure can give
//! them two. Items move instead, when that server runs short.

mod builder;
mod error;
mod health;
mod opening;
mod restocker;
mod sale;
mod shard;
mod view;
mod winners;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower_weir_stock::{Restocked, Stock, StockError, StockFuture, Ticket, check};

pub use builder::RedisStockBuilder;
pub use error::{OpenSaleError, OpenSaleErrorKind};
pub use restocker::RedisRestocker;
use sale::Sale;
use shard::{Answer, Order};

/// A [`Stock`] that many instances share, kept on 1 to 64 Redis servers. Open it once at start-up, and clone it.
///
/// It can oversell if a server loses a write that it has acknowledged. To prevent that, give the servers
/// `appendonly yes`, `appendfsync always` and `maxmemory-policy noeviction`, which [`warnings`](Self::warnings)
/// checks. If they can fail over, also set [`wait_for_replicas`](RedisStockBuilder::wait_for_replicas).
///
/// A restock needs only the first server. To restock from a program that does not sell, use [`RedisRestocker`].
///
/// ```no_run
/// use tower_weir_redis::{Redis, RedisStock};
/// use tower_weir_stock::Stock;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let servers = [Redis::open("redis://10.0.0.1")?, Redis::open("redis://10.0.0.2")?];
/// let stock = RedisStock::builder("boots", 1000).servers(servers).open().await?;
/// let ticket = stock.claim("ada", 1).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct RedisStock {
    sale: Arc<Sale>,
    timeout: Duration,
    warnings: Arc<[String]>,
}

impl RedisStock {
    /// Lists the servers' settings that could lose tickets, as found on opening. Each was also logged as a warning.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn issue<'a>(&'a self, order: Order<'a>) -> StockFuture<'a, Ticket> {
        let checked = check::buyer(order.buyer).and(check::quantity(order.quantity));
        match checked.and(order.hold.map_or(Ok(()), check::hold)).err().or_else(|| self.sale.local_refusal(order.buyer))
        {
            Some(refusal) => StockFuture::now(Err(refusal)),
            None => self.in_time(self.sale.issue(order)),
        }
    }

    fn for_buyer<'a, T>(&self, buyer: &str, call: impl Future<Output = Answer<T>> + Send + 'a) -> StockFuture<'a, T> {
        match check::buyer(buyer) {
            Ok(()) => self.in_time(call),
            Err(refusal) => StockFuture::now(Err(refusal)),
        }
    }

    fn in_time<'a, T>(&self, call: impl Future<Output = Answer<T>> + Send + 'a) -> StockFuture<'a, T> {
        let timeout = self.timeout;
        StockFuture::later(async move {
            let late = |_| Err(StockError::Unavailable { cause: format!("no certain answer within {timeout:?}") });
            tokio::time::timeout(timeout, call).await.unwrap_or_else(late)
        })
    }
}

impl Stock for RedisStock {
    fn claim<'a>(&'a self, buyer: &'a str, quantity: u64) -> StockFuture<'a, Ticket> {
        self.issue(Order { buyer, quantity, hold: None })
    }

    fn hold<'a>(&'a self, buyer: &'a str, quantity: u64, time: Duration) -> StockFuture<'a, Ticket> {
        self.issue(Order { buyer, quantity, hold: Some(time) })
    }

    fn confirm<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, Ticket> {
        self.for_buyer(buyer, self.sale.home(buyer).confirm(buyer, number))
    }

    fn release<'a>(&'a self, buyer: &'a str, number: u64) -> StockFuture<'a, bool> {
        self.for_buyer(buyer, self.sale.home(buyer).release(buyer, number))
    }

    fn ticket<'a>(&'a self, buyer: &'a str) -> StockFuture<'a, Option<Ticket>> {
        match check::buyer(buyer).ok().and_then(|()| self.sale.local_refusal(buyer)) {
            Some(StockError::SoldOut { .. }) => StockFuture::now(Ok(None)),
            _ => self.for_buyer(buyer, self.sale.ticket(buyer)),
        }
    }

    fn left(&self) -> StockFuture<'_, u64> {
        self.in_time(async { Ok(self.sale.survey().await.left()?.min(self.total())) })
    }

    fn total(&self) -> u64 {
        self.sale.first().total()
    }

    fn restock<'a>(&'a self, id: &'a str, quantity: u64) -> StockFuture<'a, Restocked> {
        self.in_time(self.sale.first().restock(id, quantity))
    }
}

impl fmt::Debug for RedisStock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStock").field("total", &self.total()).finish_non_exhaustive()
    }
}
