use std::time::Duration;

use http::Request;
use tokio::time::{Instant, advance, sleep};
use tower::{Layer, Service};
use tower_weir::leaky_queue::LeakyQueueBuilder;
use tower_weir::{Deadline, Enforcement, LeakyQueueLayer, Priority, Reason, Rejection, key};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason, settle};

use crate::support::{DAY, Front, HOUR, MINUTE, RATES, assert_rate, from_user, outcomes};

fn one_a_second() -> LeakyQueueBuilder {
    LeakyQueueLayer::builder().rate(1, SECOND).max_wait(HOUR)
}

fn with(extension: impl Clone + Send + Sync + 'static) -> Request<()> {
    Request::builder().extension(extension).body(()).unwrap()
}

fn crowd<const N: usize>(queue: &LeakyQueueLayer) -> [tokio::task::JoinHandle<(http::Response<()>, Duration)>; N] {
    [(); N].map(|()| queue.ask(get(&[])))
}

#[tokio::test(start_paused = true)]
async fn fifty_waiters_go_one_each_second() {
    let queue = one_a_second().build().unwrap();
    let replies = crowd::<50>(&queue);
    assert_eq!(queue.stats().waiting, 49);
    assert_eq!(outcomes(replies).await, (0..50).map(|turn| (200, turn * 1000)).collect::<Vec<_>>());
    assert_eq!(queue.stats().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn awkward_rates_hold_for_one_caller_and_for_many() {
    for (count, period, total) in RATES {
        for callers in [1, 10] {
            let queue = LeakyQueueLayer::builder().rate(count, period).max_wait(HOUR).build().unwrap();
            let start = Instant::now();
            queue.reply(get(&[])).await;
            let tasks = (0..callers).map(|_| {
                let mut service = queue.layer(Backend::default());
                tokio::spawn(async move {
                    for _ in 0..total / callers {
                        assert_eq!(service.call(get(&[])).await.unwrap().status(), 200);
                    }
                })
            });
            futures_util::future::try_join_all(tasks).await.unwrap();
            assert_rate(total, start.elapsed(), count, period, callers);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn idle_time_saves_up_only_the_undelayed_requests() {
    let queue = one_a_second().without_delay(2).build().unwrap();
    for _ in 0..2 {
        assert_eq!(outcomes(crowd::<4>(&queue)).await, [(200, 0), (200, 0), (200, 1000), (200, 2000)]);
        sleep(DAY).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_runtime_does_not_release_a_burst() {
    let queue = one_a_second().build().unwrap();
    let replies = crowd::<4>(&queue);
    settle().await;
    advance(SECOND * 10).await;
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 10_000), (200, 10_950), (200, 11_950)]);
}

#[tokio::test(start_paused = true)]
async fn a_request_beyond_either_bound_is_refused_at_once_and_told_when_to_return() {
    let bounded =
        [(one_a_second().capacity(2), Reason::QueueFull), (one_a_second().max_wait(SECOND * 2), Reason::WaitTooLong)];
    for (queue, expected) in bounded {
        let queue = queue.build().unwrap();
        let [admitted @ .., refused] = crowd::<4>(&queue);
        let (response, wait) = refused.await.unwrap();
        assert_eq!((response.status().as_u16(), reason(&response), wait), (503, Some(expected), Duration::ZERO));
        sleep(response.extensions().get::<Rejection>().unwrap().retry_after().unwrap()).await;
        assert_eq!(outcomes(crowd::<1>(&queue)).await, [(200, 2000)]);
        assert_eq!(outcomes(admitted).await, [(200, 0), (200, 1000), (200, 2000)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_after_the_deadline_is_refused_at_once() {
    let queue = one_a_second().build().unwrap();
    let replies = [(); 3].map(|()| queue.ask(with(Deadline::after(MILLISECOND * 1500))));
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 1000), (504, 0)]);
}

#[tokio::test(start_paused = true)]
async fn higher_priorities_go_first_and_push_the_lowest_out() {
    let queue = one_a_second().capacity(3).build().unwrap();
    let priorities = [Priority::LOW, Priority::LOW, Priority::LOW, Priority::NORMAL, Priority::HIGH, Priority::LOW];
    let replies = priorities.map(|priority| queue.ask(with(priority)));
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 3000), (503, 0), (200, 2000), (200, 1000), (503, 0)]);
}

#[tokio::test(start_paused = true)]
async fn an_overtaken_waiter_is_refused_when_its_time_is_up() {
    let queue = one_a_second().max_wait(MILLISECOND * 2500).build().unwrap();
    let replies =
        [Priority::LOW, Priority::LOW, Priority::HIGH, Priority::HIGH].map(|priority| queue.ask(with(priority)));
    assert_eq!(outcomes(replies).await, [(200, 0), (503, 2500), (200, 1000), (200, 2000)]);
}

#[tokio::test(start_paused = true)]
async fn the_turn_of_a_waiter_that_leaves_goes_to_the_next() {
    let queue = one_a_second().build().unwrap();
    let [_, leaver, rest @ ..] = crowd::<4>(&queue);
    sleep(MILLISECOND * 999).await;
    leaver.abort();
    assert_eq!(outcomes(rest).await, [(200, 1000), (200, 2000)]);
    assert_eq!(queue.stats().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_falls_to_an_expired_waiter_goes_to_the_next() {
    let queue = one_a_second().build().unwrap();
    queue.reply(get(&[])).await;
    // Never polled, so it is still in line when its deadline has passed.
    let expired = queue.layer(Backend::default()).call(with(Deadline::after(MILLISECOND * 1999)));
    let replies = [queue.ask(with(Priority::HIGH)), queue.ask(get(&[]))];
    assert_eq!(outcomes(replies).await, [(200, 1000), (200, 2000)]);
    assert_eq!(expired.await.unwrap().status(), 504);
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_rate_and_queue() {
    let queue = one_a_second().key(key::header("x-user")).capacity(1).build().unwrap();
    let replies = ["a", "a", "a", "b", "b", ""].map(|user| queue.ask(from_user(user)));
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 1000), (503, 0), (200, 0), (200, 1000), (400, 0)]);
}

#[tokio::test(start_paused = true)]
async fn keys_and_waiters_are_bounded_over_all_keys() {
    let queue = one_a_second().key(key::header("x-user")).max_keys(2).max_waiting(1).build().unwrap();
    let replies = ["a", "a", "b", "b", "c"].map(|user| queue.ask(from_user(user)));
    assert_eq!(outcomes(replies).await, [(200, 0), (200, 1000), (200, 0), (503, 0), (503, 0)]);
    assert_eq!((queue.stats().table_full, queue.stats().refused_for(Reason::QueueFull)), (1, 1));
    assert_eq!(queue.statuses([from_user("c")]).await, [200]);
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_reaches_those_who_are_waiting() {
    for (count, period, waits) in [(10, SECOND, [550, 650]), (1, MINUTE, [30_500, 90_500])] {
        let queue = one_a_second().build().unwrap();
        let [_, waiters @ ..] = crowd::<3>(&queue);
        sleep(MILLISECOND * 500).await;
        queue.set_rate(count, period).unwrap();
        assert_eq!(outcomes(waiters).await, waits.map(|wait| (200, wait)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_of_zero_refuses_newcomers_and_holds_waiters_until_it_is_raised() {
    let queue = one_a_second().build().unwrap();
    let [_, waiters @ ..] = crowd::<3>(&queue);
    queue.set_rate(0, SECOND).unwrap();
    assert_eq!(outcomes(crowd::<1>(&queue)).await, [(503, 0)]);
    sleep(SECOND * 10).await;
    queue.set_rate(1, SECOND).unwrap();
    assert_eq!(outcomes(waiters).await, [(200, 10_000), (200, 11_000)]);
}

#[tokio::test(start_paused = true)]
async fn tighter_bounds_apply_only_to_newcomers() {
    let setters: [fn(&LeakyQueueLayer); 2] = [|queue| queue.set_capacity(1), |queue| queue.set_max_wait(SECOND)];
    for tighten in setters {
        let queue = one_a_second().build().unwrap();
        let waiters = crowd::<3>(&queue);
        tighten(&queue);
        assert_eq!(outcomes(crowd::<1>(&queue)).await, [(503, 0)]);
        assert_eq!(outcomes(waiters).await, [(200, 0), (200, 1000), (200, 2000)]);
    }
}

#[tokio::test(start_paused = true)]
async fn shadow_lets_waiters_go_and_counts_what_it_would_refuse() {
    let queue = one_a_second().capacity(2).build().unwrap();
    let waiters = crowd::<3>(&queue);
    queue.set_enforcement(Enforcement::Shadow);
    assert_eq!(outcomes(waiters).await, [(200, 0); 3]);
    sleep(MINUTE).await;
    assert_eq!(outcomes(crowd::<5>(&queue)).await, [(200, 0); 5]);
    assert_eq!(queue.stats().would_refuse, 2);
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_overflow_nothing() {
    for (count, period) in [(u64::MAX, Duration::from_nanos(1)), (u64::MAX, Duration::MAX), (1, Duration::MAX)] {
        let queue = LeakyQueueLayer::builder().rate(count, period).capacity(usize::MAX).max_wait(Duration::MAX);
        let queue = queue.build().unwrap();
        advance(DAY * 365).await;
        let replies = crowd::<2>(&queue);
        queue.set_rate(u64::MAX, SECOND).unwrap();
        assert!(outcomes(replies).await.iter().all(|&(status, wait)| status == 200 && wait <= 1));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn racing_threads_and_priorities_all_get_through_and_never_faster_than_the_rate() {
    let (queue, start) =
        (LeakyQueueLayer::builder().rate(5000, SECOND).max_wait(HOUR).build().unwrap(), Instant::now());
    let racers = [Priority::LOW, Priority::NORMAL, Priority::HIGH].map(|priority| {
        let queue = queue.clone();
        tokio::spawn(async move { outcomes((0..300).map(|_| queue.ask(with(priority))).collect::<Vec<_>>()).await })
    });
    futures_util::future::try_join_all(racers).await.unwrap();
    assert!(start.elapsed() >= SECOND * 899 / 5000);
    assert_eq!((queue.stats().admitted, queue.stats().waiting), (900, 0));
}

#[tokio::test(start_paused = true)]
async fn a_full_key_table_tells_when_there_will_be_room() {
    let queue = LeakyQueueLayer::builder().key(key::header("x-user")).rate(1, HOUR).max_keys(1).build().unwrap();
    let mut service = queue.layer(Backend::default());
    assert_eq!(service.call(get(&[("x-user", "ann")])).await.unwrap().status(), 200);
    let refusal = service.call(get(&[("x-user", "bob")])).await.unwrap();
    let wait = refusal.extensions().get::<Rejection>().unwrap().retry_after().unwrap();
    assert_eq!(reason(&refusal), Some(Reason::TooManyKeys));
    assert!((HOUR..HOUR + MINUTE).contains(&wait), "{wait:?}");
    advance(wait).await;
    assert_eq!(service.call(get(&[("x-user", "bob")])).await.unwrap().status(), 200);
}
