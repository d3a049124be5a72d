//! A rate limit whose budgets are in a [`Store`](crate::store::Store).
//!
//! The limiter's own memory still holds the plans and overrides, and is the local limit while the store fails.

mod admit;
mod budgets;
mod decide;
mod exhausted;
mod health;
mod methods;
#[cfg(test)]
mod models;
mod remote;
mod settings;
mod turn;

pub(super) use budgets::Receipt;
pub(super) use remote::Remote;
pub(super) use settings::StoreSettings;
pub use settings::WhenStoreDown;
pub(super) use turn::Turn;
