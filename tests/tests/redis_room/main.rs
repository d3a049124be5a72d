//! The waiting room on real Redis, in real time.

use std::future::ready;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use http::StatusCode;
use tokio::time::{Instant, sleep};
use tower_weir_redis::Redis;
use tower_weir_waiting_room::{Notice, WaitingRoomBuilder, WaitingRoomLayer};
use weir_tests::room::{Visitor, arrive, room};
use weir_tests::servers::{RedisCluster, RedisServer, eventually};
use weir_tests::{MILLISECOND, SECOND};

const KEY: &str = "weir:room:1:waiting_room";
const HOUR: Duration = Duration::from_secs(3600);

fn fleet(redis: impl Fn() -> Redis, room: impl Fn() -> WaitingRoomBuilder) -> Vec<WaitingRoomLayer> {
    (0..3).map(|_| room().store(redis()).build().unwrap()).collect()
}

async fn until(what: &str, is_so: impl Fn() -> bool) {
    eventually(what, || ready(is_so().then_some(()))).await;
}

/// Polls at each instance in turn until it is let in.
async fn wait_in_line(mut visitor: Visitor, rooms: &[WaitingRoomLayer]) -> Instant {
    for room in rooms.iter().cycle().take(300) {
        if visitor.ask(room).await.is_in() {
            return Instant::now();
        }
        sleep(100 * MILLISECOND).await;
    }
    panic!("{} was never let in", visitor.name);
}

#[tokio::test]
async fn fleet_keeps_one_order_and_one_rate_while_half_the_line_leaves() {
    let cluster = RedisCluster::start().await;
    let rooms = fleet(|| cluster.redis(), || room(1).rate(1, HOUR));
    let visitors = arrive(&rooms, 161).await.split_off(1);
    rooms.iter().for_each(|room| room.set_rate(10, SECOND).unwrap());
    let start = Instant::now();
    // The last of them were told to come back in up to 30 s, and the line would wait for them.
    let stayers = visitors.into_iter().enumerate().map(|(number, (mut visitor, _))| {
        let rooms = &rooms;
        async move {
            sleep(SECOND).await;
            let is_in = visitor.ask(&rooms[0]).await.is_in();
            if number % 2 == 0 {
                None
            } else if is_in {
                Some(Instant::now())
            } else {
                Some(wait_in_line(visitor, rooms).await)
            }
        }
    });
    let entries: Vec<_> = join_all(stayers).await.into_iter().flatten().collect();
    assert!(entries.iter().zip(&entries[40..]).all(|(ahead, behind)| ahead < behind));
    assert!(entries[79] - start >= 7 * SECOND, "{:?}", entries[79] - start);
}

#[tokio::test]
async fn polls_make_no_call_and_a_long_line_stays_small() {
    let server = RedisServer::start().await;
    let rooms = fleet(|| server.redis(), || room(1).rate(1, HOUR));
    let crowd = rooms.iter().cycle().take(6000).enumerate().map(|(number, room)| async move {
        let mut visitor = Visitor::new(number);
        (visitor.ask(room).await, visitor)
    });
    let mut visitors = join_all(crowd).await;
    until("a count of the line", || rooms.iter().all(|room| room.room_stats().waiting == 5999)).await;

    let (start, before) = (Instant::now(), server.calls("evalsha").await);
    for ((_, visitor), room) in visitors.iter_mut().filter(|(heard, _)| !heard.is_in()).zip(rooms.iter().rev().cycle())
    {
        assert!(visitor.ask(room).await.position() < 6000);
        tokio::task::yield_now().await;
    }
    let (calls, surveys) = (server.calls("evalsha").await - before, 3 * (2 + start.elapsed().as_millis() / 200));
    assert!(u128::from(calls) <= surveys, "{calls} calls, with time for {surveys} surveys");
    assert!(server.run::<u64>(&["MEMORY", "USAGE", KEY]).await < 20_000);
    assert_eq!(server.run::<Vec<String>>(&["KEYS", "*"]).await, [KEY]);
}

#[tokio::test]
async fn early_visitors_enter_after_the_opening_and_before_a_later_one() {
    let (server, opening) = (RedisServer::start().await, SystemTime::now() + 3 * SECOND);
    let rooms = fleet(|| server.redis(), || room(5).opens_at(opening));
    let early = arrive(&rooms, 30).await;
    let late = async {
        sleep(opening.duration_since(SystemTime::now()).unwrap_or_default() + 10 * MILLISECOND).await;
        assert_eq!(rooms[1].room_stats().joined, 10);
        wait_in_line(Visitor::new("late"), &rooms).await
    };
    let (early, late) =
        tokio::join!(join_all(early.into_iter().map(|(visitor, _)| wait_in_line(visitor, &rooms))), late);
    assert!(early.iter().filter(|entry| **entry < late).count() >= 20);
    assert!(!early.is_sorted());
}

#[tokio::test]
async fn closing_and_opening_reach_every_instance() {
    let server = RedisServer::start().await;
    let rooms = fleet(|| server.redis(), || room(100));
    rooms[0].close(Notice::new(StatusCode::GONE, "sold_out", "Ausverkauft – \"open\"\n")).await.unwrap();
    assert_eq!(Visitor::new("a").ask(&rooms[1]).await.json()["detail"], "Ausverkauft – \"open\"\n");
    rooms[2].open().await.unwrap();
    until("the opening", || rooms.iter().all(|room| !room.room_stats().is_closed)).await;
    assert!(Visitor::new("a").ask(&rooms[1]).await.is_in());
}

#[tokio::test]
async fn line_goes_on_through_an_outage_and_an_empty_restart() {
    let server = RedisServer::start().await;
    let redis = server.redis();
    let rooms = fleet(|| redis.clone(), || room(1).rate(1, HOUR).rate_when_store_down(1, SECOND));
    let mut visitors: Vec<_> = arrive(&rooms, 50).await.into_iter().map(|(visitor, _)| visitor).collect();
    until("a count of the line", || rooms.iter().all(|room| room.room_stats().waiting == 49)).await;

    server.kill();
    until("the outage", || rooms.iter().all(|room| room.room_stats().store_is_failing)).await;
    assert!(visitors[0].ask(&rooms[1]).await.is_in());
    assert!(rooms[0].close(Notice::new(StatusCode::GONE, "sold_out", "")).await.is_err());
    wait_in_line(visitors[1].clone(), &rooms[..1]).await;

    server.restart().await;
    until("the recovery", || rooms.iter().all(|room| !room.room_stats().store_is_failing)).await;
    let (mut newcomer, start) = (Visitor::new("newcomer"), Instant::now());
    newcomer.ask(&rooms[1]).await;
    while visitors[2].ask(&rooms[2]).await.is_in() || newcomer.ask(&rooms[0]).await.position() < 48 {
        assert!(start.elapsed() < 30 * SECOND, "the newcomer never went behind the line");
        sleep(50 * MILLISECOND).await;
    }
    assert_eq!(rooms.iter().map(|room| room.room_stats().bad_tickets).sum::<u64>(), 0);
}
