//! Share limits, stock and a backlog between the instances of a service, through Redis or Valkey.
//!
//! First create a [`Redis`] connection to a single server, a Cluster, or a primary that Sentinel monitors. Then pass it
//! to one of the stores below. Each has an example on its page.
//!
//! | Feature | What it adds |
//! |---|---|
//! | `limits` (default) | `RedisLimits`, a store for the rate limits and concurrency limits of `tower-weir` |
//! | `stock` | `RedisStock`, a flash-sale stock for `tower-weir-stock` |
//! | `backlog` | `RedisBacklog`, a store for `tower-weir-backlog` that uses Redis Streams |
//! | `tls` | support for `rediss://` addresses |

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
pub use stock::{OpenSaleError, OpenSaleErrorKind, RedisRestocker, RedisStock, RedisStockBuilder};
