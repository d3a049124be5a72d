//! Lets requests out at a steady rate, and makes the rest wait their turn.
//!
//! A request that would wait too long is refused at once. Higher priorities go first, so a waiter can still be
//! overtaken, and is then refused when its time is up.
//!
//! ```
//! use std::time::Duration;
//! use tower_weir::LeakyQueueLayer;
//!
//! let queue = LeakyQueueLayer::builder()
//!     .rate(500, Duration::from_secs(1))
//!     .capacity(1000)
//!     .max_wait(Duration::from_secs(2))
//!     .build()?;
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! With a key, this is nginx's `limit_req`:
//!
//! | nginx | `without_delay` | `capacity` |
//! |---|---|---|
//! | `burst=B` | 1 | B |
//! | `burst=B nodelay` | B + 1 | 0 |
//! | `burst=B delay=D` | D + 1 | B - D |

mod builder;
mod layer;
#[cfg(test)]
mod loom_tests;
mod shaper;

pub use builder::LeakyQueueBuilder;
pub use layer::{LeakyQueue, LeakyQueueLayer};
