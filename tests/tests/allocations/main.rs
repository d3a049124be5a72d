//! The admitting path allocates nothing. The allocator counts every thread, so this target has one test.

use std::alloc::System;
use std::convert::Infallible;
use std::future::ready;

use futures_util::FutureExt;
use http::{Request, Response};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_weir::custom::{Admit, Arrival, CustomLayer, Decision};
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, LeakyQueueLayer, Priority, PriorityShedLayer, Quota,
    RateLimitLayer, WeirLayer, key,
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

/// The most that any request allocates, once its key is known.
async fn allocations_of<S, B>(service: S) -> usize
where
    S: Service<Request<()>, Response = Response<B>, Error = Infallible> + Clone,
{
    let mut rounds = [0; 2];
    for most in &mut rounds {
        for _ in 0..5000 {
            tokio::time::advance(10 * MILLISECOND).await;
            let request = get(&[("x-user-id", "ann")]);
            *most = (*most).max(allocations_in(|| {
                assert_eq!(service.clone().oneshot(request).now_or_never().unwrap().unwrap().status(), 200);
            }));
        }
    }
    let [_while_the_key_becomes_known, afterwards] = rounds;
    afterwards
}

struct Everyone;

impl Admit for Everyone {
    fn admit(&self, _: &Arrival<'_>) -> Decision {
        Decision::admit()
    }
}

#[tokio::test(start_paused = true)]
async fn admitted_request_with_a_known_key_allocates_nothing_nested_or_in_one_layer() {
    assert!(allocations_in(|| drop(std::hint::black_box(Box::new(1)))) > 0);

    let user = || key::header("x-user-id");
    let rate = RateLimitLayer::builder().key(user()).quota(Quota::exact(200, SECOND)).on_refusal(|_, _, _| {});
    let rate = rate.quota(Quota::fixed_window(1000, SECOND)).quota(Quota::token_bucket(1000, SECOND)).build().unwrap();
    let queue = LeakyQueueLayer::builder().key(user()).rate(1000, SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().key(user()).limit(64).queue(256, SECOND).build().unwrap();
    let breaker = CircuitBreakerLayer::builder().key(user()).build().unwrap();
    let shed = PriorityShedLayer::builder().pressure(queue.pressure().max(workers.pressure()));
    let shed = shed.classify(|_| Priority::NORMAL).build().unwrap();
    let custom = CustomLayer::builder("custom").build(Everyone).unwrap();
    let backend = service_fn(|_: Request<()>| ready(Ok::<_, Infallible>(Response::new(String::new()))));
    let stack = WeirLayer::new().with(&custom).with(&rate).with(&shed).with(&breaker).with(&queue).with(&workers);

    let degrade = || DegradeLayer::builder().pressure(workers.pressure());
    for degrade in [degrade(), degrade().fallback(|_, _| Response::new("[]".into()))] {
        let degrade = degrade.build().unwrap();
        let nested = (&degrade, &custom, &rate, &shed, &breaker, &queue, &workers);
        assert_eq!(allocations_of(nested.layer(backend)).await, 0);
        assert_eq!(allocations_of(stack.clone().with(degrade).layer(backend)).await, 0);
    }
    assert_eq!(allocations_of(stack.with(rate).layer(backend)).await, 1, "with a second layer of one kind");
}
