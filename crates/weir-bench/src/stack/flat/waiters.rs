//! Standing queues: every caller is a task that asks again as soon as it is served.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tokio::sync::Semaphore;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::leaky_queue::LeakyQueueBuilder;
use tower_weir::{ConcurrencyLimitLayer, LeakyQueueLayer, Priority, Stats};

use super::{HOUR, by_user, paused_runtime, request_from, tenfold};
use crate::Outcome;
use crate::cases::Cases;
use crate::rounds::nanos_each;
use crate::traffic::{Server, no_op};

const USUAL: u32 = 1000;
const WAITERS_FOR_EACH_KEY: u32 = 10;
/// Over all keys, in virtual time.
const PER_SECOND: u32 = 100_000;
const CALLS: u32 = 10_000;
const PRIORITIES: [Priority; 3] = [Priority::HIGH, Priority::NORMAL, Priority::LOW];

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    let (limit, queue) = (ConcurrencyLimitLayer::builder, LeakyQueueLayer::builder);
    let keys = |waiters| waiters / WAITERS_FOR_EACH_KEY;
    tenfold(cases, "flat_waiters", USUAL, |waiters| for_slots(limit(), waiters, 1))?;
    tenfold(cases, "flat_waiters_keyed", USUAL, |waiters| for_slots(limit().key(by_user()), waiters, keys(waiters)))?;
    tenfold(cases, "flat_leaky", USUAL, |waiters| for_turns(queue(), waiters, 1))?;
    tenfold(cases, "flat_leaky_keyed", USUAL, |waiters| for_turns(queue().key(by_user()), waiters, keys(waiters)))
}

fn for_slots(builder: ConcurrencyLimitBuilder, waiters: u32, keys: u32) -> Outcome<impl FnMut() -> f64> {
    let layer = builder.limit(16).queue(2 * waiters as usize, HOUR).build()?;
    let backend = service_fn(|_: Request<()>| async {
        tokio::task::yield_now().await;
        Ok::<_, Infallible>(Response::<String>::default())
    });
    standing(layer.layer(backend), waiters, keys, move || layer.stats())
}

fn for_turns(builder: LeakyQueueBuilder, waiters: u32, keys: u32) -> Outcome<impl FnMut() -> f64> {
    let paced = builder.rate((PER_SECOND / keys).into(), Duration::from_secs(1));
    let layer = paced.capacity(2 * waiters as usize).max_wait(HOUR).build()?;
    standing(layer.layer(no_op::<String>()), waiters, keys, move || layer.stats())
}

/// A round gives the nanoseconds for each request that is served.
fn standing(service: impl Server, waiters: u32, keys: u32, stats: impl Fn() -> Stats) -> Outcome<impl FnMut() -> f64> {
    let (runtime, answered) = (paused_runtime()?, Arc::new(Semaphore::new(0)));
    for caller in 0..waiters {
        runtime.spawn(keep_asking(service.clone(), caller % keys, answered.clone(), caller.into()));
    }
    Ok(move || {
        let before = stats();
        let time = nanos_each(1, || drop(runtime.block_on(answered.acquire_many(CALLS))));
        answered.forget_permits(usize::MAX);
        let after = stats();
        let served = after.admitted - before.admitted;
        assert!(after.refused == 0 && after.waiting > waiters as usize * 8 / 10, "the queue stands: {after:?}");
        assert!(after.waited - before.waited > served * 8 / 10, "requests wait: {after:?}");
        time / served as f64
    })
}

async fn keep_asking(service: impl Server, user: u32, answered: Arc<Semaphore>, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    loop {
        let mut request = request_from(user);
        request.extensions_mut().insert(PRIORITIES[random.usize(..PRIORITIES.len())]);
        assert!(service.clone().oneshot(request).await.is_ok_and(|reply| reply.status().is_success()));
        answered.add_permits(1);
    }
}
