//! A rate limit whose budgets are in a [`Store`](crate::store::Store).
//!
//! The limiter's own memory still holds the plans and overrides, and is the local limit while the store fails.

mod begun;
mod budgets;
mod client;
mod decide;
mod exhausted;
#[cfg(test)]
mod loom_tests;
mod prepaid;
mod receipt;
mod settings;

pub(super) use begun::{Begun, Boxed};
pub(super) use client::{Down, Remote};
pub(super) use decide::Decided;
pub(super) use receipt::Receipt;
pub(super) use settings::StoreSettings;
