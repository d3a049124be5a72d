//! Lets a feature step aside, and answers for it with its last good reply or a fallback.
//!
//! It steps in when the feature is switched off, by hand or by pressure, and the backend is then not called at all. It
//! also steps in when the backend fails, when a layer further in refuses with a 5xx, and when a
//! [`time_budget`](DegradeBuilder::time_budget) runs out. Mount it outermost, so that it sees those refusals.
//!
//! Its replies carry `x-degraded: stale` or `x-degraded: fallback`, and a [`Degraded`] extension. With neither to
//! give, a feature that is off answers 503, and a failure reaches the caller as it was.
//!
//! With [`merge_reads`](DegradeBuilder::merge_reads), identical GETs that overlap make one call.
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
