//! Limit how many requests each caller may make in a period.
//!
//! ```
//! use std::time::Duration;
//! use axum::{Router, routing::post};
//! use tower_weir::{Quota, RateLimitLayer, key};
//!
//! let per_buyer = RateLimitLayer::builder()
//!     .name("buyer")
//!     .key(key::header("x-user-id"))
//!     .quota(Quota::exact(2, Duration::from_secs(5)))
//!     .quota(Quota::fixed_window(1000, Duration::from_secs(86_400)))
//!     .build()?;
//! let app: Router = Router::new().route("/buy", post("sold")).layer(per_buyer.clone());
//!
//! // Any clone is a handle, also while traffic flows.
//! per_buyer.set_quotas([Quota::exact(5, Duration::from_secs(5))])?;
//! assert_eq!(per_buyer.limiter().status("alice")[0].remaining, 5);
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! A request over the limit gets a 429 with `Retry-After`. Each process counts on its own, unless you give the limit a
//! [`store`](RateLimitBuilder::store). To limit work that is not a tower service, use a [`RateLimiter`].
//!
//! If you use a CORS layer, mount it outside this one. Otherwise browsers cannot read the refusals, and their preflight
//! requests use up quota.

mod acquire;
mod applicant;
mod builder;
mod carry;
mod engine;
mod headers;
mod inspect;
mod layer;
mod limiter;
mod limiter_builder;
mod local;
#[cfg(test)]
mod loom_tests;
mod meter;
mod paced_body;
mod paced_stream;
mod permit;
mod ranges;
mod remote;
mod reservation;
mod settings;
mod shared;
mod tab;
mod waiting;

pub use builder::RateLimitBuilder;
pub use engine::WhenFull;
pub use headers::LegacyReset;
pub use inspect::ActiveOverride;
pub use layer::{RateLimit, RateLimitLayer};
pub use limiter::RateLimiter;
pub use limiter_builder::RateLimiterBuilder;
pub use local::OverrideSource;
pub use meter::Meter;
pub use paced_body::PacedBody;
pub use paced_stream::PacedStream;
pub use reservation::Reservation;
pub use shared::{Override, OverrideError, SharedOverrides};

pub use crate::rate::plan::QuotaStatus;
pub use crate::request::quota::CalendarUnit;
pub use crate::store::WhenStoreDown;
