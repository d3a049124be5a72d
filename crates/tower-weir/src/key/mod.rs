//! Who a request comes from.
//!
//! A key is only as good as its source. A client can write any header, so key by one only where your sign-in or your
//! gateway has set it; otherwise use an [`extension`] or the [`address`].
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

mod address;
mod forwarded;
mod keying;
mod source;
mod value;

pub use address::{ClientAddress, address};
pub(crate) use keying::Keying;
pub use keying::WhenMissing;
pub(crate) use source::Origin;
#[cfg(feature = "axum")]
pub use source::route;
pub use source::{KeySource, extension, from_fn, header, host};
pub use value::Key;
