//! Gives each request a priority, and refuses the lowest first as pressure rises.
//!
//! Mount it outside the layers whose [`Pressure`](crate::Pressure) it reads. Their queues then obey the same
//! priorities. It works best on a limit with a queue: it sheds only while requests wait, so no capacity is wasted, and
//! an important request waits for the next free slot. Without a queue it must keep some slots empty instead.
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
//! # When it sheds
//!
//! Shedding starts once the pressure's average over about half a second reaches 0.85, or the pressure itself 1.5. It
//! stops when the average is back under 0.7. In between, the pressure of the moment decides how much of each priority
//! is shed, from none to all over these ranges:
//!
//! | Priority | Pressure of a queue | Any other pressure |
//! |---|---|---|
//! | `BACKGROUND` | 1.0 to 1.05 | 0.8 to 0.84 |
//! | `LOW` | 1.05 to 1.1 | 0.84 to 0.88 |
//! | `NORMAL` | 1.1 to 1.3 | 0.88 to 0.96 |
//! | `HIGH` | left to the queue | 1.0 to 1.5 |
//! | `CRITICAL` | left to the queue | never |
//!
//! The pressure of an [`OutboundLayer`](crate::chain::OutboundLayer) is different: it sheds at once, and exactly what the
//! service behind it would refuse.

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
