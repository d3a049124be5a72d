//! The table of each kind of layer: its keys, the builder's methods that they call, and their words.

mod chain;
mod circuit_breaker;
mod common;
mod degrade;
mod priority_shed;
mod queues;
mod quota;
mod rate_limit;
mod shapes;
#[cfg(feature = "waiting-room")]
mod waiting_room;

pub(crate) use common::Site;

use crate::document::Described;
use crate::error::Problem;
use crate::kind::Kind;

pub(crate) fn make(site: &Site<'_>) -> Result<Described, Problem> {
    shapes::check(site.entry)?;
    match site.entry.kind {
        Kind::Inbound => chain::inbound(site),
        Kind::Degrade => degrade::make(site),
        #[cfg(feature = "waiting-room")]
        Kind::WaitingRoom => waiting_room::make(site),
        #[cfg(not(feature = "waiting-room"))]
        Kind::WaitingRoom => Err(site
            .entry
            .table
            .problem("waiting_room needs the waiting-room feature of tower-weir-policy; turn that on")),
        Kind::RateLimit => rate_limit::make(site),
        Kind::PriorityShed => priority_shed::make(site),
        Kind::CircuitBreaker => circuit_breaker::make(site),
        Kind::LeakyQueue => queues::leaky_queue(site),
        Kind::ConcurrencyLimit => queues::concurrency_limit(site),
        Kind::Outbound => chain::outbound(site),
    }
}
