use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream::FuturesUnordered};
use http::Request;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tower::{Layer, Service};
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Priority, Quota, RateLimitLayer};
use weir_tests::{Backend, MILLISECOND, SECOND, get};

use crate::crowd::{Served, ranked, served, share_served, taking, traffic, workers};

fn adaptive(adaptive: Adaptive) -> ConcurrencyLimitLayer {
    queueing_for(60 * SECOND, adaptive)
}

fn queueing_for(max_wait: Duration, adaptive: Adaptive) -> ConcurrencyLimitLayer {
    let builder = ConcurrencyLimitLayer::builder().adaptive(adaptive).queue(1000, max_wait);
    builder.starting_at(SystemTime::UNIX_EPOCH).build().unwrap()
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

#[track_caller]
fn assert_within(range: RangeInclusive<usize>, limit: usize) {
    assert!(range.contains(&limit), "{limit} is not in {range:?}");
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
    assert_within(5..=6, settled().await);
    pool.add_permits(36);
    assert_within(45..=55, settled().await);
    pool.forget_permits(20);
    assert_within(22..=28, settled().await);
}

#[tokio::test(start_paused = true)]
async fn a_first_limit_so_high_that_callers_give_up_comes_down() {
    let layer = queueing_for(40 * MILLISECOND, Adaptive::default());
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
    let layer = queueing_for(200 * MILLISECOND, Adaptive::default());
    let service = layer.layer(workers(&Arc::new(Semaphore::new(20))));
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

#[tokio::test(start_paused = true)]
async fn instances_that_start_at_different_times_probe_at_the_same_moments() {
    // Each has a backend of its own, so only the clock can bring them into step.
    let probes_of = async |delay: Duration| {
        let start = Instant::now();
        tokio::time::sleep(delay).await;
        let builder = ConcurrencyLimitLayer::builder().adaptive(Adaptive::default());
        let layer = builder.queue(1000, 60 * SECOND).build().unwrap();
        let service = layer.layer(workers(&Arc::new(Semaphore::new(20))));
        let watch = async {
            tokio::time::sleep_until(start + 100 * SECOND).await;
            let mut probes = Vec::new();
            while start.elapsed() < 200 * SECOND {
                let was_low = limit(&layer) < 20;
                tokio::time::sleep(100 * MILLISECOND).await;
                probes.extend((!was_low && limit(&layer) < 20).then(|| start.elapsed()));
            }
            probes
        };
        tokio::join!(watch, press(&layer, &service, 200 * SECOND - delay, || taking(150))).0
    };
    let (early, late) = tokio::join!(probes_of(Duration::ZERO), probes_of(13_700 * MILLISECOND));
    let has_partner = |probe: &Duration| late.iter().any(|other| other.abs_diff(*probe) <= 300 * MILLISECOND);
    assert!(early.iter().filter(|probe| has_partner(probe)).count() >= 2, "{early:?} and {late:?}");
}

#[tokio::test(start_paused = true)]
async fn calls_that_never_end_do_not_hold_the_limit_down_after_a_probe() {
    let layer = adaptive(Adaptive::default());
    let service = layer.layer(workers(&Arc::new(Semaphore::new(20))));
    press(&layer, &service, 20 * SECOND, || taking(100)).await;
    let hanging = layer.layer(Backend::default());
    // The callers wait in the queue meanwhile, so these take their slots in turn, from the moment of a probe.
    let hang = async {
        while limit(&layer) >= 20 {
            tokio::time::sleep(10 * MILLISECOND).await;
        }
        (0..limit(&layer)).map(|_| hanging.fate(ranked(Priority::HIGH, u32::MAX))).collect::<Vec<_>>()
    };
    let (hung, _) = tokio::join!(hang, press(&layer, &service, 120 * SECOND, || taking(100)));
    assert_eq!(layer.stats().in_flight, hung.len());
    assert_eq!(service.fate(taking(100)).await.unwrap(), served(100));
}

#[tokio::test(start_paused = true)]
async fn sparse_traffic_after_an_outage_is_not_held_to_one_call() {
    let layer = adaptive(Adaptive::default());
    let service = layer.layer(Backend::default());
    traffic(&service, 100.0, 10 * SECOND, |_, _| ((), taking(5))).await;
    press(&layer, &service, 60 * SECOND, timing_out).await;
    traffic(&service, 1.0, 100 * SECOND, |_, _| ((), taking(5))).await;
    let later = traffic(&service, 1.0, 300 * SECOND, |_, _| (limit(&layer), taking(5))).await;
    assert!(later.iter().all(|(limit, _)| *limit >= 2));
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_holds_through_long_bodies_learns_that_heads_have_become_slower() {
    let builder = ConcurrencyLimitLayer::builder().adaptive(Adaptive::default().max(20)).queue(1000, 600 * SECOND);
    let layer = builder.hold_through_body(60 * SECOND).starting_at(SystemTime::UNIX_EPOCH).build().unwrap();
    let service = layer.layer(Backend::default());
    let stream_for = async |length: Duration, head_millis: u32| {
        let (end, service) = (Instant::now() + length, &service);
        let caller = |number: u32| async move {
            while Instant::now() < end {
                let _response = service.clone().call(taking(head_millis)).await.unwrap();
                tokio::time::sleep(2 * SECOND + number * 10 * MILLISECOND).await;
            }
        };
        (0..30).map(caller).collect::<FuturesUnordered<_>>().count().await;
    };
    stream_for(60 * SECOND, 20).await;
    stream_for(600 * SECOND, 50).await;
    assert!(limit(&layer) >= 10, "{}", limit(&layer));
}
