//! What a rebuilt rate limit keeps.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tower_weir::rate_limit::{RateLimitBuilder, WhenFull};
use tower_weir::{Quota, RateLimitLayer, key};
use weir_tests::SECOND;

use crate::rebuild::{ALICE, BOB, Mountable};

const HOUR: Duration = Duration::from_secs(3600);

fn hourly(count: u64) -> Quota {
    Quota::exact(count, HOUR)
}

fn per_user(count: u64) -> RateLimitBuilder {
    RateLimitLayer::builder().key(key::header("x-user")).quota(hourly(count))
}

fn with_plans(plans: &[(&str, u64)]) -> RateLimitBuilder {
    let builder = per_user(1).plan_fn(|_| "default");
    plans.iter().fold(builder, |builder, &(name, count)| builder.plan(name, [hourly(count)]))
}

fn left_on(layer: &RateLimitLayer, plan: &str) -> u64 {
    layer.limiter().plan(plan).unwrap().status("alice")[0].remaining
}

#[tokio::test(start_paused = true)]
async fn exhausted_quota_stays_exhausted_when_lowered_and_gains_only_the_difference_when_raised() {
    for quota in [Quota::exact, Quota::token_bucket, |count, period| Quota::sliding_window(count, period, 6)] {
        let builder = |count| RateLimitLayer::builder().quota(quota(count, HOUR));
        let ten = builder(10).build().unwrap();
        assert_eq!(ten.passes(11, &[]).await, 10);
        let twelve = builder(12).rebuild(&ten).unwrap();
        assert_eq!(twelve.passes(1, &[]).await + ten.passes(5, &[]).await, 2);
        assert_eq!(builder(5).rebuild(&twelve).unwrap().passes(5, &[]).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn plans_keep_their_budgets_by_name() {
    let old = with_plans(&[("free", 10), ("pro", 100)]).build().unwrap();
    old.limiter().plan("free").unwrap().try_acquire("alice", 3).unwrap();
    old.limiter().plan("pro").unwrap().try_acquire("alice", 30).unwrap();
    let new = with_plans(&[("team", 50), ("pro", 200), ("free", 10)]).rebuild(&old).unwrap();
    assert_eq!(["free", "pro", "team"].map(|plan| left_on(&new, plan)), [7, 170, 50]);
}

#[tokio::test(start_paused = true)]
async fn removed_plan_never_lends_its_budget_to_a_new_one() {
    let mut layer = with_plans(&[("first", 10)]).build().unwrap();
    let straggler = layer.limiter().plan("first").unwrap();
    for round in 0..8 {
        let name = format!("plan {round}");
        layer = with_plans(&[(&name, 5)]).rebuild(&layer).unwrap();
        straggler.try_acquire("alice", 1).unwrap();
        assert_eq!(left_on(&layer, &name), 5);
        layer.limiter().plan(&name).unwrap().try_acquire("alice", 5).unwrap();
    }
    assert!(layer.limiter().plan("first").is_none());
    // The straggler's, the present plan's and the one before: older plans have given their keys back.
    assert_eq!((straggler.status("alice")[0].remaining, layer.stats().keys), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn overrides_of_the_builder_are_replaced_and_keep_what_was_spent() {
    let old = per_user(5).quotas_for("alice", [hourly(3)]).deny("bob").build().unwrap();
    assert_eq!((old.passes(9, &[ALICE]).await, old.status(&[BOB]).await), (3, 403));
    let same = per_user(5).quotas_for("alice", [hourly(3)]).rebuild(&old).unwrap();
    assert_eq!((same.passes(9, &[ALICE]).await, same.status(&[BOB]).await), (0, 200));
    let new = per_user(5).quotas_for("bob", [hourly(2)]).rebuild(&same).unwrap();
    assert_eq!((new.passes(9, &[ALICE]).await, new.passes(9, &[BOB]).await), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn override_set_by_hand_stays_until_a_builder_says_something_new_of_its_key() {
    let mut layer = per_user(5).allow("alice").build().unwrap();
    layer.limiter().deny("alice").unwrap();
    layer.limiter().deny("bob").unwrap();
    for builder in [per_user(6).allow("alice"), per_user(7)] {
        layer = builder.rebuild(&layer).unwrap();
        assert_eq!([layer.status(&[ALICE]).await, layer.status(&[BOB]).await], [403; 2]);
    }
    let layer = per_user(7).allow("bob").rebuild(&layer).unwrap();
    assert_eq!([layer.status(&[ALICE]).await, layer.status(&[BOB]).await], [403, 200]);
}

#[tokio::test(start_paused = true)]
async fn override_cleared_by_hand_returns_with_the_builder() {
    let old = per_user(5).deny("alice").build().unwrap();
    old.limiter().clear_override("alice");
    assert_eq!(old.status(&[ALICE]).await, 200);
    assert_eq!(per_user(5).deny("alice").rebuild(&old).unwrap().status(&[ALICE]).await, 403);
}

#[tokio::test(start_paused = true)]
async fn table_takes_the_new_cap_and_keeps_its_keys() {
    let one = per_user(1).max_keys(1).build().unwrap();
    assert_eq!([one.status(&[ALICE]).await, one.status(&[BOB]).await], [200, 503]);
    let open = per_user(1).max_keys(0).when_full(WhenFull::Allow).rebuild(&one).unwrap();
    assert_eq!((open.status(&[ALICE]).await, open.passes(3, &[BOB]).await), (429, 3));
    let four = per_user(1).max_keys(4).rebuild(&open).unwrap();
    assert_eq!((four.passes(3, &[BOB]).await, one.pressure().level()), (1, 0.5));
}

#[tokio::test(start_paused = true)]
async fn key_can_be_removed_from_a_full_table_and_added_again() {
    let keyed = per_user(2).max_keys(1).build().unwrap();
    assert_eq!(keyed.passes(3, &[ALICE]).await, 2);
    let shared = RateLimitLayer::builder().quota(hourly(2)).rebuild(&keyed).unwrap();
    assert_eq!((shared.passes(1, &[BOB]).await, shared.stats().keys, keyed.pressure().level()), (1, 0, 0.5));
    let keyed = per_user(2).rebuild(&shared).unwrap();
    assert_eq!((keyed.passes(3, &[ALICE]).await, keyed.passes(3, &[BOB]).await), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn time_goes_on_through_a_change_of_clock() {
    let paused = per_user(1).build().unwrap();
    paused.status(&[ALICE]).await;
    tokio::time::advance(HOUR / 2).await;
    let on_cpu = per_user(1).cpu_clock().rebuild(&paused).unwrap();
    tokio::time::advance(HOUR).await;
    assert_eq!(on_cpu.status(&[ALICE]).await, 429);
    let paused = per_user(1).rebuild(&on_cpu).unwrap();
    tokio::time::advance(HOUR / 2 + SECOND).await;
    assert_eq!(paused.status(&[ALICE]).await, 200);
}

#[test]
fn rebuilding_while_threads_spend_admits_no_extra_request() {
    let builder = |round: u64| {
        let quota = [Quota::exact, Quota::token_bucket][round as usize / 2 % 2](3000, 10_000 * HOUR);
        let builder = RateLimitLayer::builder().key(key::header("x-user")).quota(quota).plan_fn(|_| "default");
        let builder = builder.plan(format!("plan {round}"), [hourly(1)]).max_keys(10 + round as usize);
        if round.is_multiple_of(3) { builder.quotas_for("alice", [quota]) } else { builder }
    };
    let (current, is_over) = (Mutex::new(builder(0).build().unwrap()), AtomicBool::new(false));
    let spend = || {
        let mut passed = 0;
        while !is_over.load(SeqCst) {
            let layer = current.lock().unwrap().clone();
            passed += (0..5).filter(|_| layer.limiter().try_acquire("alice", 1).is_ok()).count();
            std::thread::yield_now();
        }
        passed
    };
    let passed: usize = std::thread::scope(|scope| {
        let threads = [scope.spawn(spend), scope.spawn(spend)];
        for round in 1..=200 {
            let previous = current.lock().unwrap().clone();
            let next = builder(round).rebuild(&previous).unwrap();
            *current.lock().unwrap() = next;
            std::thread::yield_now();
        }
        is_over.store(true, SeqCst);
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(passed as u64 + current.lock().unwrap().limiter().status("alice")[0].remaining, 3000);
}
