//! A rate limit's plans, overrides and budgets, in this process.

mod carried;
mod configure;
mod memory;
mod plan_keys;
mod shard;
mod shortcuts;
mod timer_catch_up;

pub(super) use carried::QuotaHold;
pub use configure::OverrideSource;
pub(super) use configure::{Layout, Local, NamedPlan, Overrides, name_of};
pub(super) use memory::Details;
