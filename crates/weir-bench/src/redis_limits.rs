//! How many rate decisions a second one Redis server makes, beside one call of the same script for each.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Runtime};
use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Quota, RateLimiter};
use tower_weir_redis::RedisLimits;

use crate::Outcome;
use crate::cases::Cases;
use crate::redis_server::RedisServer;
use crate::report::Unit;
use crate::rounds::interleave;

const ROUND: Duration = Duration::from_millis(400);
const DECISIONS_A_SECOND: Unit = Unit { name: "decisions/s", higher_is_better: true };
/// It never runs out, so every decision is a write and none is answered locally.
const QUOTA: Quota = Quota::token_bucket(100_000_000, Duration::from_secs(86_400));

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.heading("Rate decisions on Redis, beside one call of the same script for each");
    for (case, callers, keys) in [("lone_caller", 1, 1), ("distinct_keys_64", 64, 64), ("hot_key_512", 512, 1)] {
        cases.case(case, DECISIONS_A_SECOND, || compare(callers, keys))?;
    }
    Ok(())
}

fn compare(callers: u64, keys: u64) -> Outcome<[f64; 2]> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let server = runtime.block_on(RedisServer::start())?;
    let ours = limiter("ours", RedisLimits::new(server.connect()?))?;
    let peer = limiter("peer", RedisLimits::new(server.connect()?).without_batching())?;
    let failure = std::cell::Cell::new(None);
    let measure = |limiter| round(&runtime, limiter, callers, keys).map_err(|error| failure.set(Some(error)));
    let figures = interleave(5, [&mut || measure(&ours).unwrap_or(0.0), &mut || measure(&peer).unwrap_or(0.0)]);
    failure.take().map_or(Ok(figures), Err)
}

/// A call that fails ends the benchmark, instead of being decided in this process.
fn limiter(name: &str, store: RedisLimits) -> Outcome<RateLimiter> {
    let builder = RateLimiter::builder().name(name).quota(QUOTA).store(store);
    Ok(builder.store_timeout(Duration::from_secs(2)).when_store_down(WhenStoreDown::Refuse).build()?)
}

/// Each caller is a task that waits for one decision before it asks for the next.
fn round(runtime: &Runtime, limiter: &RateLimiter, callers: u64, keys: u64) -> Outcome<f64> {
    let start = Instant::now();
    let caller = |number: u64| {
        let limiter = limiter.clone();
        runtime.spawn(async move {
            let mut decided = 0_u32;
            while start.elapsed() < ROUND {
                limiter.try_acquire_async(number % keys, 1).await?;
                decided += 1;
            }
            Ok(decided)
        })
    };
    let decided: Outcome<u32> = runtime.block_on(try_join_all((0..callers).map(caller)))?.into_iter().sum();
    Ok(f64::from(decided?) / start.elapsed().as_secs_f64())
}
