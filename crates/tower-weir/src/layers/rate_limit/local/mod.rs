//! A rate limit's plans, overrides and budgets, in this process.

mod configure;
mod ledger;
mod lookup;
mod memory;
mod shortcuts;
mod timer_catch_up;

pub(super) use configure::{Layout, NamedPlan, Overrides};
pub(super) use memory::Memory;
