//! Lets services that call each other shed together.
//!
//! Mount an [`InboundLayer`] outermost on each server, and an [`OutboundLayer`] on each client, one for each service
//! that you call. A request's priority, its user's cohort and its time left then reach every call that its handler
//! makes, and an overloaded service's cut-off comes back on its replies.
//!
//! ```
//! use std::time::Duration;
//! use axum::{Router, routing::get};
//! use tower::ServiceBuilder;
//! use tower_weir::chain::{InboundLayer, OutboundLayer};
//! use tower_weir::{Adaptive, ConcurrencyLimitLayer, PriorityShedLayer};
//!
//! # let transport = tower::service_fn(async |_: http::Request<String>| Ok::<_, std::io::Error>(http::Response::new(String::new())));
//! let to_stock = OutboundLayer::builder().name("stock").build()?;
//! let stock_client = ServiceBuilder::new().layer(to_stock.for_client()).service(transport);
//!
//! let workers =
//!     ConcurrencyLimitLayer::builder().adaptive(Adaptive::default()).queue(256, Duration::from_millis(200)).build()?;
//! // This route needs the stock service, so it refuses at once whatever that service would refuse.
//! let shed = PriorityShedLayer::builder().pressure(workers.pressure()).pressure(to_stock.pressure()).build()?;
//! let app: Router = Router::new()
//!     .route("/offer", get("..").layer(ServiceBuilder::new().layer(shed).layer(workers)))
//!     .layer(InboundLayer::builder().trust_peers(["10.0.0.0/8"]).build()?);
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```

mod endpoint;
mod endpoints;
mod inbound;
mod inbound_builder;
mod outbound;
mod outbound_builder;
mod retry_throttle;

pub use inbound::{Inbound, InboundLayer};
pub use inbound_builder::InboundBuilder;
pub use outbound::{Outbound, OutboundLayer};
pub use outbound_builder::OutboundBuilder;

pub use crate::request::chain::{Context, Scoped};
