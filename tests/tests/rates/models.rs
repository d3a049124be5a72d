//! Each algorithm beside a model that is too plain to be wrong. The models count in milliseconds.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::advance;
use tower_weir::{Key, Quota, Reason};

use crate::support::limiter;

trait Model: Clone {
    /// Moves on by a millisecond.
    fn tick(&mut self);
    fn left(&self) -> u64;
    fn spend(&mut self, cost: u64);

    fn millis_until(&self, cost: u64) -> u64 {
        let mut future = self.clone();
        std::iter::from_fn(|| (future.left() < cost).then(|| future.tick())).count() as u64
    }
}

/// The level is in `1 / period` of a token.
#[derive(Clone)]
struct Bucket {
    count: u64,
    period: u64,
    burst: u64,
    level: u64,
}

impl Model for Bucket {
    fn tick(&mut self) {
        self.level = (self.level + self.count).min(self.burst * self.period);
    }

    fn left(&self) -> u64 {
        self.level / self.period
    }

    fn spend(&mut self, cost: u64) {
        self.level -= cost * self.period;
    }
}

/// Remembers the age of each unit. Ages count from the start of a slot, and an empty window starts a new slot.
#[derive(Clone)]
struct Window {
    count: u64,
    period: u64,
    slot: u64,
    ages: Vec<u64>,
}

impl Model for Window {
    fn tick(&mut self) {
        self.ages.iter_mut().for_each(|age| *age += 1);
        self.ages.retain(|age| *age < self.period);
    }

    fn left(&self) -> u64 {
        self.count - self.ages.len() as u64
    }

    fn spend(&mut self, cost: u64) {
        let age = self.ages.last().map_or(0, |age| age % self.slot);
        self.ages.extend((0..cost).map(|_| age));
    }
}

fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// `make` gives a quota, its model and its capacity.
async fn compare<M: Model>(make: impl Fn(&mut Rng) -> (Quota, M, u64)) {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (quota, model, capacity) = make(&mut rng);
        let limiter = limiter([quota]);
        let mut callers = [Key::from(()), "short".into(), "long".repeat(9).into()].map(|key| (key, model.clone()));
        for step in 0..300 {
            let pause = [0, 0, 0, 1, rng.u64(..20), rng.u64(..quota.period().as_millis() as u64 * 2)][rng.usize(..6)];
            advance(millis(pause)).await;
            callers.iter_mut().for_each(|(_, model)| (0..pause).for_each(|_| model.tick()));
            let (key, model) = &mut callers[rng.usize(..3)];
            let cost = if rng.bool() { 1 } else { rng.u64(..=capacity + 1) };
            let expected = match cost {
                _ if cost > capacity => Err((Reason::CostTooHigh, None)),
                _ if cost > model.left() => Err((Reason::RateExceeded, Some(model.millis_until(cost)))),
                _ => Ok(()),
            };
            expected.iter().for_each(|()| model.spend(cost));
            let ours = limiter.try_acquire(*key, cost).map_err(|refused| {
                (refused.reason(), refused.retry_after().map(|wait| wait.as_nanos().div_ceil(1_000_000) as u64))
            });
            assert_eq!(ours, expected, "seed {seed}, step {step}, cost {cost}, {quota:?}");
            // Not always, since looking also clears the memory of a refusal.
            if rng.bool() {
                assert_eq!(limiter.status(*key)[0].remaining, model.left(), "seed {seed}, step {step}, {quota:?}");
            }
        }
    }
}

/// `slots` cuts the period into that many, or into milliseconds.
async fn compare_window(slots: impl Fn(&mut Rng) -> Option<u64>, quota: fn(u64, Duration, u32) -> Quota) {
    compare(|rng| {
        let (count, slots, unit) = (rng.u64(1..25), slots(rng), rng.u64(1..30));
        let (period, slot) = slots.map_or((unit * 5, 1), |slots| (unit * slots, unit));
        (quota(count, millis(period), (period / slot) as u32), Window { count, period, slot, ages: Vec::new() }, count)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn token_bucket_matches_a_bucket_that_is_filled_each_millisecond() {
    compare(|rng| {
        let count = if rng.bool() { rng.u64(1..30) } else { rng.u64(1..5000) };
        let (period, burst) = (rng.u64(1..200), rng.u64(1..30));
        let quota = Quota::token_bucket(count, millis(period)).burst(burst);
        (quota, Bucket { count, period, burst, level: burst * period }, burst)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn exact_matches_a_list_of_all_requests() {
    compare_window(|_| None, |count, period, _| Quota::exact(count, period)).await;
}

#[tokio::test(start_paused = true)]
async fn sliding_window_matches_a_list_rounded_to_slots() {
    compare_window(|rng| Some(rng.u64(1..9)), Quota::sliding_window).await;
}

#[tokio::test(start_paused = true)]
async fn fixed_window_matches_a_list_with_one_slot() {
    compare_window(|_| Some(1), |count, period, _| Quota::fixed_window(count, period)).await;
}

/// Guava's limiters, a hundredth of a permit at a time, in seconds.
struct Permits {
    stored: f64,
    most: f64,
    refill: f64,
    interval: f64,
    next: f64,
}

impl Permits {
    /// `price` is the time that a stored permit takes at a level.
    fn reserve(&mut self, now: f64, permits: u64, price: impl Fn(f64) -> f64) -> f64 {
        self.stored = self.most.min(self.stored + (now - self.next).max(0.0) / self.refill);
        self.next = self.next.max(now);
        let wait = self.next - now;
        for _ in 0..permits * 100 {
            let drawn = self.stored.min(0.01);
            self.next += drawn * price(self.stored - drawn / 2.0) + (0.01 - drawn) * self.interval;
            self.stored -= drawn;
        }
        wait
    }
}

#[tokio::test(start_paused = true)]
async fn smooth_and_warming_up_match_the_area_under_their_price() {
    for seed in 0..80 {
        let (mut rng, warms_up) = (Rng::with_seed(seed), seed % 2 == 0);
        let (rate, warm_up, cold) = (rng.u64(5..200), rng.u64(1..5), f64::from(rng.u8(1..7)));
        let interval = 1.0 / rate as f64;
        let threshold = warm_up as f64 / (2.0 * interval);
        let most = threshold + 2.0 * warm_up as f64 / (interval + cold * interval);
        let (quota, mut model) = match warms_up {
            true => (
                Quota::warming_up(rate, millis(1000), millis(warm_up * 1000)).cold_factor(cold),
                Permits { stored: most, most, refill: warm_up as f64 / most, interval, next: 0.0 },
            ),
            false => (
                Quota::smooth(rate, millis(1000)),
                Permits { stored: 0.0, most: rate as f64, refill: interval, interval, next: 0.0 },
            ),
        };
        let warming_price =
            |level: f64| interval * (1.0 + (cold - 1.0) * (level - threshold).max(0.0) / (most - threshold));
        let (limiter, mut now) = (limiter([quota]), 0.0);
        for step in 0..100 {
            let pause = millis([0, rng.u64(..50), rng.u64(..20_000 / rate), rng.u64(..3000)][rng.usize(..4)]);
            advance(pause).await;
            now += pause.as_secs_f64();
            let permits = rng.u64(1..12);
            let expected = model.reserve(now, permits, |level| if warms_up { warming_price(level) } else { 0.0 });
            let ours = limiter.reserve("key", permits).unwrap().delay().as_secs_f64();
            assert!((ours - expected).abs() < 1e-5, "seed {seed}, step {step}, {quota:?}: {ours}, not {expected}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reservations_and_cancellations_never_break_an_exact_quota() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let (count, period) = (rng.u64(1..10), rng.u64(10..100));
        let limiter = limiter([Quota::exact(count, millis(period)), Quota::token_bucket(count, millis(20))]);
        let (mut now, mut booked) = (Duration::ZERO, Vec::new());
        for _ in 0..60 {
            let (pause, cost) = (millis(rng.u64(..period)), rng.u64(1..=count));
            advance(pause).await;
            now += pause;
            let reservation = limiter.reserve((), cost).unwrap();
            booked.push((now + reservation.delay(), cost, reservation));
            if rng.u8(..3) == 0 {
                booked.swap_remove(rng.usize(booked.len().saturating_sub(3)..booked.len())).2.cancel();
            }
        }
        for (from, ..) in &booked {
            let within = booked.iter().filter(|(at, ..)| (*from..*from + millis(period)).contains(at));
            assert!(within.map(|(_, cost, _)| cost).sum::<u64>() <= count, "seed {seed}");
        }
    }
}
