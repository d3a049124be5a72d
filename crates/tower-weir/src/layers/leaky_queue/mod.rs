//! Smooth out bursts by queueing requests and releasing them at a steady rate.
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
//! A request that would have to wait longer than `max_wait` is refused at once with a 503. Higher priorities are served
//! first, so a request that joined the queue can still be overtaken. It is then refused when its `max_wait` runs out.
//!
//! With a key, this layer works like nginx's `limit_req`. The settings translate as follows:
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
