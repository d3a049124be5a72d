//! Implement a store of your own, through which several processes share their limits.
//!
//! To use Redis or Memcached you do not need this module: see the crates `tower-weir-redis` and `tower-weir-memcached`.
//!
//! | To share | Implement |
//! |---|---|
//! | rate limits | [`Store`]; [`Record`] runs the algorithms for you if your store only reads and writes bytes |
//! | concurrency limits | [`LeaseStore`], and return it from [`Store::leases`] |
//! | bans and per-key quotas | [`OverrideStore`], and return it from [`Store::overrides`] |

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
