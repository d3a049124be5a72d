//! What a limiter asks of a store.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::name::Name;
use crate::rate::plan::Plan;
use crate::request::key::Key;
use crate::request::quota::Quota;

/// The time of a booking on the store's clock, in any unit that the store chooses.
///
/// The limiter does not interpret it, and only passes it back in a refund or a cancellation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u64);

/// What a [`Call`] asks the store to do with one key's quotas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Books quota for a request, now or for a later time.
    ///
    /// The store finds the earliest time at which every quota has room for `cost`. If that is within `max_wait`, it
    /// charges all the quotas for that time. Otherwise it charges none of them.
    ///
    /// The limiter never books against a quota that has a count of 0, or that is too small ever to allow the cost.
    #[non_exhaustive]
    Book {
        /// The amount to charge. It can be 0.
        cost: u64,
        /// How far ahead the booking may be, at most 100 years.
        max_wait: Duration,
        /// Whether this caller waits for quota instead of polling for it. Refusing a caller that polls still counts as
        /// demand, so it keeps a `warming_up` quota from cooling down.
        waits: bool,
        /// A refusal starts the call's [`lockout`](Call::lockout) if the wait for quota is longer than this. It is at
        /// least `max_wait`.
        lock_beyond: Duration,
    },
    /// Reports the key's remaining quota, and changes nothing.
    Status,
    /// Charges every quota now, even if that overdraws it.
    #[non_exhaustive]
    Charge {
        /// The amount to charge.
        amount: u64,
    },
    /// Refunds part or all of a booking.
    #[non_exhaustive]
    Refund {
        /// The booking's time.
        at: Stamp,
        /// The amount to refund.
        amount: u64,
    },
    /// Refunds a booking that will not be used, unless its time has passed or a later booking follows it.
    ///
    /// The exact rule is to refund only if a cost of 0 could be booked at or before `at`.
    #[non_exhaustive]
    Cancel {
        /// The booking's time.
        at: Stamp,
        /// The booking's cost.
        cost: u64,
    },
    /// Clears the key's usage on this plan, and ends its lockout.
    Reset,
}

/// One operation that a rate limiter asks of a [`Store`].
///
/// Keep a separate record of usage for each combination of [`limit`](Self::limit), [`plan`](Self::plan) and
/// [`key`](Self::key).
///
/// [`Store`]: super::Store
#[derive(Clone, Debug)]
pub struct Call {
    pub(crate) limit: Name,
    pub(crate) plan_name: Name,
    pub(crate) key: Key,
    pub(crate) plan: Arc<Plan>,
    pub(crate) operation: Operation,
    pub(crate) deadline: Instant,
}

impl Call {
    /// Returns the limit's name: 1 to 63 printable ASCII characters, which can include spaces, colons and braces.
    pub fn limit(&self) -> &str {
        self.limit.as_str()
    }

    /// Returns the plan's name, which follows the same rules as the limit's name.
    ///
    /// For a key that has its own quotas, the store can get two calls: one for the key's plan and one for `default`.
    pub fn plan(&self) -> &str {
        self.plan_name.as_str()
    }

    /// Returns the key as 2 to 64 arbitrary bytes. Different keys have different bytes, and a key has the same bytes on
    /// every machine.
    pub fn key(&self) -> &[u8] {
        self.key.encoded()
    }

    /// Returns the quotas to apply. There are 1 to 8, and each has passed [`Store::check`](super::Store::check).
    pub fn quotas(&self) -> &[Quota] {
        self.plan.quotas()
    }

    /// Returns how long a key is refused after it exceeds its quota, if the limit has a lockout.
    ///
    /// [`Record`](super::Record) implements lockouts for you. A store that ignores this value has no lockouts.
    ///
    /// During a lockout, the store refuses every booking with a wait that lasts at least until the lockout ends, and
    /// reports 0 remaining for every quota. A new lockout cannot start until all the waits that the store reported have
    /// passed, or a booking has succeeded.
    pub fn lockout(&self) -> Option<Duration> {
        self.plan.lockout.map(|lockout| lockout.length.into())
    }

    /// Returns the operation to perform.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Returns the time at which the limiter stops waiting for the answer.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}
