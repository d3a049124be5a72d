//! The contract of a [`Store`], in which several processes share a rate limit's budgets or a concurrency limit's slots.

mod call;
mod contract;
mod error;
mod health;
mod leases;
mod overrides;
mod record;
mod when_down;

pub use call::{Call, Operation, Stamp};
pub use contract::{Answer, Outcome, Standing, Store, StoreFuture};
pub use error::StoreError;
pub(crate) use health::Health;
pub use leases::{Claim, ClaimOutcome, Lease, LeaseCall, LeaseFuture, LeaseStore};
pub use overrides::{OverrideEntry, OverrideFuture, OverridePage, OverrideStore};
pub use record::Record;
pub use when_down::WhenStoreDown;

pub use crate::request::quota::Algorithm;
