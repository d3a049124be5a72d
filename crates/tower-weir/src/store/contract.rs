//! What a store must do.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Call, Stamp};
use super::error::StoreError;
use super::leases::LeaseStore;
use super::overrides::OverrideStore;
use crate::request::quota::Quota;

/// What [`Store::call`] gives.
pub type StoreFuture = Pin<Box<dyn Future<Output = Result<Answer, StoreError>> + Send>>;

/// Keeps what each key has spent, for several processes.
///
/// A store keeps usage and not settings: each call brings the quotas, which can differ from those of the last. The
/// limiter sees to overrides, the deadline, the failure policy and keys that are known to be exhausted.
pub trait Store: Send + Sync + 'static {
    /// Refuses a quota that this store cannot hold a key to. It is asked by `build` and by the setters, and does no I/O.
    ///
    /// The error continues a sentence about the quota, and names the mend: "is a token bucket, which ...; use ...".
    fn check(&self, quota: &Quota) -> Result<(), String>;

    /// Does one operation on all the quotas of one key, atomically and at most once.
    ///
    /// Calls for one key should take effect in the order in which their futures are first polled, so that a refund
    /// counts for the next request. A store is free to batch them. The future is polled within a tokio runtime, and is
    /// dropped at the deadline: a call that has not been sent by then must not be sent later.
    fn call(&self, call: Call) -> StoreFuture;

    /// Where this store keeps the slots of concurrency limits. By default it cannot, and their `build` refuses it.
    fn leases(&self) -> Option<Arc<dyn LeaseStore>> {
        None
    }

    /// Where this store keeps [shared overrides](crate::rate_limit::SharedOverrides). It is asked by `build`, and does
    /// no I/O. The error gives the reason that it keeps none, and the mend.
    fn overrides(&self) -> Result<Arc<dyn OverrideStore>, String> {
        Err("this store does not implement Store::overrides; use one that does, such as RedisLimits".into())
    }
}

impl<S: Store + ?Sized> Store for Arc<S> {
    fn check(&self, quota: &Quota) -> Result<(), String> {
        S::check(self, quota)
    }

    fn call(&self, call: Call) -> StoreFuture {
        S::call(self, call)
    }

    fn leases(&self) -> Option<Arc<dyn LeaseStore>> {
        S::leases(self)
    }

    fn overrides(&self) -> Result<Arc<dyn OverrideStore>, String> {
        S::overrides(self)
    }
}

/// What came of an operation. Its times count from the moment of the decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The cost is charged to every quota.
    Booked {
        /// The time that it is booked for.
        at: Stamp,
        /// How long until then.
        wait: Duration,
    },
    /// Nothing is charged.
    Refused {
        /// How long until the cost would fit.
        wait: Duration,
    },
    /// The outcome of every operation but a booking.
    Done,
}

/// Where a key stands with one quota, as in [`QuotaStatus`](crate::rate_limit::QuotaStatus).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub(crate) remaining: u64,
    pub(crate) more_in: Duration,
}

impl Standing {
    /// `remaining` requests of cost 1 would pass now, and one more after `more_in`, which is zero if there is no more
    /// to regain.
    pub fn new(remaining: u64, more_in: Duration) -> Self {
        Self { remaining, more_in }
    }

    /// How many requests of cost 1 would pass now.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// How long until one more would.
    pub fn more_in(&self) -> Duration {
        self.more_in
    }
}

/// A store's answer to a [`Call`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub(crate) outcome: Outcome,
    pub(crate) standings: Vec<Standing>,
}

impl Answer {
    /// `standings` tells where the key stands afterwards with each of the call's quotas, in their order. It may be
    /// empty, except after [`Book`](super::Operation::Book) and [`Status`](super::Operation::Status).
    pub fn new(outcome: Outcome, standings: Vec<Standing>) -> Self {
        Self { outcome, standings }
    }

    /// What came of the operation.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Where the key stands afterwards.
    pub fn standings(&self) -> &[Standing] {
        &self.standings
    }
}
