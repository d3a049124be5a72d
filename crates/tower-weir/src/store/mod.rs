//! The contract of a [`Store`], in which several processes share a rate limit's budgets.

mod call;
mod contract;
mod record;

pub use call::{Call, Operation};
pub use contract::{Answer, Outcome, Stamp, Standing, Store, StoreError, StoreFuture};
pub use record::Record;

pub use crate::rate::quota::Algorithm;
