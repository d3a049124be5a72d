//! One rate limit, one stock and one backlog for a fleet, on Redis or Valkey.
//!
//! Everything starts from a [`Redis`]: a single server, a Cluster, or a primary that Sentinel watches.
//!
//! | Feature | Gives |
//! |---|---|
//! | `limits` (default) | a store for `tower-weir`'s rate limits and concurrency limits |
//! | `stock` | flash-sale stock for `tower-weir-stock` |
//! | `backlog` | a store for `tower-weir-backlog`, on Streams |
//! | `tls` | `rediss://` addresses |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "backlog")]
mod backlog;
mod config;
mod connection;
#[cfg(any(feature = "backlog", feature = "stock"))]
mod durability;
#[cfg(feature = "limits")]
mod leases;
#[cfg(feature = "limits")]
mod limits;
#[cfg(feature = "limits")]
mod overrides;
#[cfg(feature = "stock")]
mod stock;
#[cfg(any(feature = "backlog", feature = "limits", feature = "stock"))]
mod unique;

#[cfg(feature = "backlog")]
pub use backlog::RedisBacklog;
pub use config::ConfigError;
#[doc(hidden)]
pub use connection::Script;
pub use connection::{Error, ErrorKind, Redis, RedisBuilder};
#[cfg(feature = "limits")]
pub use limits::RedisLimits;
#[cfg(feature = "stock")]
pub use stock::{OpenSaleError, OpenSaleErrorKind, RedisStock, RedisStockBuilder};
