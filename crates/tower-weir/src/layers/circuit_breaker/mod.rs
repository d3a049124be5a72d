//! Stops calling a backend that is failing or slow, and finds out by itself when it is back.
//!
//! Put it outside any queue, so that nobody waits in line to hear that the circuit is open. It judges HTTP at the
//! response's head, and gRPC at its status, in the headers or the trailers. It counts only the backend's own faults: not
//! a bad request, a refusal by a layer further in, or a refusal by the backend that says when to come back.
//!
//! A call that is cancelled counts as slow if it had run past [`slow_call`](CircuitBreakerBuilder::slow_call), and is
//! ignored otherwise. Set it, below any timeout further out, or calls that hang will never be counted.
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
