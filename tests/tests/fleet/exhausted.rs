//! Refusing an exhausted key without asking the store.

use std::time::Duration;

use tokio::time::sleep;
use tower_weir::Quota;
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::{Condition, MINUTE, Shelf, statuses, timed};

const ONE: Quota = Quota::exact(1, MINUTE);

#[tokio::test(start_paused = true)]
async fn flood_from_an_exhausted_key_asks_the_store_once_a_second() {
    for (remembered, calls) in [(SECOND, 1 + 3), (Duration::ZERO, 1 + 300)] {
        let layer = Shelf::new().layer(ONE).remember_refusals(remembered).build().unwrap();
        timed(&layer, "ada").await;
        for _ in 0..300 {
            assert_eq!(timed(&layer, "ada").await, (429, 0));
            sleep(10 * MILLISECOND).await;
        }
        assert_eq!(layer.stats().store_calls, calls);
    }
}

#[tokio::test(start_paused = true)]
async fn key_passes_as_soon_as_it_fits_again() {
    let layer = Shelf::new().layer(Quota::exact(1, 300 * MILLISECOND)).build().unwrap();
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
    sleep(300 * MILLISECOND).await;
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
}

#[tokio::test(start_paused = true)]
async fn reset_by_another_process_is_seen_within_a_second() {
    let shelf = Shelf::new();
    let layer = shelf.layer(ONE).build().unwrap();
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
    shelf.limiter(ONE).build().unwrap().reset_async("ada").await.unwrap();
    sleep(SECOND).await;
    assert_eq!(timed(&layer, "ada").await, (200, 0));
}

#[tokio::test(start_paused = true)]
async fn change_by_this_process_is_seen_at_once() {
    let layer = Shelf::new().layer(ONE).build().unwrap();
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
    layer.limiter().reset("ada");
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
    layer.set_quotas([Quota::exact(2, MINUTE)]).unwrap();
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
    layer.limiter().set_quotas_for("ada", [Quota::exact(3, MINUTE)]).unwrap();
    assert_eq!(statuses(&layer, "ada", 2).await, [200, 429]);
}

#[tokio::test(start_paused = true)]
async fn refusal_that_a_refund_overtakes_is_not_remembered() {
    let shelf = Shelf::new();
    let limiter = shelf.limiter(ONE).build().unwrap();
    let held = limiter.reserve_async("ada", 1).await.unwrap();
    shelf.set(Condition::Distant(50 * MILLISECOND));
    let (refused, ()) = tokio::join!(limiter.try_acquire_async("ada", 1), async {
        sleep(MILLISECOND).await;
        shelf.set(Condition::Healthy);
        held.settle(0);
    });
    assert!(refused.is_err());
    assert!(limiter.try_acquire_async("ada", 1).await.is_ok());
}
