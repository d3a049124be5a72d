//! The list of the keys that a layer refuses most.

use tower::Layer;
use tower_weir::{AnyLayer, ConcurrencyLimitLayer, Enforcement, Key, PriorityShedLayer, Quota, RateLimitLayer, key};
use weir_tests::{Backend, Dial, SECOND, get, send};

fn closed() -> RateLimitLayer {
    RateLimitLayer::builder().key(key::header("x-user")).quota(Quota::exact(0, SECOND)).build().unwrap()
}

async fn refuse(layer: &RateLimitLayer, user: &str, times: usize) {
    for _ in 0..times {
        send(&layer.layer(Backend::default()), get(&[("x-user", user)])).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn keys_are_listed_only_when_asked_for_and_most_refused_first() {
    let layer = closed();
    let handle = AnyLayer::from(&layer);
    refuse(&layer, "early", 9).await;
    assert_eq!((handle.kind(), handle.stats().refused, handle.most_refused_keys()), ("rate_limit", 9, vec![]));

    handle.track_refused_keys(2);
    for (user, times) in [("once", 1), ("often", 5), ("twice", 2)] {
        refuse(&layer, user, times).await;
    }
    assert_eq!(handle.most_refused_keys(), [(Key::from("often"), 5), (Key::from("twice"), 2)]);

    handle.track_refused_keys(0);
    handle.track_refused_keys(2);
    assert_eq!(handle.most_refused_keys(), []);
}

#[tokio::test(start_paused = true)]
async fn a_bot_stands_out_from_a_flood_of_strangers_and_the_list_is_bounded() {
    let layer = closed();
    layer.track_refused_keys(usize::MAX);
    for stranger in 0..5000 {
        refuse(&layer, &stranger.to_string(), 1).await;
        refuse(&layer, "bot", usize::from(stranger % 100 == 0)).await;
    }
    let listed = layer.most_refused_keys();
    assert_eq!((listed.len(), listed[0]), (100, (Key::from("bot"), 50)));
}

#[tokio::test(start_paused = true)]
async fn a_key_is_forgotten_five_minutes_after_its_last_refusal() {
    let layer = closed();
    layer.track_refused_keys(10);
    refuse(&layer, "gone", 3).await;
    refuse(&layer, "back", 3).await;
    tokio::time::sleep(300 * SECOND).await;
    refuse(&layer, "back", 1).await;
    assert_eq!(layer.most_refused_keys(), [(Key::from("back"), 1)]);
}

#[tokio::test(start_paused = true)]
async fn refusals_in_shadow_count() {
    let (rate, dial) = (closed(), Dial::default());
    let shed = PriorityShedLayer::builder().key(key::header("x-user")).pressure(dial.pressure()).build().unwrap();
    let handles = [AnyLayer::from(&rate), AnyLayer::from(&shed)];
    dial.set(2.0);
    for handle in &handles {
        handle.track_refused_keys(10);
        handle.set_enforcement(Enforcement::Shadow);
    }
    let reply = send(&rate.layer(shed.layer(Backend::default())), get(&[("x-user", "ann")])).await.unwrap();
    assert_eq!(reply.status(), 200);
    assert_eq!(handles.map(|handle| handle.most_refused_keys()), [[(Key::from("ann"), 1)]; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_waiting_counts() {
    let layer = ConcurrencyLimitLayer::builder().key(key::header("x-user")).limit(1).queue(1, SECOND).build().unwrap();
    layer.track_refused_keys(10);
    let service = layer.layer(Backend::default());
    let _running = send(&service, get(&[("x-user", "slow"), ("x-takes-ms", "5000")]));
    assert_eq!(send(&service, get(&[("x-user", "ann")])).await.unwrap().status(), 503);
    assert_eq!(layer.most_refused_keys(), [(Key::from("ann"), 1)]);
}

#[tokio::test(start_paused = true)]
async fn the_list_goes_on_through_a_rebuild() {
    let old = closed();
    old.track_refused_keys(2);
    refuse(&old, "bot", 2).await;
    let new =
        RateLimitLayer::builder().key(key::header("x-user")).quota(Quota::exact(0, 2 * SECOND)).rebuild(&old).unwrap();
    refuse(&new, "bot", 1).await;
    assert_eq!(new.most_refused_keys(), [(Key::from("bot"), 3)]);
}

fn lately(layer: &RateLimitLayer) -> Vec<(String, u64, u64, bool)> {
    let keys = AnyLayer::from(layer).refused_keys();
    keys.iter().map(|its| (its.key().to_string(), its.recent(), its.total(), its.in_shadow())).collect()
}

#[tokio::test(start_paused = true)]
async fn keys_refused_in_the_last_ten_seconds_come_before_those_refused_more() {
    let layer = closed();
    layer.track_refused_keys(2);
    for _ in 0..30 {
        tokio::time::sleep(SECOND).await;
        refuse(&layer, "bot", 3).await;
        refuse(&layer, "other bot", 2).await;
    }
    assert_eq!(lately(&layer), [("bot".into(), 30, 90, false), ("other bot".into(), 20, 60, false)]);
    tokio::time::sleep(9 * SECOND).await;
    assert_eq!(lately(&layer)[0].1, 3);
    tokio::time::sleep(SECOND).await;
    refuse(&layer, "ann", 1).await;
    assert_eq!(lately(&layer), [("ann".into(), 1, 1, false), ("bot".into(), 0, 90, false)]);
}

#[tokio::test(start_paused = true)]
async fn refusals_in_shadow_are_not_added_to_real_ones() {
    let layer = closed();
    layer.track_refused_keys(2);
    refuse(&layer, "ann", 5).await;
    layer.set_enforcement(Enforcement::Shadow);
    refuse(&layer, "ann", 2).await;
    assert_eq!(lately(&layer), [("ann".into(), 2, 2, true)]);
    assert_eq!(layer.most_refused_keys(), [(Key::from("ann"), 7)]);
}

#[tokio::test(start_paused = true)]
async fn crowd_that_is_no_longer_refused_hides_no_later_key() {
    let layer = closed();
    layer.track_refused_keys(2);
    for bot in 0..1024 {
        refuse(&layer, &format!("bot {bot}"), 9).await;
    }
    tokio::time::sleep(10 * SECOND).await;
    refuse(&layer, "ann", 3).await;
    assert_eq!(lately(&layer)[0], ("ann".into(), 3, 3, false));
    tokio::time::sleep(30 * SECOND).await;
    let latest = AnyLayer::from(&layer).refused_keys()[0];
    assert_eq!((latest.key(), latest.recent(), latest.since_last()), (Key::from("ann"), 0, 30 * SECOND));
}
