//! Wrong and extreme settings, and changing them.

use std::time::{Duration, SystemTime};

use tokio::time::sleep;
use tower_weir::{AnyLayer, Pressure, key};
use tower_weir_waiting_room::{LineStore, WaitingRoomLayer};
use weir_tests::SECOND;
use weir_tests::log;
use weir_tests::room::{Visitor, arrive, room};

use crate::crowd::fleet;

#[test]
fn wrong_setting_is_named() {
    let bare = WaitingRoomLayer::builder;
    for (builder, setting) in [
        (bare().rate(1, SECOND), "key"),
        (bare().key(key::header("x-user")), "rate"),
        (bare().key(key::header("x-user")).rate(1, SECOND).store(LineStore::in_memory()), "secret"),
        (room(1).key(key::header("no spaces")), "key"),
        (room(0), "rate"),
        (room(u64::MAX), "rate"),
        (room(1).rate(1, Duration::ZERO), "rate"),
        (room(1).rate_when_store_down(0, SECOND), "rate_when_store_down"),
        (room(1).pass_time(Duration::ZERO), "pass_time"),
        (room(1).place_time(SECOND), "place_time"),
        (room(1).secret(""), "secret"),
        (room(1).also_accept("a").also_accept("b").also_accept("c").also_accept("d"), "also_accept"),
        (room(1).name("two\nlines"), "name"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.setting() == setting && error.to_string().starts_with("waiting room \""), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_give_answers() {
    let far = SystemTime::UNIX_EPOCH + Duration::from_secs(i64::MAX as u64 / 2);
    for instances in [1, 2] {
        for (rooms, entries) in [
            (fleet(instances, || room(1).rate(1, Duration::MAX).pass_time(Duration::MAX).place_time(Duration::MAX)), 1),
            (fleet(instances, || room(1_000_000_000).opens_at(SystemTime::UNIX_EPOCH - SECOND)), 5),
            (fleet(instances, || room(1).opens_at(far).pressure(Pressure::from_fn(|| f64::INFINITY))), 0),
        ] {
            let mut entered = 0;
            for (mut visitor, _) in arrive(&rooms, 5).await {
                sleep(SECOND).await;
                entered += u32::from(visitor.ask(&rooms[0]).await.is_in());
            }
            assert_eq!(entered, entries);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rebuild_and_set_rate_keep_the_line_and_the_random_secret() {
    let unsigned = |rate| WaitingRoomLayer::builder().key(key::header("x-user")).rate(rate, SECOND);
    let rooms = [unsigned(1).build().unwrap()];
    let (mut last, _) = arrive(&rooms, 101).await.pop().unwrap();
    let rebuilt = WaitingRoomLayer::from_any(&AnyLayer::from(unsigned(2).rebuild(&rooms[0]).unwrap())).unwrap();
    assert_eq!(last.ask(&rebuilt).await.json()["estimated_wait_seconds"], 50);
    rebuilt.set_rate(10, SECOND).unwrap();
    assert_eq!(last.ask(&rebuilt).await.json()["estimated_wait_seconds"], 10);
    assert_eq!((rebuilt.stats().refused, rebuilt.room_stats().joined), (102, 100));
    assert_eq!(rebuilt.set_rate(0, SECOND).unwrap_err().setting(), "rate");
}

#[tokio::test(start_paused = true)]
async fn secret_shows_nowhere() {
    log::start();
    let builder = room(1).secret("hunter2");
    let mut shown = format!("{builder:?}");
    let room = builder.build().unwrap();
    shown += &format!("{room:?} {:?} {}", Visitor::new("a").ask(&room).await, log::text());
    assert!(shown.contains("short enough to guess") && !shown.contains("hunter2"), "{shown}");
}
