//! Answer from a cache or a fallback when a feature fails, or when it is switched off to make room for more important
//! work.
//!
//! ```
//! use std::time::Duration;
//! use axum::{Router, routing::{get, post}};
//! use tower_weir::{ConcurrencyLimitLayer, DegradeLayer};
//!
//! let checkout = ConcurrencyLimitLayer::builder().limit(64).queue(256, Duration::from_millis(200)).build()?;
//! let reviews = DegradeLayer::builder()
//!     .name("reviews")
//!     .pressure(checkout.pressure())
//!     .last_good(Duration::from_secs(600))
//!     .fallback(|_head, _cause| http::Response::new("[]".into()))
//!     .build()?;
//! let app: Router = Router::new()
//!     .route("/checkout", post("paid").layer(checkout))
//!     .route("/reviews", get(r#"["Fine."]"#).layer(reviews));
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! The layer answers in the backend's place in these cases:
//!
//! - The feature is switched off, by hand or because the pressure is high. The backend is then not called at all.
//! - The backend fails.
//! - A layer further in refuses the request with a 5xx. Mount Degrade outermost, so that it sees those refusals.
//! - The [`time_budget`](DegradeBuilder::time_budget) runs out.
//!
//! It sends the [last good response](DegradeBuilder::last_good) if it has one, and otherwise your
//! [fallback](DegradeBuilder::fallback). These responses have the header `x-degraded: stale` or `x-degraded: fallback`,
//! and a [`Degraded`] extension. If the layer has neither, a feature that is off answers 503, and a failure reaches the
//! caller unchanged.
//!
//! The fallback is called for every method. On a route that accepts writes, decline those, or they appear to succeed.
//!
//! With [`merge_reads`](DegradeBuilder::merge_reads), the layer also merges concurrent identical GETs into one backend
//! call.

mod builder;
mod cache;
mod cache_rules;
mod credentials;
mod entries;
mod failover;
mod fallbacks;
mod feature;
mod following;
mod gate;
mod head_snapshot;
mod in_flight;
mod layer;
#[cfg(test)]
mod loom_tests;
mod merge;
mod read;
mod recorder;
mod stored;
mod substitute;
mod target;
mod uri;
mod validators;

pub use builder::DegradeBuilder;
pub use feature::Switch;
pub use layer::{Degrade, DegradeFuture, DegradeLayer};
pub use substitute::{Cause, Degraded};
