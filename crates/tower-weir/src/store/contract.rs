//! What a store must do.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::call::{Call, Stamp};
use super::error::StoreError;
use super::leases::LeaseStore;
use super::overrides::OverrideStore;
use crate::request::quota::Quota;

/// The future that [`Store::call`] returns.
pub type StoreFuture = Pin<Box<dyn Future<Output = Result<Answer, StoreError>> + Send>>;

/// Shared storage for the usage of each key, so that several processes can enforce one rate limit.
///
/// A store keeps usage, not settings. Each call includes the quotas to apply, and they can differ from those of the
/// previous call. The limiter takes care of overrides, timeouts and store failures, and remembers which keys have run
/// out of quota.
pub trait Store: Send + Sync + 'static {
    /// Returns an error if this store cannot enforce `quota`. `build` and the setters call it, and it must do no I/O.
    ///
    /// The error text is appended to a description of the quota, and should say how to fix the problem. For example:
    /// "is a token bucket, which ...; use ...".
    fn check(&self, quota: &Quota) -> Result<(), String>;

    /// Performs one operation on all the quotas of one key, atomically and at most once.
    ///
    /// Calls for one key should take effect in the order in which their futures are first polled, so that the next
    /// request benefits from a refund. The store may batch calls.
    ///
    /// The future is polled inside a tokio runtime, and is dropped at the call's deadline. A call that has not been
    /// sent by then must not be sent later.
    fn call(&self, call: Call) -> StoreFuture;

    /// Returns the part of this store that holds the slots of concurrency limits.
    ///
    /// The default is `None`, which makes a concurrency limit's `build` fail with this store.
    fn leases(&self) -> Option<Arc<dyn LeaseStore>> {
        None
    }

    /// Returns the part of this store that holds [shared overrides](crate::rate_limit::SharedOverrides). `build` calls
    /// it, and it must do no I/O.
    ///
    /// The default returns an error. An error should say why the store cannot hold overrides, and what to do instead.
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

/// The result of an [`Operation`](super::Operation). Waits are measured from the moment at which the store decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The booking succeeded, and its cost was charged to every quota.
    Booked {
        /// The time that the booking is for.
        at: Stamp,
        /// How long the caller must wait until that time.
        wait: Duration,
    },
    /// The booking was refused, and nothing was charged.
    Refused {
        /// How long until every quota has room for the cost.
        wait: Duration,
    },
    /// The result of every operation other than a booking.
    Done,
}

/// How much of one quota a key has left. Users see it as a [`QuotaStatus`](crate::rate_limit::QuotaStatus).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub(crate) remaining: u64,
    pub(crate) more_in: Duration,
    pub(crate) is_locked_out: bool,
}

impl Standing {
    /// Creates a standing in which `remaining` requests of cost 1 would pass now, and one more would after `more_in`.
    ///
    /// Pass zero for `more_in` if the key already has its whole quota.
    pub fn new(remaining: u64, more_in: Duration) -> Self {
        Self { remaining, more_in, is_locked_out: false }
    }

    /// Creates the standing of a key that is locked out, and whose next request would pass after `more_in`.
    pub fn locked_out(more_in: Duration) -> Self {
        Self { remaining: 0, more_in, is_locked_out: true }
    }

    /// Returns how many requests of cost 1 would pass now.
    pub fn remaining(&self) -> u64 {
        self.remaining
    }

    /// Returns how long until one more request would pass.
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
    /// Creates an answer.
    ///
    /// `standings` says what the key has left after the operation, with one entry for each of the call's quotas, in the
    /// same order. It is required for [`Book`](super::Operation::Book) and [`Status`](super::Operation::Status), and
    /// may be empty for the other operations.
    pub fn new(outcome: Outcome, standings: Vec<Standing>) -> Self {
        Self { outcome, standings }
    }

    /// Returns the result of the operation.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Returns what the key has left of each quota after the operation.
    pub fn standings(&self) -> &[Standing] {
        &self.standings
    }
}
