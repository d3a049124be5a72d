//! Limit how many requests are in progress at once.
//!
//! ```
//! use std::time::Duration;
//! use tower_weir::ConcurrencyLimitLayer;
//!
//! let workers = ConcurrencyLimitLayer::builder().limit(64).queue(256, Duration::from_millis(200)).build()?;
//! assert_eq!(workers.stats().limit, Some(64));
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! Each request holds a slot while it runs. Without a [`queue`](ConcurrencyLimitBuilder::queue), a request that finds
//! no free slot is refused at once with a 503, whatever its priority. If you do not know the right limit, use an
//! [`Adaptive`] one.
//!
//! A slot is freed as soon as the response's head is ready. To count a streaming body too, set
//! [`hold_through_body`](ConcurrencyLimitBuilder::hold_through_body). To count a WebSocket, keep an [`UpgradeSlot`] in
//! its handler. Work that does not go through tower can [`acquire`](ConcurrencyLimitLayer::acquire) a slot directly.
//!
//! Each process counts on its own, unless you give the limit a [`store`](ConcurrencyLimitBuilder::store).

mod adaptive;
mod builder;
mod custody;
mod fleet;
mod layer;
#[cfg(test)]
mod loom_tests;
mod per_key;
mod permit;
mod plans;
mod pool;
mod slot;
mod timing;
mod upgrade;

pub use adaptive::{Adaptive, Algorithm, Outcome, Sample};
pub use builder::ConcurrencyLimitBuilder;
pub use layer::{ConcurrencyLimit, ConcurrencyLimitLayer};
pub use permit::Permit;
pub use upgrade::UpgradeSlot;

pub use crate::store::WhenStoreDown;
