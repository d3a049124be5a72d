//! A store changes where budgets are kept, and nothing that a client sees.

use std::time::SystemTime;

use futures_util::future::join_all;
use tokio::time::{advance, sleep};
use tower::Layer;
use tower_weir::rate_limit::{CalendarUnit, LegacyReset, RateLimitBuilder};
use tower_weir::store::Record;
use tower_weir::{Enforcement, Quota, RateLimitLayer};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send, settle};

use crate::rig::{Condition, MINUTE, Shelf, per_user, reply, statuses, timed};

fn kinds() -> [Quota; 7] {
    [
        Quota::exact(4, 5 * SECOND),
        Quota::fixed_window(4, 5 * SECOND),
        Quota::sliding_window(4, 5 * SECOND, 5),
        Quota::token_bucket(3, 7 * SECOND).burst(4),
        Quota::calendar_window(30, CalendarUnit::Hour).utc_offset_minutes(-1),
        Quota::smooth(1, 2 * SECOND).burst(3),
        Quota::warming_up(1, SECOND, 4 * SECOND),
    ]
}

fn with_everything(builder: RateLimitBuilder) -> RateLimitLayer {
    let number = |head: &tower_weir::Head<'_>| head.headers()["x-cost"].to_str().unwrap().parse().unwrap();
    builder
        .starting_at(SystemTime::UNIX_EPOCH)
        .quota(Quota::fixed_window(25, MINUTE))
        .plan("paid", [Quota::exact(8, 5 * SECOND)])
        .plan("free", [])
        .plan("closed", [Quota::fixed_window(0, MINUTE)])
        .plan_fn(|head| {
            ["paid", "free", "closed"].into_iter().find(|&plan| head.headers()["x-plan"] == plan).unwrap_or("default")
        })
        .cost(number)
        .quotas_for("own", [Quota::token_bucket(2, 4 * SECOND)])
        .allow("friend")
        .deny("foe")
        .final_cost(|reply, cost| match reply.status().map(u16::from) {
            Some(404) => 0,
            Some(201) => cost + 2,
            _ => cost,
        })
        .headers_on_admitted()
        .legacy_headers(LegacyReset::UnixTime)
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn store_gives_the_statuses_and_headers_of_memory() {
    for (seed, quota) in kinds().into_iter().enumerate() {
        let (alone, shared) = (with_everything(per_user(quota)), with_everything(Shelf::new().layer(quota)));
        let mut random = fastrand::Rng::with_seed(seed as u64);
        for step in 0..1000 {
            advance(MILLISECOND * random.choice([0, 0, 30, 250, 900]).unwrap()).await;
            let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
            let headers = [
                ("x-user", pick(&["ada", "ada", "ada", "ada", "bo", "own", "friend", "foe"])),
                ("x-plan", pick(&["default", "default", "default", "default", "paid", "free", "closed"])),
                ("x-cost", pick(&["1", "1", "1", "1", "0", "2", "9"])),
                ("x-status", pick(&["200", "200", "404", "201"])),
            ];
            let (expected, got) = (reply(&alone, &headers).await, reply(&shared, &headers).await);
            assert_eq!(
                (got.status(), got.headers()),
                (expected.status(), expected.headers()),
                "{quota:?} {step} {headers:?}"
            );
        }
        let stats = shared.stats();
        assert!(stats.admitted > 100 && stats.refused > 100 && stats.store_failures == 0, "{stats:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn processes_share_a_budget_by_its_name() {
    let (shelf, quota) = (Shelf::new(), Quota::exact(3, MINUTE));
    assert_eq!(statuses(&shelf.layer(quota).build().unwrap(), "ada", 2).await, [200, 200]);
    assert_eq!(statuses(&shelf.layer(quota).build().unwrap(), "ada", 2).await, [200, 429]);
    assert_eq!(statuses(&shelf.layer(quota).name("other").build().unwrap(), "ada", 1).await, [200]);
}

#[tokio::test(start_paused = true)]
async fn requests_wait_their_turn_and_only_waiters_take_a_place() {
    let builder = Shelf::new().layer(Quota::token_bucket(1, SECOND).burst(3));
    let layer = builder.max_wait(10 * SECOND).max_waiting(2).build().unwrap();
    let mut outcomes = join_all((0..6).map(|_| timed(&layer, "ada"))).await;
    outcomes.sort_unstable();
    assert_eq!(outcomes, [(200, 0), (200, 0), (200, 0), (200, 1000), (200, 2000), (429, 0)]);
}

#[tokio::test(start_paused = true)]
async fn waiter_that_leaves_gives_its_turn_back() {
    let layer = Shelf::new().layer(Quota::exact(1, SECOND)).max_wait(MINUTE).build().unwrap();
    assert_eq!(timed(&layer, "ada").await, (200, 0));
    let leaver = send(&layer.layer(Backend::default()), get(&[("x-user", "ada")]));
    settle().await;
    assert_eq!(layer.stats().waiting, 1);
    leaver.abort();
    settle().await;
    assert_eq!(timed(&layer, "ada").await, (200, 1000));
}

#[tokio::test(start_paused = true)]
async fn shadow_counts_refusals_and_holds_nobody_back() {
    let layer = Shelf::new().layer(Quota::exact(1, SECOND)).max_wait(SECOND).build().unwrap();
    layer.set_enforcement(Enforcement::Shadow);
    assert_eq!(join_all((0..3).map(|_| timed(&layer, "ada"))).await, [(200, 0); 3]);
    assert_eq!(layer.stats().would_refuse, 1);
}

#[tokio::test(start_paused = true)]
async fn pressure_tells_what_the_fleet_has_spent_and_decays() {
    let shelf = Shelf::new();
    let build = || RateLimitLayer::builder().name("all").quota(Quota::exact(4, MINUTE)).store(shelf.clone()).build();
    let (first, second) = (build().unwrap(), build().unwrap());
    statuses(&first, "", 2).await;
    statuses(&second, "", 1).await;
    assert_eq!(second.pressure().level(), 0.75);
    sleep(MINUTE).await;
    assert_eq!(second.pressure().level(), 0.0);
}

#[tokio::test(start_paused = true)]
async fn damaged_record_is_an_error_or_a_record_and_never_a_panic() {
    let shelf = Shelf::new();
    let layer = kinds().into_iter().fold(shelf.layer(Quota::exact(9, MINUTE)), RateLimitBuilder::quota);
    statuses(&layer.build().unwrap(), "ada", 1).await;
    let bytes = shelf.values().remove(0);
    assert_eq!(Record::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    for index in 0..bytes.len() {
        assert!(Record::from_bytes(&bytes[..index]).unwrap_err().to_string().contains("version 1"));
        let mut damaged = bytes.clone();
        damaged[index] ^= 0xFF;
        let kept = Record::from_bytes(&damaged).map(|record| record.keep_for(SystemTime::now()));
        assert!(index >= 8 || kept.is_err(), "another version was read");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_wait_beyond_max_wait_starts_a_lockout() {
    let builder = || Shelf::new().layer(Quota::exact(1, SECOND)).lockout(2 * MINUTE).max_wait(SECOND);
    let layer = builder().build().unwrap();
    let mut outcomes = join_all((0..3).map(|_| timed(&layer, "ada"))).await;
    outcomes.sort_unstable();
    assert_eq!(outcomes, [(200, 0), (200, 1000), (429, 0)]);
    sleep(MINUTE).await;
    assert_eq!(timed(&layer, "ada").await, (429, 0));
    sleep(MINUTE).await;
    assert_eq!(timed(&layer, "ada").await, (200, 0));

    let crowded = builder().max_waiting(0).build().unwrap();
    assert_eq!(statuses(&crowded, "ada", 2).await, [200, 429]);
    sleep(SECOND).await;
    assert_eq!(statuses(&crowded, "ada", 1).await, [200]);
}

/// A reader of version 1 knows the kinds 0 to 6 and three calendar units, and ignores the settings of a fixed window.
#[tokio::test(start_paused = true)]
async fn week_and_lockout_are_recorded_as_fixed_windows() {
    const NANOS: u64 = 1_000_000_000;
    let (shelf, week) = (Shelf::new(), Quota::calendar_window(1, CalendarUnit::Week));
    let new = shelf.layer(week).lockout(MINUTE).build().unwrap();
    assert_eq!(statuses(&new, "ada", 2).await, [200, 429]);
    let words: Vec<u64> = shelf.values()[0].as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let monday = 4 * 86_400 * NANOS;
    assert_eq!(words[..2], [1, 0]);
    assert_eq!(words[2..14], [1, 1, 7 * 86_400 * NANOS, 1, 1, 0, 0, monday, 1, 0, 0, 0]);
    assert_eq!(words[14..], [1, 0, 1, 1, 0, 0, 60 * NANOS, monday, 0, 0, 0, 0]);
}

/// Ada has quotas of her own, so on the plan `pro` she draws on two budgets.
fn with_two_budgets(shelf: &Shelf) -> RateLimitLayer {
    let builder = shelf.layer(Quota::exact(100, MINUTE)).plan("pro", [Quota::exact(100, MINUTE)]);
    let builder = builder.plan_fn(|head| if head.headers().contains_key("x-pro") { "pro" } else { "default" });
    builder.quotas_for("ada", [Quota::exact(5, MINUTE)]).lockout(60 * MINUTE).build().unwrap()
}

const ADA_AS_PRO: [(&str, &str); 2] = [("x-user", "ada"), ("x-pro", "1")];

#[tokio::test(start_paused = true)]
async fn tries_on_another_plan_do_not_lengthen_a_lockout() {
    let layer = with_two_budgets(&Shelf::new());
    assert_eq!(statuses(&layer, "ada", 6).await, [200, 200, 200, 200, 200, 429]);
    sleep(59 * MINUTE).await;
    let tries = join_all((0..10).map(|_| reply(&layer, &ADA_AS_PRO))).await;
    assert!(tries.iter().all(|reply| reply.status() == 429));
    sleep(MINUTE + SECOND).await;
    assert_eq!(reply(&layer, &ADA_AS_PRO).await.status(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_by_one_budget_stands_when_the_other_cannot_be_reached() {
    let shelf = Shelf::new();
    let instance = || {
        let builder = shelf.layer(Quota::exact(100, MINUTE)).plan("pro", [Quota::exact(100, MINUTE)]);
        builder.plan_fn(|_| "pro").quotas_for("ada", [Quota::exact(1, MINUTE)]).build().unwrap()
    };
    assert_eq!(statuses(&instance(), "ada", 1).await, [200]);
    shelf.set(Condition::FailingOnPlan("default"));
    assert_eq!(statuses(&instance(), "ada", 1).await, [429]);
}
