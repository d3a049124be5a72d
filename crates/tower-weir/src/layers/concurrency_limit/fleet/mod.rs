//! A concurrency limit whose slots are leases in a [`LeaseStore`](crate::store::LeaseStore).
//!
//! A request gets its lease first, and then a slot of this process's pool. The pool has the same limits, so it refuses
//! only when the store has failed or has lost leases.

mod client;
mod keeper;
mod ledger;
mod settings;
mod verdict;

pub(super) use keeper::HeldLease;
pub(super) use settings::FleetSettings;
pub(super) use verdict::Fleet;
