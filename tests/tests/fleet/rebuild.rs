//! What a rebuilt limit keeps of its dealings with a store.

use std::time::Duration;

use tower_weir::Quota;
use tower_weir::rate_limit::WhenStoreDown;
use weir_tests::MILLISECOND;

use crate::rig::{Condition, MINUTE, Shelf, per_user, statuses, timed};

fn once() -> Quota {
    Quota::exact(1, MINUTE)
}

#[tokio::test(start_paused = true)]
async fn remembered_refusal_holds_only_while_it_is_true_and_wanted() {
    let shelf = Shelf::new();
    let cases = [
        (shelf.layer(once()), 429, 2),
        (shelf.layer(once()).remember_refusals(Duration::ZERO), 429, 3),
        (shelf.layer(Quota::exact(2, MINUTE)), 200, 3),
        (shelf.layer(once()).name("other"), 200, 3),
    ];
    for (case, (builder, status, calls)) in cases.into_iter().enumerate() {
        let (old, user) = (shelf.layer(once()).build().unwrap(), case.to_string());
        assert_eq!(statuses(&old, &user, 3).await, [200, 429, 429]);
        let new = builder.rebuild(&old).unwrap();
        assert_eq!((timed(&new, &user).await.0, new.stats().store_calls), (status, calls), "case {case}");
    }
}

#[tokio::test(start_paused = true)]
async fn hanging_store_is_still_left_alone_and_the_local_limit_still_spent() {
    let shelf = Shelf::new();
    shelf.set(Condition::Hanging);
    let old = shelf.layer(once()).build().unwrap();
    assert_eq!(statuses(&old, "alice", 3).await, [200, 429, 429]);
    let new = shelf.layer(once()).rebuild(&old).unwrap();
    assert_eq!((timed(&new, "alice").await, new.stats().store_is_failing), ((429, 0), true));
}

#[tokio::test(start_paused = true)]
async fn store_and_its_settings_come_and_go() {
    let shelf = Shelf::new();
    shelf.set(Condition::Hanging);
    let old = shelf.layer(once()).rebuild(&per_user(once()).build().unwrap()).unwrap();
    assert_eq!(timed(&old, "alice").await, (200, 250));
    let strict = shelf.layer(once()).store_timeout(10 * MILLISECOND).when_store_down(WhenStoreDown::Refuse);
    let strict = strict.rebuild(&old).unwrap();
    assert_eq!(timed(&strict, "bob").await, (503, 10));
    let alone = per_user(once()).rebuild(&strict).unwrap();
    assert_eq!([timed(&alone, "alice").await, timed(&alone, "bob").await], [(429, 0), (200, 0)]);
}

#[tokio::test(start_paused = true)]
async fn override_that_a_new_store_cannot_keep_is_cleared() {
    let old = per_user(once()).build().unwrap();
    old.limiter().set_quotas_for("alice", [Quota::token_bucket(5, MINUTE)]).unwrap();
    old.limiter().set_quotas_for("bob", [Quota::exact(5, MINUTE)]).unwrap();
    let new = Shelf::without_buckets().layer(once()).rebuild(&old).unwrap();
    assert_eq!([statuses(&new, "alice", 2).await, statuses(&new, "bob", 2).await], [[200, 429], [200, 200]]);
}
