//! What a rebuilt shedder and Degrade keep.

use http::HeaderName;
use tokio::time::advance;
use tower::Layer;
use tower_weir::degrade::{DegradeBuilder, Switch};
use tower_weir::{DegradeLayer, Priority, PriorityShedLayer, key};
use weir_tests::{Backend, Dial, SECOND, get, send, text};

use crate::rebuild::{ALICE, Mountable};

fn caching() -> DegradeBuilder {
    DegradeLayer::builder().last_good(60 * SECOND)
}

async fn keep_reply(layer: &DegradeLayer, headers: &[(&str, &str)]) {
    text(send(&layer.layer(Backend::default()), get(headers)).await.unwrap()).await;
}

async fn replays(layer: &DegradeLayer, headers: &[(&str, &str)]) -> bool {
    layer.status(&[headers, &[("x-status", "500")]].concat()).await == 200
}

#[tokio::test(start_paused = true)]
async fn shedder_goes_on_shedding_between_its_two_thresholds() {
    let dial = Dial::default();
    let pressure = dial.pressure();
    let builder = || PriorityShedLayer::builder().pressure(pressure.clone()).classify(|_| Priority::BACKGROUND);
    let old = builder().build().unwrap();
    for level in [0.9, 0.845] {
        dial.set(level);
        advance(10 * SECOND).await;
        assert_eq!(old.status(&[]).await, 503);
    }
    assert_eq!(builder().build().unwrap().status(&[]).await, 200);
    assert_eq!(builder().rebuild(&old).unwrap().status(&[]).await, 503);
}

#[tokio::test(start_paused = true)]
async fn guaranteed_priority_keeps_its_credit_and_earns_at_the_new_share() {
    let dial = Dial::default();
    dial.set(2.0);
    let builder = |share| {
        let builder = PriorityShedLayer::builder().pressure(dial.pressure()).guarantee(Priority::NORMAL, share);
        builder.classify(|head| if head.headers().is_empty() { Priority::NORMAL } else { Priority::CRITICAL })
    };
    let old = builder(0.25).build().unwrap();
    old.passes(8, &[ALICE]).await;
    let new = builder(0.125).rebuild(&old).unwrap();
    new.passes(8, &[ALICE]).await;
    assert_eq!(new.passes(9, &[]).await, 3);
}

#[tokio::test(start_paused = true)]
async fn feature_switched_off_by_hand_stays_off() {
    let old = DegradeLayer::builder().build().unwrap();
    old.set_switch(Switch::Off);
    let new = caching().rebuild(&old).unwrap();
    assert_eq!(new.status(&[]).await, 503);
    old.set_switch(Switch::Auto);
    assert_eq!(new.status(&[]).await, 200);
}

#[tokio::test(start_paused = true)]
async fn feature_switched_off_by_pressure_stays_off_for_the_new_stay() {
    let dial = Dial::default();
    let old = DegradeLayer::builder().pressure(dial.pressure()).build().unwrap();
    dial.set(1.0);
    advance(10 * SECOND).await;
    assert!(old.is_degraded());
    assert!(!DegradeLayer::builder().grade(Priority::CRITICAL).rebuild(&old).unwrap().is_degraded());
    let new = DegradeLayer::builder().min_stay(20 * SECOND).rebuild(&old).unwrap();
    advance(20 * SECOND).await;
    assert!(new.is_degraded());
    advance(SECOND).await;
    assert!(!new.is_degraded());
}

#[tokio::test(start_paused = true)]
async fn last_good_reply_outlasts_every_size_of_cache() {
    let mut layer = caching().max_body_bytes(1000).build().unwrap();
    let first = layer.clone();
    keep_reply(&layer, &[]).await;
    for bytes in [64 << 20, 16 << 20, 64 << 10, 1 << 30] {
        layer = caching().cache_bytes(bytes).rebuild(&layer).unwrap();
        assert!(replays(&layer, &[]).await, "{bytes} bytes");
    }
    let write = http::Request::post("/").body(()).unwrap();
    send(&first.layer(Backend::default()), write).await.unwrap();
    assert!(!replays(&layer, &[]).await);
}

#[tokio::test(start_paused = true)]
async fn new_limits_apply_to_replies_that_are_kept() {
    for tighter in [caching().last_good(5 * SECOND), caching().max_body_bytes(1), caching().cache_bytes(100)] {
        let old = caching().build().unwrap();
        keep_reply(&old, &[]).await;
        advance(5 * SECOND).await;
        assert!(replays(&old, &[]).await);
        assert!(!replays(&tighter.rebuild(&old).unwrap(), &[]).await);
    }
}

#[tokio::test(start_paused = true)]
async fn users_reply_is_not_replayed_under_a_key_from_elsewhere() {
    let keyed = |header| caching().key(key::header(header).or(key::host()));
    let old = keyed("x-user").build().unwrap();
    keep_reply(&old, &[ALICE]).await;
    let same = keyed("X-User").rebuild(&old).unwrap();
    assert!(replays(&same, &[ALICE]).await);
    assert!(!replays(&keyed("x-team").rebuild(&same).unwrap(), &[("x-team", "alice")]).await);
}

#[tokio::test(start_paused = true)]
async fn reply_is_not_replayed_once_its_request_may_have_held_a_credential() {
    let old = caching().build().unwrap();
    keep_reply(&old, &[("x-badge", "7")]).await;
    assert!(replays(&old, &[]).await);
    let new = caching().credential_header(HeaderName::from_static("x-badge")).rebuild(&old).unwrap();
    assert!(!replays(&new, &[]).await);
}
