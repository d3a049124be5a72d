use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::time::sleep;
use tower::{Layer, Service, service_fn};
use tower_weir::Reason::{OverConcurrency, QueueFull};
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Enforcement, Priority, key};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason, send, settle};

use crate::crowd::{Served, all, from, ranked, refused, served, taking};

#[tokio::test(start_paused = true)]
async fn without_a_queue_the_excess_is_refused_at_once() {
    let layer = ConcurrencyLimitLayer::builder().limit(2).build().unwrap();
    let service = layer.layer(Backend::default());
    let fates = [(); 3].map(|()| service.fate(taking(100)));
    assert_eq!((layer.stats().in_flight, layer.pressure().level()), (2, 1.0));
    assert_eq!(all(fates).await, [served(100), served(100), refused(OverConcurrency, 0)]);
    let stats = layer.stats();
    assert_eq!((stats.admitted, stats.refused_for(OverConcurrency), stats.in_flight), (2, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_limit_of_zero_refuses_everything_and_queues_nothing() {
    let layer = ConcurrencyLimitLayer::builder().limit(0).queue(10, SECOND).build().unwrap();
    assert_eq!(layer.layer(Backend::default()).fate(taking(1)).await.unwrap(), refused(OverConcurrency, 0));
}

#[tokio::test(start_paused = true)]
async fn a_raised_limit_admits_waiters_and_a_lowered_one_counts_what_runs() {
    let layer = ConcurrencyLimitLayer::builder().limit(1).queue(10, SECOND).build().unwrap();
    let service = layer.layer(Backend::default());
    let early = [(); 3].map(|()| service.fate(taking(100)));
    sleep(10 * MILLISECOND).await;
    layer.set_limit(3);
    settle().await;
    layer.set_limit(1);
    let late = service.fate(taking(100));
    assert_eq!(all(early).await, [served(100), served(110), served(110)]);
    assert_eq!(late.await.unwrap(), served(200));
}

#[tokio::test(start_paused = true)]
async fn a_queue_can_be_added_while_traffic_flows() {
    let layer = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    let service = layer.layer(Backend::default());
    let first = service.fate(taking(100));
    layer.set_queue(1, SECOND);
    let rest = [(); 2].map(|()| service.fate(taking(100)));
    assert_eq!(first.await.unwrap(), served(100));
    assert_eq!(all(rest).await, [served(200), refused(QueueFull, 0)]);
}

#[tokio::test(start_paused = true)]
async fn leaving_enforcement_lets_the_waiters_go_and_all_slots_return() {
    let layer = ConcurrencyLimitLayer::builder().limit(1).queue(2, SECOND).build().unwrap();
    let service = layer.layer(Backend::default());
    let queued = [(); 3].map(|()| service.fate(taking(100)));
    layer.set_enforcement(Enforcement::Shadow);
    let over = service.fate(taking(100));
    assert_eq!(all(queued.into_iter().chain([over])).await, [served(100); 4]);
    assert_eq!((layer.stats().would_refuse, layer.stats().in_flight), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_body_loses_its_slot_to_a_waiter_once_and_only_once() {
    let layer = (ConcurrencyLimitLayer::builder().limit(1).queue(1, 10 * SECOND))
        .key(key::header("x-user"))
        .hold_through_body(2500 * MILLISECOND)
        .build()
        .unwrap();
    let service = layer.layer(service_fn(|_| async {
        let endless = futures_util::stream::pending::<Result<Frame<Bytes>, Infallible>>();
        Ok::<_, Infallible>(Response::new(StreamBody::new(endless)))
    }));
    let stalled = send(&service, from("a", get(&[]))).await.unwrap();
    let start = tokio::time::Instant::now();
    let next = send(&service, from("a", get(&[]))).await.unwrap();
    assert_eq!((reason(&next), start.elapsed()), (None, 2500 * MILLISECOND));
    drop(stalled);
    assert_eq!(layer.stats().in_flight, 1);
    drop(next);
    assert_eq!(layer.stats().in_flight, 0);
}

#[test]
fn threads_of_three_priorities_race_for_the_last_slot_and_one_gets_it() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for _ in 0..200 {
        let backend = Backend::default();
        let layer = ConcurrencyLimitLayer::builder().limit(10).queue(10, 60 * SECOND).build().unwrap();
        let service = layer.layer(backend.clone());
        let _running = [(); 9].map(|()| service.clone().call(taking(1)));
        let barrier = Barrier::new(3);
        let _racers = std::thread::scope(|scope| {
            let race = |priority| {
                let (mut service, barrier, runtime) = (service.clone(), &barrier, &runtime);
                scope.spawn(move || {
                    let _runtime = runtime.enter();
                    barrier.wait();
                    service.call(ranked(priority, 1))
                })
            };
            [Priority::LOW, Priority::NORMAL, Priority::HIGH].map(race).map(|racer| racer.join().unwrap())
        });
        assert_eq!((backend.calls(), layer.stats().in_flight, layer.stats().waiting), (10, 10, 2));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_and_cancelled_requests_never_pass_the_limit_or_lose_a_slot() {
    struct Running(Arc<AtomicUsize>);
    impl Drop for Running {
        fn drop(&mut self) {
            self.0.fetch_sub(1, SeqCst);
        }
    }
    let layer = ConcurrencyLimitLayer::builder_for::<u32, usize>().limit(3).queue(8, 60 * SECOND).build().unwrap();
    let running = Arc::new(AtomicUsize::new(0));
    let service = layer.layer(service_fn(move |yields: u32| {
        let (others, guard) = (running.fetch_add(1, SeqCst), Running(running.clone()));
        async move {
            for _ in 0..yields {
                tokio::task::yield_now().await;
            }
            drop(guard);
            Ok::<_, Infallible>(others + 1)
        }
    }));
    let caller = |seed| {
        let (mut service, mut random) = (service.clone(), fastrand::Rng::with_seed(seed));
        tokio::spawn(async move {
            let mut most = 0;
            for _ in 0..2000 {
                let (call, cancels) = (service.call(random.u32(..3)), random.u8(..4) == 0);
                tokio::select! {
                    biased;
                    at_once = call => most = most.max(at_once.unwrap_or(0)),
                    () = tokio::task::yield_now(), if cancels => {}
                }
            }
            most
        })
    };
    let most = futures_util::future::try_join_all((0..16).map(caller)).await.unwrap();
    assert_eq!(most.into_iter().max(), Some(3));
    let stats = layer.stats();
    assert_eq!((stats.in_flight, stats.waiting, stats.refused_for(tower_weir::Reason::WaitTooLong)), (0, 0, 0));
}

#[test]
fn wrong_settings_name_the_mend() {
    let builder = ConcurrencyLimitLayer::builder;
    let errors = [
        builder().build(),
        builder().limit(1).adaptive(Adaptive::default()).build(),
        builder().limit_per_key(1).build(),
        builder().key(key::header("x-user")).limit_per_key(1).queue(1, SECOND).build(),
        builder().limit(1).hold_through_body(Duration::ZERO).build(),
        builder().adaptive(Adaptive::default().min(0)).build(),
        builder().adaptive(Adaptive::aimd(Duration::ZERO)).build(),
        builder().adaptive(Adaptive::default().min(9).max(3)).build(),
    ]
    .map(Result::unwrap_err);
    assert_eq!(
        errors.each_ref().map(|error| error.setting()),
        ["limit", "limit", "limit_per_key", "queue", "hold_through_body", "adaptive", "adaptive", "adaptive"]
    );
    assert_eq!(
        errors[7].to_string(),
        r#"concurrency limit "concurrency_limit": adaptive has min 9, initial 3 and max 3; give them in that order, from 1 up"#
    );
}

#[test]
fn counts_are_exact_over_more_threads_than_there_are_counters_for() {
    let layer = ConcurrencyLimitLayer::builder().limit(usize::MAX).build().unwrap();
    let (service, barrier) = (layer.layer(Backend::default()), Barrier::new(80));
    for _ in 0..2 {
        std::thread::scope(|scope| {
            for _ in 0..80 {
                scope.spawn(|| {
                    drop(service.clone().call(get(&[])));
                    barrier.wait();
                    (1..200).for_each(|_| drop(service.clone().call(get(&[]))));
                });
            }
        });
    }
    assert_eq!(layer.stats().admitted, 2 * 80 * 200);
}
