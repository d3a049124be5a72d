//! What a limiter asks of a store.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::name::Name;
use crate::rate::plan::Plan;
use crate::request::key::Key;
use crate::request::quota::Quota;

/// A booking's time on the store's clock, in a unit of the store's choice. The limiter only hands it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u64);

/// What to do with the quotas of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Finds the first time at which `cost` fits every quota. If that is within `max_wait` it charges them all for that
    /// time, and otherwise none. No quota of a booking has a count of 0, or is too small ever to hold the cost.
    #[non_exhaustive]
    Book {
        /// What to charge. It can be 0.
        cost: u64,
        /// At most 100 years.
        max_wait: Duration,
        /// Whether the caller is of the kind that waits for its turn. Refusing one that is not keeps a warming quota
        /// from cooling.
        waits: bool,
        /// A refusal starts the call's [`lockout`](Call::lockout) if the cost takes longer than this to fit. It is at
        /// least `max_wait`.
        lock_beyond: Duration,
    },
    /// Changes nothing.
    Status,
    /// Charges every quota now, whether the amount fits or not.
    #[non_exhaustive]
    Charge {
        /// What to charge.
        amount: u64,
    },
    /// Takes back part or all of a booking.
    #[non_exhaustive]
    Refund {
        /// The booking's time.
        at: Stamp,
        /// What to take back.
        amount: u64,
    },
    /// Refunds a booking, unless a cost of 0 would fit only after `at`: its time has passed, or another stands behind it.
    #[non_exhaustive]
    Cancel {
        /// The booking's time.
        at: Stamp,
        /// What it cost.
        cost: u64,
    },
    /// Forgets what the key has spent on this plan, and ends its lockout.
    Reset,
}

/// One operation on one budget. The limit, the plan and the key together name the budget.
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
    /// The limit's name: 1 to 63 printable ASCII characters, which can include spaces, colons and braces.
    pub fn limit(&self) -> &str {
        self.limit.as_str()
    }

    /// The plan's name, of the same characters. A key with quotas of its own gets one call for its plan,
    /// and one for `default`.
    pub fn plan(&self) -> &str {
        self.plan_name.as_str()
    }

    /// The key in 2 to 64 bytes of any value: distinct for distinct keys, and the same on every machine.
    pub fn key(&self) -> &[u8] {
        self.key.encoded()
    }

    /// From 1 to 8 quotas, each of which has passed [`Store::check`](super::Store::check).
    pub fn quotas(&self) -> &[Quota] {
        self.plan.quotas()
    }

    /// For how long a key that goes over its quota is refused. [`Record`](super::Record) sees to this, and a store that
    /// ignores it has no lockouts.
    ///
    /// During a lockout every booking is refused, with a wait that lasts at least to its end, and nothing remains of any
    /// quota. No other starts until every wait that was told is over, or a booking succeeds.
    pub fn lockout(&self) -> Option<Duration> {
        self.plan.lockout.map(|lockout| lockout.length.into())
    }

    /// What to do.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// When the limiter stops waiting for the answer.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }
}
