//! Where the state of each key is kept.

mod lateness;
mod ledger;
mod map;
mod memory;
mod plan;
mod shortcuts;
mod slots;
mod table;

pub(crate) use memory::{Ask, Memory};
pub use plan::QuotaStatus;
pub(crate) use plan::{Decision, Plan, PlanId};
pub(crate) use slots::{Census, Expires, Fingerprint, Full, Place, Slots};
pub(crate) use table::{Contents, DEFAULT_MAX_KEYS, KeyTable};
