//! Full, moving windows: each user asks once in every second of virtual time.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tower::Layer;
use tower_weir::circuit_breaker::{CircuitBreakerBuilder, Outcome as Verdict};
use tower_weir::{CircuitBreakerLayer, Quota, RateLimitLayer};

use super::{by_user, paused_runtime, request_from, tenfold};
use crate::Outcome;
use crate::cases::Cases;
use crate::rounds::nanos_each;
use crate::traffic::{Server, admit_all, no_op};

const SECOND: Duration = Duration::from_secs(1);
const USERS: u32 = 50;
/// The round of warm-up fills the longest window.
const SECONDS: usize = 1000;

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    let breaker = CircuitBreakerLayer::builder;
    tenfold(cases, "flat_breaker_calls", 100, |calls| failing_sometimes(breaker().count_window(calls as usize)))?;
    tenfold(cases, "flat_breaker_time", 10, |seconds| failing_sometimes(breaker().time_window(seconds * SECOND)))?;
    tenfold(cases, "flat_exact", 100, |count| limited(Quota::exact(count.into(), count * SECOND)))?;
    tenfold(cases, "flat_slots", 10, |slots| limited(Quota::sliding_window(slots.into(), slots * SECOND, slots)))
}

/// Every tenth call counts as a failure, since a breaker skips a window that has none.
fn failing_sometimes(builder: CircuitBreakerBuilder) -> Outcome<impl FnMut() -> f64> {
    let calls = AtomicU32::new(1);
    let layer = builder
        .classify(
            move |_| if calls.fetch_add(1, Relaxed).is_multiple_of(10) { Verdict::Failure } else { Verdict::Success },
        )
        .build()?;
    second_by_second(layer.layer(no_op::<String>()))
}

fn limited(quota: Quota) -> Outcome<impl FnMut() -> f64> {
    second_by_second(RateLimitLayer::builder().key(by_user()).quota(quota).build()?.layer(no_op::<String>()))
}

fn second_by_second(service: impl Server) -> Outcome<impl FnMut() -> f64> {
    let (runtime, mut turns) = (paused_runtime()?, (0..USERS).cycle());
    Ok(move || {
        let mut request = || request_from(turns.next().expect("a cycle has no end"));
        let round = async {
            for _ in 0..SECONDS {
                admit_all(service.clone(), USERS as usize, &mut request).await;
                tokio::time::advance(SECOND).await;
            }
        };
        nanos_each(SECONDS * USERS as usize, || runtime.block_on(round))
    })
}
