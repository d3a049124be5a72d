//! The deadline, the failure policies and recovery.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_weir::rate_limit::WhenStoreDown;
use tower_weir::{Quota, Reason};
use weir_tests::{MILLISECOND, SECOND, reason};

use crate::rig::{Condition, MINUTE, Shelf, reply, statuses, timed};
use weir_tests::log;

const TWO: Quota = Quota::exact(2, MINUTE);
const PLENTY: Quota = Quota::fixed_window(1_000_000, MINUTE);

#[tokio::test(start_paused = true)]
async fn each_policy_applies_to_each_kind_of_failure() {
    for condition in [Condition::Failing, Condition::Hanging, Condition::Babbling] {
        for (policy, expected) in [
            (WhenStoreDown::default(), [200, 200, 429, 429, 429]),
            (WhenStoreDown::Allow, [200; 5]),
            (WhenStoreDown::Refuse, [503; 5]),
        ] {
            let shelf = Shelf::new();
            shelf.set(condition);
            let layer = shelf.layer(TWO).when_store_down(policy).deny("foe").allow("friend").build().unwrap();
            assert_eq!(statuses(&layer, "ada", 5).await, expected, "{condition:?} {policy:?}");
            assert_eq!([timed(&layer, "foe").await, timed(&layer, "friend").await], [(403, 0), (200, 0)]);
            let stats = layer.stats();
            assert!(stats.store_is_failing && stats.store_failures == stats.store_calls, "{stats:?}");
            assert_eq!(stats.decided_without_store, 5);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn refusal_for_a_dead_store_says_so_and_when_to_return() {
    let shelf = Shelf::new();
    shelf.set(Condition::Failing);
    let layer = shelf.layer(TWO).when_store_down(WhenStoreDown::Refuse).build().unwrap();
    let response = reply(&layer, &[("x-user", "ada")]).await;
    assert_eq!(reason(&response), Some(Reason::StoreDown));
    assert_eq!(response.headers()["retry-after"], "1");
}

#[tokio::test(start_paused = true)]
async fn answer_counts_only_within_the_deadline() {
    let shelf = Shelf::new();
    let builder = shelf.layer(PLENTY).store_timeout(40 * MILLISECOND);
    let layer = builder.when_store_down(WhenStoreDown::Refuse).build().unwrap();
    shelf.set(Condition::Distant(39 * MILLISECOND));
    assert_eq!(timed(&layer, "ada").await, (200, 39));
    shelf.set(Condition::Distant(41 * MILLISECOND));
    assert_eq!(timed(&layer, "ada").await, (503, 40));
    assert_eq!(shelf.layer(TWO).store_timeout(Duration::ZERO).build().unwrap_err().setting(), "store_timeout");
}

#[tokio::test(start_paused = true)]
async fn hung_store_costs_three_timeouts_and_then_one_a_second() {
    let shelf = Shelf::new();
    shelf.set(Condition::Hanging);
    let layer = shelf.layer(PLENTY).build().unwrap();
    for expected in [250, 250, 250, 0, 0] {
        assert_eq!(timed(&layer, "ada").await, (200, expected));
    }
    for _ in 0..3 {
        sleep(SECOND).await;
        let crowd = join_all((0..100).map(|_| timed(&layer, "ada"))).await;
        assert_eq!(crowd.iter().filter(|(_, took)| *took > 0).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn limit_returns_to_the_store_by_itself_and_charges_nothing_twice() {
    for (condition, pause) in [(Condition::Failing, Duration::ZERO), (Condition::Hanging, SECOND)] {
        let shelf = Shelf::new();
        let layer = shelf.layer(TWO).build().unwrap();
        assert_eq!(statuses(&layer, "ada", 1).await, [200]);
        shelf.set(condition);
        assert_eq!(statuses(&layer, "ada", 4).await, [200, 200, 429, 429]);
        shelf.set(Condition::Healthy);
        sleep(pause).await;
        assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
        assert!(!layer.stats().store_is_failing);
    }
}

#[tokio::test(start_paused = true)]
async fn part_of_a_store_that_hangs_leaves_the_rest_in_use() {
    let shelf = Shelf::new();
    shelf.set(Condition::HangingFor("ada"));
    let layer = shelf.layer(PLENTY).when_store_down(WhenStoreDown::Refuse).build().unwrap();
    tokio::join!(join_all((0..10).map(|_| timed(&layer, "ada"))), async {
        sleep(100 * MILLISECOND).await;
        timed(&layer, "bo").await
    });
    assert_eq!(timed(&layer, "bo").await, (200, 0));
}

#[tokio::test(start_paused = true)]
async fn outage_is_logged_once_even_if_the_store_flaps() {
    let shelf = Shelf::new();
    log::take();
    let layer = shelf.layer(PLENTY).build().unwrap();
    for condition in [Condition::Failing, Condition::Healthy].repeat(5) {
        shelf.set(condition);
        statuses(&layer, "ada", 20).await;
    }
    let lines = log::take();
    assert!(lines.len() == 2 && lines[0].contains("out of order") && lines[1].contains("answers again"), "{lines:?}");

    sleep(MINUTE).await;
    shelf.set(Condition::Hanging);
    statuses(&layer, "ada", 20).await;
    let lines = log::take();
    assert!(lines.len() == 1 && lines[0].contains("store_timeout"), "{lines:?}");
}

#[tokio::test(start_paused = true)]
async fn refund_goes_to_where_the_request_was_charged() {
    let shelf = Shelf::new();
    let limiter = shelf.limiter(TWO).build().unwrap();
    limiter.try_acquire_async("ada", 1).await.unwrap();
    shelf.set(Condition::Failing);
    let local = limiter.reserve_async("ada", 2).await.unwrap();
    shelf.set(Condition::Healthy);
    local.settle(0);
    assert_eq!(limiter.status_async("ada").await.unwrap()[0].remaining, 1);
    shelf.set(Condition::Failing);
    assert!(limiter.try_acquire_async("ada", 2).await.is_ok());
}
