//! Identify the caller of each request, so that every caller gets a separate limit.
//!
//! ```
//! use std::time::Duration;
//! use tower_weir::{Quota, RateLimitLayer, key};
//!
//! // Each API key has a budget. Anonymous callers have one for each address.
//! let layer = RateLimitLayer::builder()
//!     .key(key::header("x-api-key").or(key::address().trusted_proxies(["10.0.0.0/8"])))
//!     .quota(Quota::token_bucket(100, Duration::from_secs(60)))
//!     .build()?;
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! A client can send any value in a header, and each new value gets a fresh budget. So use a header as the key only if
//! your authentication or your gateway has set or checked it. Otherwise use an [`extension`] or the client's
//! [`address`].

mod address;
mod authority;
mod forwarded;
mod keying;
mod range;
#[cfg(feature = "axum")]
mod route;
mod shape;
mod source;
mod token;
mod transition;
pub(super) mod value;

pub use address::{ClientAddress, address};
pub(crate) use keying::Keying;
pub use keying::WhenMissing;
pub use range::range;
#[cfg(feature = "axum")]
pub use route::route;
pub(crate) use shape::Shape;
pub(crate) use source::Origin;
pub use source::{KeySource, bearer, extension, from_fn, header, host};
pub use value::Key;
