//! Write a layer of your own. You write the decision, and the layer adds keys, shadow mode, stats, metrics, hooks, and
//! refusals in both HTTP and gRPC.
//!
//! ```
//! use std::sync::Arc;
//! use std::sync::atomic::{AtomicBool, Ordering};
//! use tower_weir::custom::{Admit, Arrival, CustomLayer, Decision};
//! use tower_weir::{Reason, Rejection};
//!
//! /// Refuses writes while the disk is full.
//! struct DiskSpace {
//!     is_full: Arc<AtomicBool>,
//! }
//!
//! impl Admit for DiskSpace {
//!     fn admit(&self, arrival: &Arrival<'_>) -> Decision {
//!         if arrival.head().method().is_safe() || !self.is_full.load(Ordering::Relaxed) {
//!             return Decision::admit();
//!         }
//!         Decision::refuse(Rejection::new(Reason::SwitchedOff).with_problem("disk_full", "the disk is full"))
//!     }
//! }
//!
//! let disk = CustomLayer::builder("disk guard").build(DiskSpace { is_full: Arc::default() })?;
//! let app: axum::Router = axum::Router::new().route("/notes", axum::routing::post("saved")).layer(disk);
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```

mod admit;
mod builder;
mod figure;
mod layer;

pub use admit::{Admit, Arrival, Decision};
pub use builder::CustomBuilder;
pub use figure::Figure;
pub use layer::{Custom, CustomLayer};
