//! The contract of a [`Store`], in which several processes share a rate limit's budgets.

mod call;
mod contract;
mod record;

pub use call::{Call, Operation, Stamp};
pub use contract::{Answer, Outcome, Standing, Store, StoreError, StoreFuture};
pub use record::Record;

pub use crate::request::quota::Algorithm;
