//! The waiting room's page in a real browser.

use axum::Router;
use axum::response::Html;
use axum::routing::{get, post};
use http::StatusCode;
use tower_weir_waiting_room::Notice;
use weir_tests::chromium::Chromium;
use weir_tests::room::{arrive, room};
use weir_tests::{SECOND, loopback};

#[tokio::test]
async fn page_shows_a_place_and_asks_again_until_the_turn_or_the_notice() {
    let slow = |name| [room(1).name(name).key_fn(|_| Some("ann")).rate(1, 45 * SECOND).build().unwrap()];
    let (basket, buy, gone) = (slow("basket"), slow("buy"), slow("gone"));
    let shop = Router::new()
        .route("/", get(Html("<form method=post action=/buy><button id=buy>Buy</button></form>")))
        .route("/basket", get(Html("<p id=in>")).layer(basket[0].clone()))
        .route("/buy", post(Html("<p id=in>")).layer(buy[0].clone()))
        .route("/gone", get(Html("<p id=in>")).layer(gone[0].clone()));
    let url = format!("http://{}", loopback::serve(shop).await);
    let page = &mut Chromium::open(&url).await;
    page.resize(320).await;
    let is_in_line = "$('#position').innerText === '1' && $('#wait').innerText === '45 seconds' \
        && document.documentElement.scrollWidth <= innerWidth";

    arrive(&buy, 1).await;
    page.click("#buy").await;
    page.until(is_in_line).await;
    buy[0].set_rate(10, SECOND).unwrap();
    page.until("$('#in') !== null").await;

    arrive(&basket, 1).await;
    page.read("location.assign('/basket')").await;
    page.until(is_in_line).await;
    basket[0].set_rate(10, SECOND).unwrap();
    page.until("$('#in') !== null").await;

    arrive(&gone, 1).await;
    page.read("location.assign('/gone')").await;
    page.until(is_in_line).await;
    gone[0].close(Notice::new(StatusCode::GONE, "sold_out", "Sold <b>out</b>")).await.unwrap();
    page.until("$('h1').innerText === 'Sold <b>out</b>' && !$('meta[http-equiv]')").await;

    assert_eq!([basket, buy, gone].map(|[room]| room.room_stats().joined), [1; 3]);
    assert_eq!(page.faults, [""; 0]);
}
