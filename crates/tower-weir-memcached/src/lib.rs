//! Share rate limits between the instances of a service, through Memcached 1.6.18 or later.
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
//!
//! Memcached can lose data. After a restart or an eviction, the affected keys get their whole quota back.
//!
//! Memcached also has no clock that the limits could use, so windows follow the clocks of your hosts. Keep those
//! synchronized. For the same reason, only fixed, calendar and sliding windows are supported.

mod address;
mod config;
mod item;
mod limits;
mod server;

pub use config::ConfigError;
pub use limits::MemcachedLimits;
