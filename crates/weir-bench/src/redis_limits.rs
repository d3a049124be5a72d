//! How many rate decisions a second one Redis server makes, beside the plain script that a user would write.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use redis::Script;
use redis::aio::MultiplexedConnection;
use tokio::runtime::{Builder, Runtime};
use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Quota, RateLimiter};
use tower_weir_redis::RedisLimits;

use crate::Outcome;
use crate::cases::Cases;
use crate::redis_server::RedisServer;
use crate::report::Unit;
use crate::rounds::interleave;

const ROUND: Duration = Duration::from_millis(200);
const ROUNDS: usize = 9;
const DECISIONS_A_SECOND: Unit = Unit { name: "decisions/s", higher_is_better: true };
/// It never runs out, so every decision is a charge.
const COUNT: u64 = 100_000_000;
const DAY: Duration = Duration::from_secs(86_400);

// Each plain script takes the count, and the period in microseconds.
const PLAIN_BUCKET: &str = "
    local time = redis.call('TIME')
    local now = time[1] * 1e6 + time[2]
    local full_at = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + ARGV[2] / ARGV[1]
    if full_at - now > tonumber(ARGV[2]) then return 0 end
    redis.call('SET', KEYS[1], full_at, 'PX', math.ceil((full_at - now) / 1000) + 1000)
    return 1";
const PLAIN_FIXED: &str = "
    local used = redis.call('INCR', KEYS[1])
    if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2] / 1000) end
    return used <= tonumber(ARGV[1]) and 1 or 0";
/// The usual estimate from two counters, which weights the previous window by how much of it is still in the period.
const PLAIN_SLIDING: &str = "
    local time = redis.call('TIME')
    local windows = (time[1] * 1e6 + time[2]) / ARGV[2]
    local window = math.floor(windows)
    local used = redis.call('HMGET', KEYS[1], window - 1, window)
    if (used[1] or 0) * (1 - windows % 1) + (used[2] or 0) >= tonumber(ARGV[1]) then return 0 end
    if redis.call('HINCRBY', KEYS[1], window, 1) == 1 then
      redis.call('HDEL', KEYS[1], window - 2)
      redis.call('PEXPIRE', KEYS[1], ARGV[2] / 500)
    end
    return 1";

/// A name, how many callers there are, and from how many keys each call draws one.
type Load = (&'static str, u64, u64);
const LOADS: [Load; 3] = [("lone_caller", 1, 1), ("many_keys_64", 64, 10_000), ("hot_key_512", 512, 1)];

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.heading("Rate decisions on Redis, beside a plain script that is called for each");
    let algorithms = [
        ("bucket", Quota::token_bucket(COUNT, DAY), PLAIN_BUCKET),
        ("fixed", Quota::fixed_window(COUNT, DAY), PLAIN_FIXED),
        ("sliding", Quota::sliding_window(COUNT, DAY, 60), PLAIN_SLIDING),
    ];
    for (algorithm, quota, plain) in algorithms {
        for load in LOADS {
            cases.case(&format!("{algorithm}_{}", load.0), DECISIONS_A_SECOND, || compare(quota, plain, load))?;
        }
    }
    Ok(())
}

fn compare(quota: Quota, plain: &str, load: Load) -> Outcome<[f64; 2]> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let server = runtime.block_on(RedisServer::start())?;
    // A call that fails ends the benchmark, instead of being decided in this process.
    let ours = RateLimiter::builder().name("ours").quota(quota).store(RedisLimits::new(server.connect()?));
    let ours = ours.store_timeout(Duration::from_secs(2)).when_store_down(WhenStoreDown::Refuse).build()?;
    let connection = runtime.block_on(redis::Client::open(server.url())?.get_multiplexed_async_connection())?;
    let peer = Plain { script: Arc::new(Script::new(plain)), connection };

    let failure = Cell::new(None);
    let figure = |round: Outcome<f64>| round.map_err(|error| failure.set(Some(error))).unwrap_or(0.0);
    let figures = interleave(
        ROUNDS,
        [&mut || figure(round(&runtime, &ours, load)), &mut || figure(round(&runtime, &peer, load))],
    );
    failure.take().map_or(Ok(figures), Err)
}

trait Limiter: Clone + Send + 'static {
    /// A refusal is an error.
    fn admit(&mut self, key: u64) -> impl Future<Output = Outcome> + Send;
}

impl Limiter for RateLimiter {
    async fn admit(&mut self, key: u64) -> Outcome {
        Ok(self.try_acquire_async(key, 1).await?)
    }
}

#[derive(Clone)]
struct Plain {
    script: Arc<Script>,
    connection: MultiplexedConnection,
}

impl Limiter for Plain {
    async fn admit(&mut self, key: u64) -> Outcome {
        let mut call = self.script.key(format!("plain:{key}"));
        let passes: bool = call.arg(COUNT).arg(DAY.as_secs() * 1_000_000).invoke_async(&mut self.connection).await?;
        if passes { Ok(()) } else { Err("the plain script refused a call".into()) }
    }
}

/// Each caller is a task that waits for one decision before it asks for the next.
fn round(runtime: &Runtime, limiter: &impl Limiter, (_, callers, keys): Load) -> Outcome<f64> {
    let start = Instant::now();
    let caller = |_| {
        let mut limiter = limiter.clone();
        runtime.spawn(async move {
            let mut decided = 0_u32;
            while start.elapsed() < ROUND {
                limiter.admit(fastrand::u64(..keys)).await?;
                decided += 1;
            }
            Ok(decided)
        })
    };
    let decided: Outcome<u32> = runtime.block_on(try_join_all((0..callers).map(caller)))?.into_iter().sum();
    Ok(f64::from(decided?) / start.elapsed().as_secs_f64())
}
