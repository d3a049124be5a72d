//! Stop calling a backend that is failing or slow, and resume automatically when it recovers.
//!
//! ```
//! use std::time::Duration;
//! use tower_weir::CircuitBreakerLayer;
//!
//! let breaker = CircuitBreakerLayer::builder()
//!     .name("payments")
//!     .minimum_calls(10)
//!     .failure_rate(0.5)
//!     .slow_call(Duration::from_secs(3))
//!     .open_for(Duration::from_secs(5))
//!     .on_state_change(|change| println!("{:?} is now {:?}", change.key, change.to))
//!     .build()?;
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! When too many calls fail or are slow, the circuit *opens*, and calls are refused at once with a 503. After a while
//! it lets a few trial calls through, called *probes*. If those succeed, the circuit *closes* again.
//!
//! **Set [`slow_call`](CircuitBreakerBuilder::slow_call), below any timeout further out.** Otherwise calls that hang
//! are never counted: a cancelled call counts as slow if it has run longer than `slow_call`, and is ignored if not.
//!
//! Mount the breaker outside any queue, so that requests do not wait only to be refused by an open circuit.
//!
//! The breaker judges an HTTP call by the response's head, and a gRPC call by its status, in the headers or the
//! trailers. It counts only the backend's own faults. It ignores bad requests, refusals by layers further in, and
//! refusals by the backend that say when to retry.

mod builder;
mod call;
mod circuit;
mod layer;
#[cfg(test)]
mod loom_tests;
mod machine;
mod window;

pub use builder::CircuitBreakerBuilder;
pub use call::Outcome;
pub use circuit::{Circuit, StateChange};
pub use layer::{CircuitBreaker, CircuitBreakerLayer};
pub use machine::CircuitState;
