//! A closed room, and opening it again.

use http::StatusCode;
use tokio::time::sleep;
use tower_weir_waiting_room::Notice;
use weir_tests::SECOND;
use weir_tests::room::{Visitor, arrive, room};

use crate::crowd::fleet;

#[tokio::test(start_paused = true)]
async fn everyone_without_a_pass_hears_the_notice_and_keeps_their_place() {
    for instances in [1, 3] {
        let rooms = fleet(instances, || room(1));
        let mut visitors: Vec<_> = arrive(&rooms, 6).await.into_iter().map(|(visitor, _)| visitor).collect();
        rooms[0].close(Notice::new(StatusCode::GONE, "sold_out", "All \"gone\" <b>")).await.unwrap();
        sleep(SECOND / 2).await;
        let last = &rooms[instances - 1];
        assert!(visitors[0].ask(last).await.is_in() && last.room_stats().is_closed);
        for visitor in [&mut visitors[1], &mut Visitor::new("newcomer")] {
            let heard = visitor.ask(last).await;
            assert_eq!(
                (heard.status.as_u16(), heard.header("retry-after"), heard.header("cache-control")),
                (410, None, Some("no-store"))
            );
            assert_eq!(
                (&heard.json()["reason"], &heard.json()["detail"]),
                (&"sold_out".into(), &"All \"gone\" <b>".into())
            );
            let page = visitor.ask_with(last, &[("accept", "text/html")]).await.body;
            assert!(page.contains("All \"gone\" &lt;b&gt;") && !page.contains("refresh"), "{page}");
        }

        last.open().await.unwrap();
        sleep(SECOND / 2).await;
        assert!(!visitors[5].ask(&rooms[0]).await.is_in());
        assert!(visitors[1].ask(&rooms[0]).await.is_in());
    }
}

#[tokio::test(start_paused = true)]
async fn line_holds_its_order_through_a_long_pause() {
    let rooms = fleet(1, || room(1).place_time(60 * SECOND));
    let mut visitors = arrive(&rooms, 10).await.split_off(1);
    rooms[0].close(Notice::new(StatusCode::SERVICE_UNAVAILABLE, "paused", "Back soon.")).await.unwrap();
    for _ in 0..60 {
        sleep(5 * SECOND).await;
        for (visitor, _) in &mut visitors {
            assert!(visitor.ask(&rooms[0]).await.retry_after() >= 5 * SECOND);
        }
    }
    rooms[0].open().await.unwrap();
    sleep(SECOND).await;
    assert_eq!(visitors[8].0.ask(&rooms[0]).await.position(), 9);
    assert!(visitors[0].0.ask(&rooms[0]).await.is_in());
}

#[tokio::test(start_paused = true)]
async fn those_who_ask_on_through_a_sell_out_are_ahead_of_newcomers_and_those_who_left_are_not() {
    for (instances, ask_on) in [(1, true), (3, true), (1, false), (3, false)] {
        let rooms = fleet(instances, || room(2));
        let mut line = arrive(&rooms, 30).await;
        line.retain(|(_, heard)| !heard.is_in());
        rooms[0].close(Notice::new(StatusCode::GONE, "sold_out", "")).await.unwrap();
        for second in 0..10 {
            sleep(SECOND).await;
            for (visitor, _) in line.iter_mut().filter(|_| ask_on || second < 8) {
                assert_eq!(visitor.ask(&rooms[instances - 1]).await.status, 410);
            }
        }
        rooms[0].open().await.unwrap();
        sleep(SECOND / 2).await;
        assert_eq!(Visitor::new("newcomer").ask(&rooms[0]).await.is_in(), !ask_on, "on {instances}");
        assert!(line[0].0.ask(&rooms[0]).await.is_in(), "on {instances}");
    }
}

#[tokio::test(start_paused = true)]
async fn instance_that_starts_later_is_closed_from_its_first_request() {
    let rooms = fleet(2, || room(100));
    rooms[0].close(Notice::new(StatusCode::GONE, "sold_out", "")).await.unwrap();
    assert_eq!(Visitor::new("first").ask(&rooms[1]).await.status, 410);
}

#[tokio::test(start_paused = true)]
async fn notice_that_is_too_long_or_no_refusal_is_an_error() {
    let room = room(1).build().unwrap();
    for (notice, cause) in [
        (Notice::new(StatusCode::OK, "", ""), "4xx or 5xx"),
        (Notice::new(StatusCode::GONE, "x".repeat(65), ""), "too long"),
        (Notice::new(StatusCode::GONE, "", "x".repeat(1025)), "too long"),
    ] {
        assert!(room.close(notice).await.unwrap_err().to_string().contains(cause));
    }
    assert!(!room.room_stats().is_closed);
}
