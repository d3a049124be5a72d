//! Caps how many requests are in progress at once.
//!
//! A slot returns when the response's head is ready, so a streaming body is not counted unless you ask for
//! [`hold_through_body`](ConcurrencyLimitBuilder::hold_through_body). Without a
//! [`queue`](ConcurrencyLimitBuilder::queue), a request that finds no free slot is refused at once, whatever its
//! priority. Work that does not go through tower can [`acquire`](ConcurrencyLimitLayer::acquire) a slot too.
//!
//! Each process counts on its own, unless the limit has a [`store`](ConcurrencyLimitBuilder::store). A WebSocket counts
//! only if its handler keeps an [`UpgradeSlot`].
//!
//! ```
//! use std::time::Duration;
//! use tower_weir::ConcurrencyLimitLayer;
//!
//! let workers = ConcurrencyLimitLayer::builder().limit(64).queue(256, Duration::from_millis(200)).build()?;
//! assert_eq!(workers.stats().limit, Some(64));
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```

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
