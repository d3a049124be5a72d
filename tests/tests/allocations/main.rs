//! The admitting path allocates nothing. The allocator counts every thread, so this target has one test.

use std::alloc::System;
use std::convert::Infallible;
use std::future::ready;

use futures_util::FutureExt;
use http::{Request, Response};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, LeakyQueueLayer, Priority, PriorityShedLayer, Quota, RateLimitLayer,
    key,
};
use weir_tests::{MILLISECOND, SECOND, get};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn allocations_in(work: impl FnOnce()) -> usize {
    let region = Region::new(ALLOCATOR);
    work();
    let change = region.change();
    change.allocations + change.reallocations
}

#[tokio::test(start_paused = true)]
async fn admitted_request_with_a_known_key_allocates_nothing_in_five_layers() {
    assert!(allocations_in(|| drop(std::hint::black_box(Box::new(1)))) > 0);

    let user = || key::header("x-user-id");
    let rate = RateLimitLayer::builder().key(user()).quota(Quota::exact(200, SECOND));
    let rate = rate.quota(Quota::fixed_window(1000, SECOND)).quota(Quota::token_bucket(1000, SECOND)).build().unwrap();
    let queue = LeakyQueueLayer::builder().key(user()).rate(1000, SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().key(user()).limit(64).queue(256, SECOND).build().unwrap();
    let breaker = CircuitBreakerLayer::builder().key(user()).build().unwrap();
    let shed = PriorityShedLayer::builder().pressure(queue.pressure().max(workers.pressure()));
    let shed = shed.classify(|_| Priority::NORMAL).build().unwrap();
    let backend = service_fn(|_: Request<()>| ready(Ok::<_, Infallible>(Response::new(String::new()))));
    let service = (rate, shed, breaker, queue, workers).layer(backend);

    let mut rounds = [0; 2];
    for allocations in &mut rounds {
        for _ in 0..5000 {
            tokio::time::advance(10 * MILLISECOND).await;
            let request = get(&[("x-user-id", "ann")]);
            *allocations += allocations_in(|| {
                assert_eq!(service.clone().oneshot(request).now_or_never().unwrap().unwrap().status(), 200);
            });
        }
    }
    let [_while_the_key_becomes_known, afterwards] = rounds;
    assert_eq!(afterwards, 0);
}
