//! Level 4: each layer's builder, decision and handle. No layer imports another.

#![allow(missing_debug_implementations, private_interfaces, reason = "only sealed traits can name a gate or a permit")]

pub mod chain;
pub mod circuit_breaker;
pub mod concurrency_limit;
#[cfg(feature = "connections")]
pub mod connections;
pub mod custom;
pub mod degrade;
pub mod leaky_queue;
pub mod priority_shed;
pub mod rate_limit;
#[cfg(feature = "retry")]
pub mod retry;
