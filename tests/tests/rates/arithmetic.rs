use std::time::Duration;

use tokio::time::{Instant, advance};
use tower_weir::{Quota, RateLimitLayer, RateLimiter, Reason};
use weir_tests::{MILLISECOND, SECOND, get};

use crate::support::{DAY, Front, HOUR, MINUTE, RATES, all_quotas, assert_rate, limiter, passes, strict_quotas};

#[tokio::test(start_paused = true)]
async fn only_a_fixed_window_passes_double_across_its_edge() {
    let mut across = Vec::new();
    for quota in strict_quotas(100, MINUTE).into_iter().chain([Quota::smooth(100, MINUTE)]) {
        let limiter = limiter([quota]);
        limiter.try_acquire((), 1).unwrap();
        advance(MINUTE - MILLISECOND * 100).await;
        let before = passes(&limiter, (), 300);
        advance(MILLISECOND * 200).await;
        across.push(before + passes(&limiter, (), 300));
    }
    assert_eq!(across, [100, 100, 199, 100, 3]);
}

#[tokio::test(start_paused = true)]
async fn awkward_rates_hold_for_callers_who_try_each_tick() {
    for (count, period, _) in RATES {
        let (tick, ticks) = if period == SECOND { (MILLISECOND, 2000) } else { (SECOND, 60_000) };
        for quota in [Quota::token_bucket(count, period), Quota::smooth(count, period)] {
            let limiter = limiter([quota]);
            let drain = || (0..).take_while(|_| limiter.try_acquire((), 1).is_ok()).count() as u64;
            drain();
            let mut done = 0;
            for _ in 0..ticks {
                advance(tick).await;
                done += drain();
            }
            assert_rate(done, tick * ticks, count, period, quota);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn uneven_traffic_below_the_rate_is_never_refused() {
    let (limiter, mut rng) = (limiter([Quota::token_bucket(5000, SECOND)]), fastrand::Rng::with_seed(1));
    for _ in 0..60_000 {
        advance(Duration::from_micros(if rng.u8(..10) == 0 { rng.u64(..3200) } else { rng.u64(..200) })).await;
        limiter.try_acquire((), 1).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_quotas_costs_and_idleness_overflow_nothing() {
    let mut limiters = Vec::new();
    for count in [1, 7, u64::MAX] {
        for period in [Duration::from_nanos(1), SECOND, Duration::MAX] {
            for quota in all_quotas(count, period) {
                let layer = RateLimitLayer::builder().quota(quota).key_fn(|_| Some(1));
                limiters.push((layer.headers_on_admitted().max_waiting(usize::MAX).build().unwrap(), quota));
            }
        }
    }
    let roomy =
        RateLimiter::builder().quota(Quota::token_bucket(u64::MAX, SECOND)).max_keys(usize::MAX).build().unwrap();
    roomy.try_acquire("key", u64::MAX).unwrap();
    advance(DAY * 3650).await;
    assert_eq!(roomy.status("key")[0].remaining, u64::MAX);
    for (layer, quota) in &limiters {
        assert_eq!(layer.statuses([get(&[])]).await, [200], "{quota:?}");
        let limiter = layer.limiter();
        for (_, next) in &limiters {
            for cost in [0, 1, u64::MAX] {
                if let Ok(reservation) = limiter.reserve_within("key", cost, Duration::MAX) {
                    reservation.settle(u64::MAX - cost);
                }
                limiter.charge("key", cost);
                _ = limiter.reserve("key", cost).map(|reservation| reservation.cancel());
            }
            limiter.set_quotas([*next]).unwrap();
            assert_eq!(limiter.status("key").len(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn cost_above_the_capacity_can_never_fit_and_spends_nothing() {
    for quota in strict_quotas(3, SECOND) {
        let layer = RateLimitLayer::builder().quota(quota).cost(|_| 4).max_wait(HOUR).build().unwrap();
        let (response, wait) = layer.ask(get(&[])).await.unwrap();
        assert_eq!((response.status().as_u16(), wait), (400, Duration::ZERO));
        assert!(!response.headers().contains_key("retry-after"));
        let refused = layer.limiter().acquire((), 4).await.unwrap_err();
        assert_eq!((refused.reason(), refused.retry_after()), (Reason::CostTooHigh, None));
        assert_eq!(passes(layer.limiter(), (), 9), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn several_quotas_are_charged_all_or_none() {
    for wide in strict_quotas(10, MINUTE) {
        for narrow in strict_quotas(3, MINUTE) {
            let limiter = limiter([wide, narrow]);
            assert_eq!(passes(&limiter, "key", 5), 3);
            assert_eq!(limiter.status("key")[0].remaining, 7);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn two_exact_quotas_hold_in_every_window() {
    let limiter = limiter([Quota::exact(2, SECOND * 5), Quota::exact(1000, DAY)]);
    let (start, mut rng, mut passed) = (Instant::now(), fastrand::Rng::with_seed(2), Vec::new());
    while start.elapsed() < DAY * 3 - HOUR {
        advance(MILLISECOND * rng.u32(..5000)).await;
        passed.extend(limiter.try_acquire("key", 1).map(|()| Instant::now()));
    }
    assert_eq!(passed.len(), 3000);
    assert!(passed.windows(3).all(|three| three[2] - three[0] >= SECOND * 5));
    assert!(passed.windows(1001).all(|many| many[1000] - many[0] >= DAY));
}

#[tokio::test(start_paused = true)]
async fn a_large_exact_quota_merges_entries_and_still_holds() {
    let limiter = limiter([Quota::exact(100_000, SECOND)]);
    let mut each_tick = Vec::new();
    for _ in 0..2500 {
        each_tick.push(passes(&limiter, (), 150));
        advance(MILLISECOND).await;
    }
    assert_eq!(each_tick.windows(1000).map(|second| second.iter().sum::<usize>()).max(), Some(100_000));
    assert!(each_tick.iter().sum::<usize>() > 270_000);
}

#[tokio::test(start_paused = true)]
async fn waiting_the_stated_time_succeeds_and_a_nanosecond_less_does_not() {
    for quota in all_quotas(7, SECOND * 3) {
        let limiter = limiter([quota]);
        for _ in 0..30 {
            passes(&limiter, "key", 20);
            let wait = limiter.try_acquire("key", 1).unwrap_err().retry_after().unwrap();
            advance(wait - Duration::from_nanos(1)).await;
            assert_eq!(passes(&limiter, "key", 1), 0, "{quota:?}");
            advance(Duration::from_nanos(1)).await;
            assert_eq!(passes(&limiter, "key", 1), 1, "{quota:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn warm_up_ends_on_time_for_callers_who_never_wait() {
    for (rate, gap_millis, tries) in [(100, 10, 1), (100, 7, 1), (100, 5, 1), (100, 1, 1), (5000, 1, 8)] {
        let limiter = limiter([Quota::warming_up(rate, SECOND, SECOND * 10)]);
        let (start, mut each_second) = (Instant::now(), [0; 14]);
        while let Some(second) = each_second.get_mut(start.elapsed().as_secs() as usize) {
            *second += passes(&limiter, (), tries) as u64;
            advance(MILLISECOND * gap_millis).await;
        }
        let shares = each_second.map(|passed| passed * 100 / rate);
        assert!((30..40).contains(&shares[0]) && shares[7] < 70, "{rate}/s, every {gap_millis} ms: {shares:?}");
        assert!(shares[11..].iter().all(|share| (99..=101).contains(share)), "{rate}, {gap_millis}: {shares:?}");

        advance(SECOND * 10).await;
        assert_eq!(passes(&limiter, (), 9), 1);
        let cold_wait = limiter.try_acquire((), 1).unwrap_err().retry_after().unwrap();
        assert!(cold_wait.as_secs_f64() * rate as f64 > 2.9);
    }
}

#[tokio::test(start_paused = true)]
async fn a_count_of_zero_refuses_everything() {
    for quota in all_quotas(0, SECOND) {
        let limiter = limiter([quota]);
        advance(HOUR).await;
        assert_eq!(limiter.try_acquire((), 0).unwrap_err().reason(), Reason::RateExceeded);
        assert_eq!(limiter.acquire("key", 1).await.unwrap_err().reason(), Reason::RateExceeded);
    }
}
