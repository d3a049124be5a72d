//! The Lua against the Rust: the same seeded operations at the same times must give the same answers, to the nanosecond.

use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use futures_util::future::join_all;
use tower_weir::rate_limit::{CalendarUnit, RateLimiterBuilder, Reservation};
use tower_weir::store::{Call, Record, Store, StoreFuture};
use tower_weir::{Quota, RateLimiter, Rejection};
use tower_weir_redis::Redis;
use weir_tests::servers::RedisServer;
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{DAY, TestClock, strict};

const STEPS: usize = 60;
const KINDS: u8 = 7;

fn any_quota(rng: &mut Rng, kind: u8) -> Quota {
    let (count, period) = (rng.u64(1..12), rng.choice([MILLISECOND * 300, SECOND, SECOND * 7, DAY / 24]).unwrap());
    match kind {
        0 if rng.u8(..5) == 0 => Quota::exact(70_000, period),
        0 => Quota::exact(count, period),
        1 => Quota::fixed_window(count, period),
        2 => {
            let unit = rng.choice([CalendarUnit::Hour, CalendarUnit::Day]).unwrap();
            Quota::calendar_window(count, unit).utc_offset_minutes(rng.i32(-1080..=1080))
        }
        3 => Quota::sliding_window(count, period, rng.u32(1..12)),
        4 if rng.u8(..4) == 0 => Quota::token_bucket(count * 30_001, SECOND).burst(rng.u64(1..20)),
        4 => Quota::token_bucket(count, period).burst(rng.u64(1..20)),
        5 if rng.bool() => Quota::smooth(count, period),
        5 => Quota::smooth(count, period).burst(rng.u64(0..6)),
        _ => {
            let warm_up = period * rng.choice([0, 1, 5, 20, 40, 60]).unwrap() / 20;
            Quota::warming_up(count, period, warm_up).cold_factor(1.0 + rng.f64().powi(2) * 6.0)
        }
    }
}

fn any_plan(rng: &mut Rng) -> Vec<Quota> {
    let kinds: Vec<u8> = (0..rng.u8(1..4)).map(|_| rng.u8(..KINDS)).collect();
    kinds.into_iter().map(|kind| any_quota(rng, kind)).collect()
}

/// The Rust of the stores that have no scripts, for one key.
struct OneRecord(Mutex<Vec<u8>>, TestClock);

impl Store for OneRecord {
    fn check(&self, _: &Quota) -> Result<(), String> {
        Ok(())
    }

    fn call(&self, call: Call) -> StoreFuture {
        let mut bytes = self.0.lock().unwrap();
        let mut record = Record::from_bytes(&bytes).unwrap();
        let answer = record.apply(&call, self.1.now());
        *bytes = record.to_bytes();
        Box::pin(async { Ok(answer) })
    }
}

/// One limit in Rust and one in Redis, on the same paused clock.
struct Twins {
    limiters: [RateLimiter; 2],
    clock: TestClock,
    now: Duration,
    held: Vec<[Reservation; 2]>,
    history: Vec<String>,
}

impl Twins {
    async fn new(redis: &Redis, quotas: &[Quota], now: Duration) -> Self {
        Self::with(redis, quotas, now, |builder| builder).await
    }

    async fn with(
        redis: &Redis,
        quotas: &[Quota],
        now: Duration,
        more: fn(RateLimiterBuilder) -> RateLimiterBuilder,
    ) -> Self {
        let clock = TestClock::default();
        clock.set(now);
        let in_memory = quotas.iter().fold(RateLimiter::builder().name("api"), |builder, &quota| builder.quota(quota));
        let builders = [in_memory, strict(clock.store(redis.clone()), quotas)];
        let limiters = builders.map(|builder| more(builder).starting_at(UNIX_EPOCH + now).build().unwrap());
        limiters[1].reset_async("k").await.unwrap();
        Self { limiters, clock, now, held: Vec::new(), history: vec![format!("{quotas:?} at {now:?}")] }
    }

    /// With a record in the place of memory. Its smooth quotas have been saving up since 1970, so those in Redis do too.
    async fn in_stores(redis: &Redis, quotas: &[Quota], now: Duration) -> Self {
        let (twins, clock) = (Self::new(redis, quotas, now).await, TestClock::default());
        let record = OneRecord(Mutex::new(Record::default().to_bytes()), clock.clone());
        let builders = [strict(record, quotas), strict(clock.store(redis.clone()), quotas)];
        clock.set(now);
        Self { limiters: builders.map(|builder| builder.build().unwrap()), clock, ..twins }
    }

    async fn advance(&mut self, time: Duration) {
        self.history.push(format!("advance {time:?}"));
        self.now += time;
        self.clock.set(self.now);
        tokio::time::advance(time).await;
    }

    async fn agree<T: PartialEq + std::fmt::Debug>(&mut self, step: String, ask: impl AsyncFn(&RateLimiter) -> T) -> T {
        let (rust, lua) = (ask(&self.limiters[0]).await, ask(&self.limiters[1]).await);
        self.history.push(step);
        assert_eq!(rust, lua, "after {:#?}", self.history);
        rust
    }

    /// Sends the costs at once, so that they share a batch, and gives the last one's wait.
    async fn attempt(&mut self, costs: &[u64]) -> Option<Duration> {
        let attempt = async |limiter: &RateLimiter| {
            let outcomes = join_all(costs.iter().map(|&cost| limiter.try_acquire_async("k", cost))).await;
            outcomes.into_iter().map(|outcome| outcome.map_err(gist)).collect::<Vec<_>>()
        };
        self.agree(format!("try {costs:?}"), attempt).await.pop()?.err()?.1
    }

    async fn reserve(&mut self, cost: u64, within: Duration) {
        self.history.push(format!("reserve {cost} within {within:?}"));
        let [rust, lua] = self.limiters.each_ref().map(|limiter| limiter.reserve_within_async("k", cost, within));
        let reserved = [rust.await.map_err(gist), lua.await.map_err(gist)];
        let [rust, lua] = reserved.each_ref().map(|outcome| outcome.as_ref().map(Reservation::delay));
        assert_eq!(rust, lua, "after {:#?}", self.history);
        if let [Ok(rust), Ok(lua)] = reserved {
            self.held.push([rust, lua]);
        }
    }

    async fn step(&mut self, rng: &mut Rng) {
        let quota = rng.choice(self.limiters[0].quotas()).unwrap();
        let interval = quota.period() / quota.count().max(1) as u32;
        // A large cost would put other quotas more than 104 days ahead, where a double drops nanoseconds.
        let is_large = quota.count() == 70_000 && self.limiters[0].quotas().len() == 1;
        let cost = if is_large { rng.u64(..30_000) } else { rng.choice([0, 1, 1, 1, 2, 3, 7]).unwrap() };
        match rng.u8(..40) {
            0..8 => _ = self.attempt(&[cost]).await,
            8..11 => _ = self.attempt(&[1, cost, 1, 1]).await,
            11..14 => {
                // The very edge: a nanosecond before the wait ends, or just as it does.
                let wait = self.attempt(&[cost]).await.unwrap_or_default().min(DAY);
                self.advance(wait.saturating_sub(Duration::from_nanos(rng.u64(..2)))).await;
                self.attempt(&[cost]).await;
            }
            14..20 => self.reserve(cost, quota.period() * rng.u32(..3)).await,
            20..26 if !self.held.is_empty() => {
                let (index, actual) = (rng.usize(..self.held.len()), rng.bool().then(|| rng.u64(..4)));
                self.history.push(format!("settle or cancel {index} at {actual:?}"));
                for reservation in self.held.remove(index) {
                    match actual {
                        Some(actual) => reservation.settle(actual),
                        None => reservation.cancel(),
                    }
                }
            }
            26..28 => {
                _ = self.agree(format!("charge {cost}"), async |it| it.charge_async("k", cost).await.is_ok()).await
            }
            28 => _ = self.agree("reset".into(), async |it| it.reset_async("k").await.is_ok()).await,
            29..31 => self.advance(quota.period()).await,
            31..33 => self.advance(interval).await,
            _ => self.advance(interval.mul_f64(rng.f64() * 2.0)).await,
        }
        self.compare().await;
    }

    async fn compare(&mut self) {
        self.agree("status".into(), async |limiter| limiter.status_async("k").await.unwrap()).await;
    }

    async fn change(&mut self, quotas: &[Quota]) {
        self.agree(format!("change to {quotas:?}"), async |it| it.set_quotas(quotas.to_vec()).unwrap()).await;
        self.compare().await;
        // In memory a look converts the usage for good. In a store only a write does.
        self.agree("charge 0".into(), async |it| it.charge_async("k", 0).await.is_ok()).await;
        self.compare().await;
    }
}

fn gist(refusal: Rejection) -> (tower_weir::Reason, Option<Duration>) {
    (refusal.reason(), refusal.retry_after())
}

/// Runs `sequence` for each seed, in time that stands still while Redis answers.
async fn for_seeds(seeds: std::ops::Range<u64>, sequence: impl AsyncFn(&Redis, &mut Rng)) {
    let server = RedisServer::start().await;
    // Paused time does not jump ahead while a blocking task runs.
    let (_running, until_done) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || until_done.recv());
    tokio::time::pause();
    let redis = server.redis();
    for seed in seeds {
        sequence(&redis, &mut Rng::with_seed(seed)).await;
    }
}

async fn run(redis: &Redis, rng: &mut Rng, quotas: &[Quota], steps: usize) -> Twins {
    let start = Duration::new(rng.u64(1_600_000_000..4_200_000_000), rng.u32(..1_000_000_000));
    let mut twins = Twins::new(redis, quotas, start).await;
    for _ in 0..steps {
        twins.step(rng).await;
    }
    twins
}

#[tokio::test]
async fn each_kind_of_quota_agrees() {
    for_seeds(0..8, async |redis, rng| {
        for kind in 0..KINDS {
            let quota = any_quota(rng, kind);
            run(redis, rng, &[quota], STEPS).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_mild_or_short_warm_up_agrees() {
    for_seeds(3000..3004, async |redis, rng| {
        for (warm_up, cold_factor) in [(SECOND * 2, 1.0), (SECOND, 1.5), (MILLISECOND * 50, 3.0), (Duration::ZERO, 3.0)]
        {
            let quota = Quota::warming_up(3, SECOND, warm_up).cold_factor(cold_factor);
            let mut twins = run(redis, rng, &[quota], STEPS).await;
            // A quota that stays through a change does not notice it, even while it is pressed.
            let wait = twins.attempt(&[1, 1]).await.unwrap();
            twins.advance(wait + MILLISECOND * 100).await;
            twins.change(&[quota, Quota::exact(9, DAY)]).await;
            twins.attempt(&[1, 1]).await;
        }
    })
    .await;
}

#[tokio::test]
async fn several_quotas_together_agree() {
    for_seeds(1000..1040, async |redis, rng| {
        let plan = any_plan(rng);
        run(redis, rng, &plan, STEPS).await;
    })
    .await;
}

#[tokio::test]
async fn usage_carries_over_to_other_quotas_alike() {
    for_seeds(2000..2040, async |redis, rng| {
        let plan = any_plan(rng);
        let mut twins = run(redis, rng, &plan, 0).await;
        let mut periods_so_far = Vec::new();
        for step in 1..STEPS {
            twins.step(rng).await;
            if step % 10 == 0 {
                let (periods, next): (Vec<_>, _) =
                    (twins.limiters[0].quotas().iter().map(Quota::period).collect(), any_plan(rng));
                // Memory forgets a quota that is dropped, and a store does not. The next test covers its return.
                let returns = |period| periods_so_far.contains(&period) && !periods.contains(&period);
                if next.iter().map(Quota::period).any(returns) {
                    twins.agree("reset".into(), async |it| it.reset_async("k").await.is_ok()).await;
                    periods_so_far.clear();
                }
                periods_so_far.extend(periods);
                twins.change(&next).await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn quotas_that_come_and_go_agree_between_stores() {
    for_seeds(3000..3016, async |redis, rng| {
        let plans = [any_plan(rng), any_plan(rng), any_plan(rng)];
        let mut twins = Twins::in_stores(redis, &plans[0], Duration::from_secs(1_800_000_000)).await;
        for step in 1..STEPS {
            twins.step(rng).await;
            if step % 3 == 0 {
                twins.change(rng.choice(&plans).unwrap()).await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_closed_quota_reopens_with_what_was_spent() {
    for_seeds(0..1, async |redis, rng| {
        for kind in [Quota::exact, Quota::fixed_window, Quota::token_bucket, Quota::smooth] {
            let mut twins = run(redis, rng, &[kind(10, DAY)], 0).await;
            for count in [0, 10, 0, 4] {
                twins.attempt(&[6]).await;
                twins.change(&[kind(count, DAY)]).await;
                twins.advance(DAY / 7).await;
            }
            twins.compare().await;
        }
    })
    .await;
}

#[tokio::test]
async fn months_end_alike_through_leap_years_and_a_century() {
    for_seeds(0..1, async |redis, rng| {
        for new_year in [1_704_067_200, 4_102_444_800] {
            let quota = Quota::calendar_window(1, CalendarUnit::Month).utc_offset_minutes(rng.i32(-1080..=1080));
            let mut twins = Twins::new(redis, &[quota], Duration::from_secs(new_year)).await;
            for _ in 0..15 {
                let wait = twins.attempt(&[1, 1]).await.unwrap();
                twins.advance(wait).await;
            }
        }
    })
    .await;
}

#[tokio::test]
async fn lockouts_agree() {
    for_seeds(4000..4020, async |redis, rng| {
        let start = Duration::from_secs(1_800_000_000);
        let mut twins = Twins::with(redis, &any_plan(rng), start, |builder| builder.lockout(SECOND * 2)).await;
        for _ in 0..STEPS {
            twins.step(rng).await;
        }
    })
    .await;
}

#[tokio::test]
async fn weeks_end_alike() {
    for_seeds(0..10, async |redis, rng| {
        let quota = Quota::calendar_window(2, CalendarUnit::Week).utc_offset_minutes(rng.i32(-1080..=1080));
        let mut twins = run(redis, rng, &[quota], 0).await;
        for _ in 0..3 {
            let wait = twins.attempt(&[2, 1]).await.unwrap();
            twins.advance(wait).await;
        }
    })
    .await;
}
