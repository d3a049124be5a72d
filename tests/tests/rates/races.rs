//! Real threads on the real clock. The periods are so long that nothing refills.

use std::sync::Barrier;
use std::thread;

use tower_weir::{Key, Quota, RateLimiter};

use crate::support::{DAY, limiter, passes, strict_quotas};

const THREADS: usize = 4;
const AGES: std::time::Duration = DAY.saturating_mul(3650);

fn race(work: impl Fn(usize) -> usize + Sync) -> usize {
    let (start, work) = (&Barrier::new(THREADS), &work);
    thread::scope(|scope| {
        let racers: [_; THREADS] = std::array::from_fn(|index| {
            scope.spawn(move || {
                start.wait();
                work(index)
            })
        });
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    })
}

#[test]
fn racing_threads_get_exactly_the_quota() {
    for quota in strict_quotas(10_000, AGES) {
        for key in [Key::from(()), "hot".into()] {
            let limiter = limiter([quota]);
            assert_eq!(race(|_| passes(&limiter, key, 5000)), 10_000, "{quota:?}");
        }
    }
}

#[test]
fn the_cpu_clock_holds_the_quota_too() {
    let limiter = RateLimiter::builder().quota(Quota::token_bucket(1000, AGES)).cpu_clock().build().unwrap();
    assert_eq!(race(|_| passes(&limiter, (), 1000)), 1000);
}

#[test]
fn looking_refunding_and_changing_quotas_during_a_race_lose_no_count() {
    for key in [Key::from(()), "hot".into()] {
        let limiter = limiter([Quota::token_bucket(100_000, AGES)]);
        let passed = race(|index| {
            for round in 0..3000 {
                match index {
                    0 => limiter.set_quotas([Quota::token_bucket(100_000, AGES).burst(100_001 - round % 2)]).unwrap(),
                    1 => limiter.reserve(key, 1).unwrap().settle(0),
                    _ => assert_eq!(passes(&limiter, key, 5), 5),
                }
            }
            if index < 2 { 0 } else { 15_000 }
        });
        assert_eq!(limiter.status(key)[0].remaining, 100_000 - passed as u64);
    }
}

#[test]
fn racing_newcomers_fill_the_table_exactly() {
    let limiter = RateLimiter::builder().quota(Quota::exact(1, AGES)).max_keys(5000).build().unwrap();
    assert_eq!(race(|index| (0..3000).map(|user| passes(&limiter, (index, user), 1)).sum()), 5000);
    assert_eq!((limiter.stats().keys, limiter.stats().table_full), (5000, 7000));
}

#[test]
fn a_refused_key_never_gets_another_refused() {
    let limiter = RateLimiter::builder().quota(Quota::token_bucket(200, AGES)).max_keys(1000).build().unwrap();
    (0..50).for_each(|hog| limiter.try_acquire(("hog", hog), 200).unwrap());
    let passed = race(|index| {
        let round = |user| passes(&limiter, ("hog", user % 50), 2) + passes(&limiter, (index, user % 25), 1);
        (0..5000).map(round).sum()
    });
    assert_eq!(passed, THREADS * 5000);
}
