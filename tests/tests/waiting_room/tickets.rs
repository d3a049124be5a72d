//! What a ticket is good for, and for how long.

use tokio::time::sleep;
use tower_weir_waiting_room::{WaitingRoomBuilder, WaitingRoomLayer};
use weir_tests::room::{Visitor, arrive, room};
use weir_tests::{MILLISECOND, SECOND};

/// A room that admits one visitor an hour, with the first of the hundred in its line.
async fn slow_line(room: WaitingRoomBuilder) -> (WaitingRoomLayer, Visitor) {
    let rooms = [room.rate(1, 3600 * SECOND).build().unwrap()];
    let first = arrive(&rooms, 101).await.swap_remove(1).0;
    (rooms[0].clone(), first)
}

fn ticket(visitor: &Visitor) -> &str {
    visitor.cookie.as_ref().unwrap().split_once('=').unwrap().1
}

#[tokio::test(start_paused = true)]
async fn pass_covers_every_request_until_it_ends() {
    let rooms = [room(1).rate(1, 3600 * SECOND).pass_time(60 * SECOND).build().unwrap()];
    let mut buyer = arrive(&rooms, 10).await.swap_remove(0).0;
    for _ in 0..59 {
        sleep(SECOND).await;
        assert!(buyer.ask(&rooms[0]).await.is_in());
    }
    sleep(SECOND).await;
    assert_eq!(buyer.ask(&rooms[0]).await.status, 503);
    assert_eq!((rooms[0].room_stats().entered, rooms[0].room_stats().joined), (1, 10));
}

#[tokio::test(start_paused = true)]
async fn ticket_works_in_the_header_and_among_other_cookies() {
    let (room, first) = slow_line(room(1)).await;
    let cookies = format!("a=b; weir-waiting_room=junk;{} ; c=d", first.cookie.as_ref().unwrap());
    for header in
        [("weir-ticket", ticket(&first)), ("weir-ticket", &format!("junk, {}", ticket(&first))), ("cookie", &cookies)]
    {
        assert_eq!(Visitor::new(&first.name).ask_with(&room, &[header]).await.position(), 1, "{header:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn copied_ticket_is_worth_nothing_to_another_key_room_or_secret() {
    let (phones, first) = slow_line(room(1)).await;
    let copy = [("weir-ticket", ticket(&first))];
    assert_eq!(Visitor::new("thief").ask_with(&phones, &copy).await.position(), 101);
    for other in [room(1).name("shoes"), room(1).secret("another")] {
        let (other, _) = slow_line(other).await;
        assert_eq!(Visitor::new(&first.name).ask_with(&other, &copy).await.position(), 101);
        assert_eq!(other.room_stats().bad_tickets, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn changed_or_garbled_ticket_goes_to_the_back() {
    let ((room, first), mut random) = (slow_line(room(1)).await, fastrand::Rng::with_seed(5));
    let good = ticket(&first);
    let changed = (0..good.len())
        .map(|at| format!("{}{}{}", &good[..at], if &good[at..=at] == "A" { 'Q' } else { 'A' }, &good[at + 1..]));
    let cut = (0..good.len()).map(|length| good[..length].to_owned());
    let noise: Vec<String> = (0..100)
        .map(|_| (0..random.choice([1, 45, 46, 47, 9000]).unwrap()).map(|_| random.char('!'..='~')).collect())
        .collect();
    for (bad, position) in changed.chain(cut).chain(noise).chain([format!("{good}A"), "=".repeat(46)]).zip(101..) {
        let mut visitor = Visitor { cookie: Some(format!("weir-waiting_room={bad}")), ..first.clone() };
        assert_eq!(visitor.ask(&room).await.position(), position, "{bad}");
    }
}

#[tokio::test(start_paused = true)]
async fn polling_keeps_a_place_and_silence_ends_it() {
    let (room, mut first) = slow_line(room(1).place_time(60 * SECOND)).await;
    let mut second = Visitor::new("second");
    second.ask(&room).await;
    for _ in 0..40 {
        sleep(15 * SECOND).await;
        assert_eq!(first.ask(&room).await.status, 503);
    }
    assert_eq!(room.room_stats().bad_tickets, 0);
    assert_eq!(second.ask(&room).await.position(), 102);
}

#[tokio::test(start_paused = true)]
async fn secret_rotates_without_emptying_the_line() {
    let (old, mut first) = slow_line(room(1).secret("old")).await;
    let slow = || room(1).rate(1, 3600 * SECOND).secret("new");
    let (both, mut asleep) = (slow().also_accept("old").rebuild(&old).unwrap(), first.clone());
    assert_eq!(first.ask(&both).await.position(), 1);
    let new = slow().rebuild(&both).unwrap();
    assert_eq!((first.ask(&new).await.position(), asleep.ask(&new).await.position()), (1, 101));
}

#[tokio::test(start_paused = true)]
async fn used_place_gives_the_same_pass_and_takes_no_more_of_the_rate() {
    let rooms = [room(1).pass_time(20 * SECOND).build().unwrap()];
    let mut line = arrive(&rooms, 60).await.into_iter().map(|(visitor, _)| visitor).skip(1);
    let (cheat, mut others) = (line.next().unwrap(), Vec::from_iter(line));
    let mut cheats_entries = 0;
    for _ in 0..30 {
        sleep(SECOND + MILLISECOND).await;
        cheats_entries += u32::from(cheat.clone().ask(&rooms[0]).await.is_in());
        for visitor in others.iter_mut() {
            visitor.ask(&rooms[0]).await;
        }
    }
    assert_eq!(cheats_entries, 20);
    assert_eq!(rooms[0].room_stats().entered, 31);
}

#[tokio::test(start_paused = true)]
async fn line_outlasts_a_restart_with_the_same_secret() {
    let rooms = [room(1).build().unwrap()];
    let mut visitors = arrive(&rooms, 50).await.split_off(1);
    sleep(SECOND).await;
    let restarted = room(1).build().unwrap();
    for (visitor, _) in &mut visitors {
        visitor.ask(&restarted).await;
    }
    sleep(SECOND / 10).await;
    assert_eq!(Visitor::new("newcomer").ask(&restarted).await.position(), 49);
}

/// Tickets of version 1 are in visitors' cookies during an upgrade.
#[tokio::test(start_paused = true)]
async fn pass_of_version_1_is_accepted() {
    let (room, _) = slow_line(room(1).pass_time(std::time::Duration::MAX)).await;
    assert!(
        Visitor::new("alice")
            .ask_with(&room, &[("weir-ticket", "AQEAAAAAAAAAAAAAAYvP5WgA8K_bU-4X5juriYZAyjdfkQ")])
            .await
            .is_in()
    );
}
