//! Shed load together across services that call each other, so that none works on a request that a later one will
//! refuse.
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
//!
//! Mount an [`InboundLayer`] outermost on each server. Mount an [`OutboundLayer`] on each client, with a separate layer
//! for each service that you call.
//!
//! Every call that a handler makes then carries the request's [`Context`]: its priority, its cohort and its remaining
//! time. The *cohort* ranks the request's user within its priority, so that all the services shed the same users.
//!
//! In the other direction, an overloaded service puts its *cut-off* on each response. The cut-off says which priorities
//! and cohorts the service would refuse, so that its callers can stop sending them.
//!
//! An inbound layer trusts nobody by default. It ignores a caller's context, and sends it no cut-off, until you allow
//! that caller with a method such as [`trust_peers`](InboundBuilder::trust_peers).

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
