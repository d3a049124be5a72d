//! What layers add to an HTTP service that does nothing.

mod flat;
mod four_layers;
mod keyed;
pub(crate) mod sockets;

use crate::Outcome;
use crate::cases::Cases;

const ROUNDS: usize = 21;

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    cases.heading("Rate limit, concurrency limit, breaker and fallback, beside tower-resilience");
    four_layers::run(cases, &runtime)?;
    cases.heading("A rate limit for each client address, beside tower_governor");
    keyed::run(cases, &runtime)?;
    cases.heading("An axum server on loopback, beside the same server bare");
    sockets::run(cases)?;
    // Last, since tokio's clock is slower in the whole process once any runtime has paused it.
    cases.heading("Ten times the usual keys, waiters or window, beside the usual");
    flat::run(cases, &runtime)
}
