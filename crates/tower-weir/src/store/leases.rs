//! What a store must do for a concurrency limit.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::Instant;

use super::error::StoreError;
use crate::base::name::Name;
use crate::request::key::Key;

/// The future that [`LeaseStore::call`] returns. Its output has one outcome for each claim, in the same order.
///
/// After an error, the call may still have taken effect.
pub type LeaseFuture = Pin<Box<dyn Future<Output = Result<Vec<ClaimOutcome>, StoreError>> + Send>>;

/// Shared storage for the slots of concurrency limits, so that several processes can enforce one limit.
///
/// Each slot is a lease that expires by the store's own clock. The layer takes care of batching, renewals, timeouts and
/// store failures. It makes one call at a time.
pub trait LeaseStore: Send + Sync + 'static {
    /// Applies one batch of changes atomically.
    ///
    /// The store first removes the limit's expired leases. It then applies the releases, the renewals and the claims,
    /// in that order. Applying the same call twice must be harmless.
    fn call(&self, call: LeaseCall) -> LeaseFuture;

    /// Counts the leases of the limit with this name that have not expired, for a console to show. The default gives
    /// `None`, as should a store that fails.
    fn count<'a>(&'a self, limit: &'a str) -> Pin<Box<dyn Future<Output = Option<usize>> + Send + 'a>> {
        _ = limit;
        Box::pin(async { None })
    }
}

/// One concurrency slot, held by one request.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub(crate) id: u128,
    pub(crate) key: Option<Key>,
}

impl Lease {
    /// Returns the lease's id, which is unique across all processes.
    pub fn id(&self) -> u128 {
        self.id
    }

    /// Returns the key that holds the lease, encoded as in [`Call::key`](super::Call::key). A lease without a key
    /// counts only towards the total.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_ref().map(Key::encoded)
    }
}

/// A request for a new lease, with the limits that it must stay within.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub(crate) lease: Lease,
    pub(crate) limit: usize,
    pub(crate) limit_per_key: usize,
}

impl Claim {
    /// Returns the lease to grant.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Returns the most leases that may exist in total, including this one.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Returns the most leases that the lease's key may hold, including this one.
    pub fn limit_per_key(&self) -> usize {
        self.limit_per_key
    }
}

/// The result of a [`Claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClaimOutcome {
    /// There was room for the lease, or the store already had it.
    Granted,
    /// The lease's key has reached its limit. The store checks this before the total.
    KeyIsFull,
    /// The total has reached its limit.
    Full,
}

/// A batch of changes to the leases of one limit.
#[derive(Clone, Debug)]
pub struct LeaseCall {
    pub(crate) limit: Name,
    pub(crate) lease_time: Duration,
    pub(crate) deadline: Instant,
    pub(crate) releases: Vec<Lease>,
    pub(crate) renewals: Vec<Lease>,
    pub(crate) claims: Vec<Claim>,
}

impl LeaseCall {
    /// Returns the limit's name: 1 to 63 printable ASCII characters, which can include spaces, colons and braces.
    pub fn limit(&self) -> &str {
        self.limit.as_str()
    }

    /// Returns how long a lease lasts after it is granted or renewed.
    pub fn lease_time(&self) -> Duration {
        self.lease_time
    }

    /// Returns the time at which the layer stops waiting for the answer and drops the future.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Returns the leases to remove. Ignore any that the store does not have.
    pub fn releases(&self) -> &[Lease] {
        &self.releases
    }

    /// Returns the leases to extend, because their requests are still running. Add any that the store does not have,
    /// even if that exceeds the limits.
    pub fn renewals(&self) -> &[Lease] {
        &self.renewals
    }

    /// Returns the leases to grant if there is room.
    pub fn claims(&self) -> &[Claim] {
        &self.claims
    }
}
