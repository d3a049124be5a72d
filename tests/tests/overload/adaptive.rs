use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use http::Request;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tower::{Layer, Service};
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Quota, RateLimitLayer};
use weir_tests::{Backend, MILLISECOND, SECOND, get};

use crate::crowd::{Served, share_served, taking, traffic, workers};

fn adaptive(adaptive: Adaptive) -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().adaptive(adaptive).queue(1000, 60 * SECOND).build().unwrap()
}

fn limit(layer: &ConcurrencyLimitLayer) -> usize {
    layer.stats().limit.unwrap()
}

/// Keeps 64 callers busy for `length`, each giving up on a call after 30 s. Gives the limit after each reply.
async fn press<S>(
    layer: &ConcurrencyLimitLayer,
    service: &S,
    length: Duration,
    make: impl Fn() -> Request<()>,
) -> Vec<usize>
where
    S: Service<Request<()>> + Clone,
{
    let (end, limits) = (Instant::now() + length, std::cell::RefCell::new(Vec::new()));
    let caller = |_| async {
        while Instant::now() < end {
            let call = timeout(30 * SECOND, service.clone().call(make()));
            _ = tokio::join!(call, tokio::time::sleep(50 * MILLISECOND));
            limits.borrow_mut().push(limit(layer));
        }
    };
    (0..64).map(caller).collect::<FuturesUnordered<_>>().count().await;
    limits.into_inner()
}

fn median(mut limits: Vec<usize>) -> usize {
    limits.sort_unstable();
    limits[limits.len() / 2]
}

fn timing_out() -> Request<()> {
    get(&[("x-takes-ms", "5000"), ("x-status", "504")])
}

#[tokio::test(start_paused = true)]
async fn it_finds_the_capacity_from_below_and_from_above_and_follows_it() {
    let (pool, layer) = (Arc::new(Semaphore::new(4)), adaptive(Adaptive::default()));
    let service = layer.layer(workers(&pool));
    let settled = async || {
        press(&layer, &service, 20 * SECOND, || taking(300)).await;
        median(press(&layer, &service, 20 * SECOND, || taking(300)).await)
    };
    assert!((5..=6).contains(&settled().await));
    pool.add_permits(36);
    assert!((45..=55).contains(&settled().await));
    pool.forget_permits(20);
    assert!((22..=28).contains(&settled().await));
}

#[tokio::test(start_paused = true)]
async fn a_first_limit_so_high_that_callers_give_up_comes_down() {
    let layer =
        ConcurrencyLimitLayer::builder().adaptive(Adaptive::default()).queue(1000, 40 * MILLISECOND).build().unwrap();
    let service = layer.layer(workers(&Arc::new(Semaphore::new(2))));
    // Sixteen calls on two workers take 80 ms each, and any more take longer than the callers wait.
    let impatient = tower::timeout::Timeout::new(service, 90 * MILLISECOND);
    press(&layer, &impatient, 3 * SECOND, || taking(10)).await;
    assert!(median(press(&layer, &impatient, 3 * SECOND, || taking(10)).await) <= 4);
}

#[tokio::test(start_paused = true)]
async fn one_very_quick_reply_does_not_move_the_limit() {
    let layer = adaptive(Adaptive::default());
    let service = layer.layer(workers(&Arc::new(Semaphore::new(20))));
    traffic(&service, 40.0, 30 * SECOND, |_, _| ((), taking(300))).await;
    let before = limit(&layer);
    service.fate(taking(1)).await.unwrap();
    let after = traffic(&service, 40.0, 30 * SECOND, |_, _| (limit(&layer), taking(300))).await;
    assert!(before >= 20 && after.iter().all(|(limit, _)| *limit >= before));
}

#[tokio::test(start_paused = true)]
async fn the_limit_falls_when_every_call_times_out_and_recovers_in_seconds() {
    for was_healthy in [true, false] {
        let layer = adaptive(Adaptive::default());
        let (healthy, sick) = (layer.layer(workers(&Arc::new(Semaphore::new(20)))), layer.layer(Backend::default()));
        if was_healthy {
            press(&layer, &healthy, 20 * SECOND, || taking(100)).await;
        }
        press(&layer, &sick, 60 * SECOND, timing_out).await;
        assert_eq!(limit(&layer), 2);
        assert!(press(&layer, &healthy, 4 * SECOND, || taking(100)).await.iter().any(|limit| *limit >= 20));
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_falls_when_calls_hang_until_their_callers_leave() {
    let layer = adaptive(Adaptive::default());
    press(&layer, &layer.layer(Backend::default()), 300 * SECOND, || taking(1_000_000)).await;
    assert_eq!(limit(&layer), 2);
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_queueing_at_three_times_the_baseline_does_not_become_normal() {
    let (pool, layer) = (Arc::new(Semaphore::new(12)), adaptive(Adaptive::default().min(6)));
    let service = layer.layer(workers(&pool));
    press(&layer, &service, 60 * SECOND, || taking(900)).await;
    // The lowest limit now keeps three requests in flight for each worker.
    pool.forget_permits(10);
    press(&layer, &service, 60 * SECOND, || taking(900)).await;
    let limits = press(&layer, &service, 3600 * SECOND, || taking(900)).await;
    assert!(limits.iter().all(|limit| *limit <= 12), "reached {:?}", limits.iter().max());
    assert_eq!(median(limits[limits.len() * 9 / 10..].to_vec()), 6);
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_has_become_slower_keeps_all_its_workers_busy() {
    let layer = adaptive(Adaptive::default());
    let service = layer.layer(workers(&Arc::new(Semaphore::new(20))));
    press(&layer, &service, 20 * SECOND, || taking(100)).await;
    press(&layer, &service, 30 * SECOND, || taking(500)).await;
    assert!((22..=28).contains(&median(press(&layer, &service, 30 * SECOND, || taking(500)).await)));
}

#[tokio::test(start_paused = true)]
async fn quick_failures_and_inner_refusals_say_nothing_of_the_capacity() {
    let layer = adaptive(Adaptive::default());
    press(&layer, &layer.layer(workers(&Arc::new(Semaphore::new(20)))), 20 * SECOND, || taking(100)).await;
    let before = limit(&layer);
    let closed = RateLimitLayer::builder().quota(Quota::exact(0, SECOND)).build().unwrap();
    press(&layer, &layer.layer(closed.layer(Backend::default())), SECOND, || taking(100)).await;
    press(&layer, &layer.layer(Backend::default()), SECOND, || get(&[("x-status", "500")])).await;
    assert_eq!(limit(&layer), before);
}

#[tokio::test(start_paused = true)]
async fn noisy_latency_under_light_load_refuses_almost_nothing() {
    let layer = ConcurrencyLimitLayer::builder().adaptive(Adaptive::default()).queue(1000, 200 * MILLISECOND).build();
    let service = layer.unwrap().layer(workers(&Arc::new(Semaphore::new(20))));
    let exponential = |random: &mut fastrand::Rng| (-50.0 * (1.0 - random.f64()).ln()) as u32;
    let fates = traffic(&service, 280.0, 30 * SECOND, |_, random| ((), taking(exponential(random)))).await;
    assert!(share_served(fates.iter().map(|(_, fate)| fate)) > 0.99);
}

#[tokio::test(start_paused = true)]
async fn aimd_saws_around_the_latency_that_it_is_given() {
    let layer = adaptive(Adaptive::aimd(200 * MILLISECOND));
    let service = layer.layer(workers(&Arc::new(Semaphore::new(20))));
    press(&layer, &service, 10 * SECOND, || taking(100)).await;
    let limits = press(&layer, &service, 20 * SECOND, || taking(100)).await;
    assert!(limits.iter().all(|limit| (30..=45).contains(limit)), "{:?}", (limits.iter().min(), limits.iter().max()));
    press(&layer, &layer.layer(Backend::default()), 150 * SECOND, timing_out).await;
    assert_eq!(limit(&layer), 2);
}

#[tokio::test(start_paused = true)]
async fn the_limit_keeps_to_its_range_and_can_be_fixed_and_freed() {
    let layer = adaptive(Adaptive::default().max(30));
    let service = layer.layer(Backend::default());
    assert_eq!(press(&layer, &service, 5 * SECOND, || taking(100)).await.into_iter().max(), Some(30));
    layer.set_limit(7);
    assert!(press(&layer, &service, 5 * SECOND, || taking(100)).await.iter().all(|limit| *limit == 7));
    layer.set_adaptive(Adaptive::default().initial(usize::MAX / 2)).unwrap();
    press(&layer, &service, SECOND, || taking(100)).await;
    assert_eq!(layer.stats().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn light_traffic_that_becomes_slower_does_not_pin_the_limit_to_its_floor() {
    let layer = adaptive(Adaptive::default());
    let service = layer.layer(Backend::default());
    traffic(&service, 10.0, 30 * SECOND, |_, _| ((), taking(5))).await;
    traffic(&service, 10.0, 60 * SECOND, |_, _| ((), taking(50))).await;
    let later = traffic(&service, 10.0, 30 * SECOND, |_, _| (limit(&layer), taking(50))).await;
    assert!(later.iter().all(|(limit, _)| *limit > 4), "about half a request is in flight, and bursts must fit");
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_is_not_up_yet_does_not_lower_the_limit() {
    let layer = adaptive(Adaptive::default());
    let failing = || get(&[("x-takes-ms", "1"), ("x-status", "500")]);
    traffic(&layer.layer(Backend::default()), 50.0, 2 * SECOND, |_, _| ((), failing())).await;
    assert_eq!(limit(&layer), 16);
}
