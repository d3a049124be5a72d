//! Rate limits that a fleet shares through Memcached 1.6.18 or later.
//!
//! Memcached keeps nothing for sure: a restart or an eviction gives the keys that it held their whole quota again. It
//! has no clock to decide by either, so windows follow the clocks of your hosts. Keep those in step.
//!
//! ```
//! use std::time::Duration;
//! use tower_weir::{Quota, RateLimitLayer, key};
//! use tower_weir_memcached::MemcachedLimits;
//!
//! let limit = RateLimitLayer::builder()
//!     .name("api")
//!     .key(key::header("x-user-id"))
//!     .quota(Quota::sliding_window(100, Duration::from_secs(60), 60))
//!     .store(MemcachedLimits::new(["cache-1:11211", "cache-2:11211"])?)
//!     .build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod config;
mod item;
mod limits;
mod server;

pub use config::ConfigError;
pub use limits::MemcachedLimits;
