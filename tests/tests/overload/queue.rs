use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{advance, sleep};
use tower::{Layer, Service};
use tower_weir::Reason::{QueueFull, WaitTooLong};
use tower_weir::{ConcurrencyLimitLayer, Priority, QueueOrder};
use weir_tests::{Backend, MILLISECOND, SECOND, reason};

use crate::crowd::{Served, all, ranked, refused, served, share_served, taking, traffic};

fn one_at_a_time(capacity: usize, max_wait: Duration) -> ConcurrencyLimitLayer {
    ConcurrencyLimitLayer::builder().limit(1).queue(capacity, max_wait).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn higher_priorities_go_first_and_equals_in_order() {
    let service = one_at_a_time(10, 10 * SECOND).layer(Backend::default());
    let order =
        [Priority::LOW, Priority::BACKGROUND, Priority::NORMAL, Priority::HIGH, Priority::NORMAL, Priority::CRITICAL];
    let fates = all(order.map(|priority| service.fate(ranked(priority, 10)))).await;
    assert_eq!(fates, [10, 60, 40, 30, 50, 20].map(served));
}

#[tokio::test(start_paused = true)]
async fn plain_requests_take_their_priority_from_a_closure() {
    let layer = ConcurrencyLimitLayer::builder_for::<Priority, tokio::time::Instant>().limit(1).queue(10, SECOND);
    let mut service = layer.priority(|priority| *priority).build().unwrap().layer(tower::service_fn(|_| async {
        sleep(10 * MILLISECOND).await;
        Ok::<_, tower::BoxError>(tokio::time::Instant::now())
    }));
    let calls = [Priority::LOW, Priority::LOW, Priority::HIGH].map(|priority| service.call(priority));
    let ends = futures_util::future::try_join_all(calls).await.unwrap();
    assert!(ends[0] < ends[2] && ends[2] < ends[1]);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_drops_its_lowest_for_a_higher_newcomer_only() {
    let service = one_at_a_time(2, SECOND).layer(Backend::default());
    let order = [Priority::NORMAL, Priority::LOW, Priority::NORMAL, Priority::LOW, Priority::HIGH, Priority::NORMAL];
    let fates = all(order.map(|priority| service.fate(ranked(priority, 10)))).await;
    let full = refused(QueueFull, 0);
    assert_eq!(fates, [served(10), full, served(30), full, served(20), full]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_refused_when_its_time_is_up() {
    let layer = one_at_a_time(2, 150 * MILLISECOND);
    let service = layer.layer(Backend::default());
    let fates = all([(); 3].map(|()| service.fate(taking(100)))).await;
    assert_eq!(fates, [served(100), served(200), refused(WaitTooLong, 150)]);
    assert_eq!((layer.stats().waited, layer.stats().wait_time), (2, 250 * MILLISECOND));
}

#[tokio::test(start_paused = true)]
async fn a_slot_passes_over_a_waiter_that_has_just_timed_out() {
    let mut service = one_at_a_time(10, SECOND).layer(Backend::default());
    let (running, timed_out) = (service.call(taking(1)), service.call(taking(1)));
    advance(900 * MILLISECOND).await;
    let next = service.fate(taking(10));
    advance(101 * MILLISECOND).await;
    drop(running);
    assert_eq!(next.await.unwrap(), served(111));
    assert_eq!(reason(&timed_out.await.unwrap()), Some(WaitTooLong));
}

#[tokio::test(start_paused = true)]
async fn a_slot_handed_to_a_waiter_that_then_leaves_passes_to_the_next() {
    let layer = one_at_a_time(10, SECOND);
    let mut service = layer.layer(Backend::default());
    let (running, granted) = (service.call(taking(1)), service.call(taking(1)));
    let next = service.fate(taking(10));
    drop(running);
    drop(granted);
    assert_eq!(next.await.unwrap(), served(10));
    assert_eq!((layer.stats().in_flight, layer.stats().waiting), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_is_never_claimed_expires_without_any_new_arrival() {
    let backend = Backend::default();
    let mut service = one_at_a_time(10, 60 * SECOND).layer(backend.clone());
    let running = service.fate(taking(300));
    let mut stalled = Box::pin(service.call(taking(1)));
    assert!((&mut stalled).now_or_never().is_none());
    let next = service.fate(taking(10));
    assert_eq!(all([running, next]).await, [served(300), served(1310)]);
    assert_eq!((reason(&stalled.await.unwrap()), backend.calls()), (Some(WaitTooLong), 2));
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_can_drain_in_time_is_served_whole_and_in_order() {
    let service = one_at_a_time(100, SECOND).layer(Backend::default());
    let burst: Vec<_> = (0..95).map(|_| service.fate(taking(10))).collect();
    sleep(600 * MILLISECOND).await;
    let straggler = service.fate(taking(10));
    assert_eq!(all(burst).await, (1..=95).map(|place| served(10 * place)).collect::<Vec<_>>());
    assert_eq!(straggler.await.unwrap(), served(360));
}

/// The latencies of the requests that were served in the last of ten seconds at three times capacity.
async fn latencies_under_overload(order: QueueOrder) -> Vec<Duration> {
    let layer = ConcurrencyLimitLayer::builder().limit(2).queue(1000, 400 * MILLISECOND).order(order).build().unwrap();
    let service = layer.layer(Backend::default());
    let fates = traffic(&service, 300.0, 10 * SECOND, |at, _| (at, taking(20))).await;
    assert!(share_served(fates.iter().map(|(_, fate)| fate)) > 0.32, "no capacity is wasted");
    let after = all([(); 6].map(|()| service.fate(taking(20)))).await;
    assert_eq!(after, [20, 20, 40, 40, 60, 60].map(served), "arrival order returns once the queue has emptied");
    let late = fates.into_iter().filter(|(at, (reason, _))| at.as_secs() == 9 && reason.is_none());
    late.map(|(_, (_, latency))| latency).collect()
}

#[tokio::test(start_paused = true)]
async fn a_standing_queue_serves_its_newest_after_a_short_wait() {
    let mut latencies = latencies_under_overload(QueueOrder::Adaptive).await;
    latencies.sort();
    assert!(latencies[latencies.len() / 2] < 30 * MILLISECOND);
    assert!(latencies[latencies.len() - 1] <= 120 * MILLISECOND);
}

#[tokio::test(start_paused = true)]
async fn strict_arrival_order_keeps_everyone_waiting_to_the_bound() {
    let latencies = latencies_under_overload(QueueOrder::Arrival).await;
    assert!(latencies.len() > 90);
    assert!(latencies.iter().all(|latency| (380..=420).contains(&latency.as_millis())));
}

#[tokio::test(start_paused = true)]
async fn pressure_passes_one_by_the_greater_of_length_and_wait() {
    let layer = ConcurrencyLimitLayer::builder().limit(2).queue(10, SECOND).build().unwrap();
    let (mut service, pressure) = (layer.layer(Backend::default()), layer.pressure());
    let mut calls = vec![service.call(taking(1))];
    assert_eq!(pressure.level(), 0.5);
    calls.extend([(); 3].map(|()| service.call(taking(1))));
    assert_eq!(pressure.level(), 1.2);
    drop(calls);
    assert_eq!(pressure.level(), 0.0);

    // Two waiters for two slots wait about one service time, which is half of the bound.
    service.fate(taking(500)).await.unwrap();
    let _calls = [(); 4].map(|()| service.call(taking(1)));
    assert_eq!(pressure.level(), 1.5);
}
