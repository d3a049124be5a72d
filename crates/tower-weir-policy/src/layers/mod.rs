//! The table of each kind of layer: its keys, the builder's methods that they call, and their words.

mod circuit_breaker;
mod common;
mod degrade;
mod priority_shed;
mod queues;
mod quota;
mod rate_limit;
pub(crate) mod shapes;

pub(crate) use common::Site;

use crate::document::Described;
use crate::error::Problem;

pub(crate) const RATE_LIMIT: &str = "rate_limit";
/// The tables whose pressure is their stack's.
pub(crate) const QUEUES: [&str; 2] = ["leaky_queue", "concurrency_limit"];

pub(crate) struct Kind {
    pub(crate) table: &'static str,
    /// The others act on one.
    pub(crate) gives_pressure: bool,
    pub(crate) make: fn(&Site<'_>) -> Result<Described, Problem>,
}

/// Outermost first.
pub(crate) static KINDS: [Kind; 6] = [
    Kind { table: "degrade", gives_pressure: false, make: degrade::make },
    Kind { table: RATE_LIMIT, gives_pressure: true, make: rate_limit::make },
    Kind { table: "priority_shed", gives_pressure: false, make: priority_shed::make },
    Kind { table: "circuit_breaker", gives_pressure: true, make: circuit_breaker::make },
    Kind { table: QUEUES[0], gives_pressure: true, make: queues::leaky_queue },
    Kind { table: QUEUES[1], gives_pressure: true, make: queues::concurrency_limit },
];
