//! One rate limit, one stock and one backlog for a fleet, on Redis or Valkey.
//!
//! Everything starts from a [`Redis`]: a single server, a Cluster, or a primary that Sentinel watches.
//!
//! | Feature | Gives |
//! |---|---|
//! | `limits` (default) | a store for `tower-weir`'s rate limits |
//! | `stock` | flash-sale stock for `tower-weir-stock` |
//! | `backlog` | a store for `tower-weir-backlog`, on Streams |
//! | `tls` | `rediss://` addresses |

#[cfg(feature = "backlog")]
mod backlog;
mod connection;
#[cfg(feature = "limits")]
mod limits;
#[cfg(feature = "stock")]
mod stock;

#[cfg(feature = "backlog")]
pub use backlog::RedisBacklog;
pub use connection::{Error, ErrorKind, Redis, RedisBuilder, Script};
#[cfg(feature = "limits")]
pub use limits::RedisLimits;
#[cfg(feature = "stock")]
pub use stock::{OpenSaleError, RedisStock, RedisStockBuilder};
