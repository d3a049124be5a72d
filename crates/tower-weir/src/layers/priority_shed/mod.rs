//! Keep serving important requests under overload by refusing the least important ones first.
//!
//! ```
//! use std::time::Duration;
//! use tower::ServiceBuilder;
//! use tower_weir::{ConcurrencyLimitLayer, Priority, PriorityShedLayer};
//!
//! let workers = ConcurrencyLimitLayer::builder().limit(64).queue(256, Duration::from_millis(200)).build()?;
//! let shed = PriorityShedLayer::builder()
//!     .pressure(workers.pressure())
//!     .classify(|head| if head.uri().path() == "/checkout" { Priority::HIGH } else { Priority::NORMAL })
//!     .build()?;
//! let stack = ServiceBuilder::new().layer(shed).layer(workers);
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! Mount the shedder outside the layers whose [`Pressure`](crate::Pressure) it reads, so that their queues use the same
//! priorities.
//!
//! It works best in front of a limit that has a queue. It then sheds only while requests are waiting, so no capacity is
//! wasted, and an important request can wait for the next free slot. Without a queue, the shedder has to keep some
//! slots empty for important requests.
//!
//! # When it sheds
//!
//! Shedding starts when the pressure's average over about half a second reaches 0.85, or when the current pressure
//! reaches 1.5. It stops when the average falls below 0.7.
//!
//! While the layer is shedding, the current pressure decides what share of each priority is refused with a 503. The
//! share rises from none to all across these ranges:
//!
//! | Priority | Pressure of a queue | Any other pressure |
//! |---|---|---|
//! | `BACKGROUND` | 1.0 to 1.05 | 0.8 to 0.84 |
//! | `LOW` | 1.05 to 1.1 | 0.84 to 0.88 |
//! | `NORMAL` | 1.1 to 1.3 | 0.88 to 0.96 |
//! | `HIGH` | not shed; the queue decides | 1.0 to 1.5 |
//! | `CRITICAL` | not shed; the queue decides | never shed |
//!
//! These thresholds do not apply to the pressure of an [`OutboundLayer`](crate::chain::OutboundLayer). With that
//! pressure, the layer immediately sheds exactly the requests that the downstream service would refuse.

mod builder;
mod cohort;
mod depth;
mod forecast;
mod layer;
#[cfg(test)]
mod loom_tests;
mod shares;

pub use builder::PriorityShedBuilder;
pub use layer::{PriorityShed, PriorityShedLayer};
