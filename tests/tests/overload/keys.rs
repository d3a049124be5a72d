use tower::Layer;
use tower_weir::Reason::{KeyConcurrencyExceeded, MissingKey, QueueFull, TooManyKeys};
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::key::WhenMissing;
use tower_weir::{ConcurrencyLimitLayer, key};
use weir_tests::{Backend, MILLISECOND, SECOND, send};

use crate::crowd::{Fate, Served, all, from, refused, served, share_served, taking, traffic};

fn keyed() -> ConcurrencyLimitBuilder {
    ConcurrencyLimitLayer::builder().key(key::header("x-user"))
}

/// Sends one request of 10 ms for each letter, all at once.
async fn fates_of(service: &impl Served, users: &str) -> Vec<Fate> {
    all(users.chars().map(|user| service.fate(from(user, taking(10))))).await
}

#[tokio::test(start_paused = true)]
async fn a_key_over_its_own_limit_gets_a_429_and_others_go_on() {
    let layer = keyed().limit_per_key(2).build().unwrap();
    let service = layer.layer(Backend::default());
    let over = refused(KeyConcurrencyExceeded, 0);
    assert_eq!(fates_of(&service, "aaab").await, [served(10), served(10), over, served(10)]);
    layer.set_limit_per_key(1).unwrap();
    assert_eq!(fates_of(&service, "aa").await, [served(10), over]);
    layer.set_limit_per_key(0).unwrap();
    assert_eq!(send(&service, from("a", taking(1))).await.unwrap().status(), 429);
}

#[tokio::test(start_paused = true)]
async fn waiters_count_for_their_key_until_they_are_refused() {
    let service = keyed().limit(1).limit_per_key(2).queue(1, SECOND).build().unwrap().layer(Backend::default());
    for _ in 0..2 {
        let (over, full) = (refused(KeyConcurrencyExceeded, 0), refused(QueueFull, 0));
        assert_eq!(fates_of(&service, "aaabbb").await, [served(10), served(20), over, full, full, full]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_key_is_refused_or_spared_only_the_limit_for_each_key() {
    let strict = keyed().limit_per_key(1).build().unwrap().layer(Backend::default());
    assert_eq!(strict.fate(taking(10)).await.unwrap(), refused(MissingKey, 0));
    let lenient = keyed().limit(2).limit_per_key(1).queue(1, SECOND).when_key_missing(WhenMissing::Skip);
    let lenient = lenient.build().unwrap().layer(Backend::default());
    assert_eq!(all([(); 3].map(|()| lenient.fate(taking(10)))).await, [10, 10, 20].map(served));
}

#[tokio::test(start_paused = true)]
async fn busy_keys_fill_the_table_and_idle_ones_make_room() {
    let service = keyed().limit_per_key(1).max_keys(2).build().unwrap().layer(Backend::default());
    assert_eq!(fates_of(&service, "abc").await, [served(10), served(10), refused(TooManyKeys, 0)]);
    assert_eq!(fates_of(&service, "cd").await, [served(10); 2]);
}

#[tokio::test(start_paused = true)]
async fn keys_take_turns_in_the_queue() {
    let service = keyed().limit(1).queue(10, SECOND).build().unwrap().layer(Backend::default());
    assert_eq!(fates_of(&service, "aaaabbc").await, [10, 20, 50, 70, 30, 60, 40].map(served));
}

#[tokio::test(start_paused = true)]
async fn the_key_that_fills_the_queue_is_the_one_to_lose_places() {
    let service = keyed().limit(1).queue(4, SECOND).build().unwrap().layer(Backend::default());
    let reasons: Vec<_> = fates_of(&service, "aaaaabbb").await.into_iter().map(|(reason, _)| reason).collect();
    let full = Some(QueueFull);
    assert_eq!(reasons, [None, None, None, full, full, None, None, full]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_sends_a_hundred_times_the_others_does_not_hurt_them() {
    let service = keyed().limit(10).queue(100, 200 * MILLISECOND).build().unwrap().layer(Backend::default());
    let fates = traffic(&service, 1000.0, 10 * SECOND, |_, random| {
        let tenant = random.u32(..105).min(5);
        (tenant, from(tenant, taking(50)))
    })
    .await;
    assert_eq!(share_served(fates.iter().filter(|(tenant, _)| *tenant < 5).map(|(_, fate)| fate)), 1.0);
    assert!(share_served(fates.iter().map(|(_, fate)| fate)) > 0.195, "the noisy one gets the rest");
}
