//! What a store must do for a concurrency limit.

use std::pin::Pin;
use std::time::Duration;

use tokio::time::Instant;

use super::error::StoreError;
use crate::base::name::Name;
use crate::request::key::Key;

/// What [`LeaseStore::call`] gives: the outcome of each claim, in their order. After an error the call may have taken
/// effect all the same.
pub type LeaseFuture = Pin<Box<dyn Future<Output = Result<Vec<ClaimOutcome>, StoreError>> + Send>>;

/// Keeps the slots of concurrency limits for several processes, as leases that expire on the store's own clock.
///
/// The layer sees to batching, renewal, the deadline and the failure policy. It has one call in flight at a time.
pub trait LeaseStore: Send + Sync + 'static {
    /// Forgets the limit's expired leases, and then does the call's releases, renewals and claims, in that order and
    /// atomically. Doing a call twice does no harm.
    fn call(&self, call: LeaseCall) -> LeaseFuture;
}

/// One slot, held by one request.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub(crate) id: u128,
    pub(crate) key: Option<Key>,
}

impl Lease {
    /// No other lease has this number, in any process.
    pub fn id(&self) -> u128 {
        self.id
    }

    /// Whose it is, as in [`Call::key`](super::Call::key). A lease without a key counts only towards the total.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_ref().map(Key::encoded)
    }
}

/// A request for a lease.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub(crate) lease: Lease,
    pub(crate) limit: usize,
    pub(crate) limit_per_key: usize,
}

impl Claim {
    /// The lease to grant.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// The most leases that there may be in all, with this one.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The most that its key may have, with this one.
    pub fn limit_per_key(&self) -> usize {
        self.limit_per_key
    }
}

/// What came of a [`Claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClaimOutcome {
    /// There was room, or the store had this lease already.
    Granted,
    /// Its key is at its limit. This is checked before the total.
    KeyIsFull,
    /// The total is at its limit.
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
    /// The limit's name: 1 to 63 printable ASCII characters, which can include spaces, colons and braces.
    pub fn limit(&self) -> &str {
        self.limit.as_str()
    }

    /// How long a lease lasts once it is granted or renewed.
    pub fn lease_time(&self) -> Duration {
        self.lease_time
    }

    /// When the layer stops waiting for the answer, and drops the future.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// The leases to forget, if the store has them.
    pub fn releases(&self) -> &[Lease] {
        &self.releases
    }

    /// The leases of requests that are running. One that the store lacks is added, even beyond the limits.
    pub fn renewals(&self) -> &[Lease] {
        &self.renewals
    }

    /// The leases to grant if there is room.
    pub fn claims(&self) -> &[Claim] {
        &self.claims
    }
}
