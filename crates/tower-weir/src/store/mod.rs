//! Where the state of each key is kept: in this process, or in a [`Store`] that several share.

mod call;
mod carry_over;
mod configure;
mod contract;
mod lateness;
mod ledger;
mod lookup;
mod map;
mod memory;
pub(crate) mod plan;
mod record;
mod shortcuts;
mod slots;
mod table;

pub use call::{Call, Operation};
pub(crate) use configure::{Layout, NamedPlan, Overrides};
pub use contract::{Answer, Outcome, Stamp, Standing, Store, StoreError, StoreFuture};
pub(crate) use memory::{Ask, Memory};
pub(crate) use plan::{Decision, Plan, PlanId, QuotaStatus};
pub use record::Record;
pub(crate) use slots::{Census, Expires, Fingerprint, Full, Place, Slots};
pub(crate) use table::{Contents, DEFAULT_MAX_KEYS, KeyTable};

pub use crate::quota::Algorithm;
