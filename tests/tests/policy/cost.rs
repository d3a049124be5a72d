//! What a stack allocates for each request.

use std::alloc::System;
use std::convert::Infallible;
use std::future::ready;
use std::time::Instant;

use futures_util::FutureExt;
use http::{Request, Response};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Layer, ServiceExt, service_fn};
use weir_tests::{SECOND, get};

use crate::rig::{daily, serve};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::test(start_paused = true)]
async fn request_takes_two_allocations_and_one_for_each_further_rate_limit() {
    for (rate_limits, expected) in [(0, 2), (1, 2), (3, 4)] {
        let limits = (0..rate_limits).map(|name| format!("{{ name = '{name}', {} }},", daily(1 << 40)));
        let (policy, _) = serve(&format!(
            "degrade = {{}}
             rate_limit = [{}]
             priority_shed.pressure = 'dial'
             circuit_breaker = {{}}
             leaky_queue = {{ rate = {{ count = 1000, per = '1ms' }}, without_delay = 1_000_000_000 }}
             concurrency_limit.limit = 64",
            limits.collect::<String>()
        ));
        let backend = service_fn(|_: Request<()>| ready(Ok::<_, Infallible>(Response::new(String::new()))));
        let service = policy.stack("api").unwrap().layer(backend);
        // The allocator counts other tests' threads too, so only the least count is this request's own.
        let (start, mut least) = (Instant::now(), usize::MAX);
        while least > expected && start.elapsed() < 30 * SECOND {
            let (request, region) = (get(&[]), Region::new(ALLOCATOR));
            assert_eq!(service.clone().oneshot(request).now_or_never().unwrap().unwrap().status(), 200);
            least = least.min(region.change().allocations);
        }
        assert_eq!(least, expected, "{rate_limits} rate limits");
    }
}
