//! A rate limit whose budgets are in a [`Store`](crate::store::Store).
//!
//! The limiter's own memory still holds the plans and overrides, and is the local limit while the store fails.

mod acquire_future;
mod admit;
mod budgets;
mod client;
mod decide;
mod exhausted;
mod health;
#[cfg(test)]
mod loom_tests;
mod methods;
mod settings;

pub(super) use acquire_future::AcquireFuture;
pub(super) use budgets::Receipt;
pub(super) use client::Remote;
pub(super) use settings::StoreSettings;
pub use settings::WhenStoreDown;
