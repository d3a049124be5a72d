//! The shop's page in a real browser.

#[path = "../../harness.rs"]
mod harness;

use harness::{Server, assert_succeeds_printing};
use weir_tests::chromium::Chromium;
use weir_tests::servers::RedisServer;

const PHONE_WIDTH: u32 = 320;

async fn says(page: &mut Chromium, selector: &str, text: &str) {
    page.until(&format!("$({selector:?}).innerText.includes({text:?})")).await;
    assert_eq!(page.read("document.documentElement.scrollWidth <= innerWidth").await, true, "{text} overflows");
}

async fn buy_as(page: &mut Chromium, buyer: &str) {
    page.type_into("#buyer", buyer).await;
    page.click("button").await;
}

#[tokio::test]
async fn buyer_wins_and_the_next_sees_sold_out_and_then_a_restock() {
    let redis = RedisServer::start().await;
    let shop = Server::start(&["--stock", "1", "--redis", &redis.url()]);
    let url = format!("http://{}/", shop.address);
    let page = &mut Chromium::open(&url).await;
    says(page, "#stock", "1 of 1 left").await;

    page.type_into("#buyer", "<b>Zoë 李</b>").await;
    page.press_enter().await;
    says(page, "#status", "Your ticket is number 1.").await;
    says(page, "#stock", "None left").await;
    assert_eq!(shop.send_as("<b>Zoë 李</b>", "POST /buy").body, r#"{"ticket":1}"#);

    page.resize(PHONE_WIDTH).await;
    buy_as(page, "bo").await;
    says(page, "#status", "Sold out").await;
    assert_succeeds_printing(&["restock", "--redis", &redis.url(), "1200"], &[]);
    says(page, "#status", "Back in stock").await;
    says(page, "#stock", "1,200 of 1,201 left").await;
    page.click("button").await;
    says(page, "#status", "Your ticket is number 2.").await;

    drop(shop);
    buy_as(page, "cy").await;
    says(page, "#status", "does not answer").await;
    page.click("button").await;
    says(page, "#status", "You stopped waiting").await;
    assert!(page.requests.iter().all(|asked| asked.starts_with(&url) || asked == "data:,"), "{:?}", page.requests);
    assert_eq!(page.faults, [""; 0]);
}

#[tokio::test]
async fn buyer_on_a_phone_keeps_a_place_through_a_reload_and_buys_when_their_turn_comes() {
    let shop = Server::start(&["--waiting-room", "1"]);
    let page = &mut Chromium::open(&format!("http://{}/", shop.address)).await;
    page.resize(PHONE_WIDTH).await;
    says(page, "#stock", "1,000 of 1,000 left").await;
    page.type_into("#buyer", "ada").await;

    // The line waits for each of these until their first poll is overdue. For the last ones, that is about 25 s away.
    for id in 0..400 {
        shop.send_as(&format!("gone-{id}"), "POST /buy");
    }
    page.click("button").await;
    says(page, "#status", "in line").await;
    let place = page.until("sessionStorage.place").await;
    page.read("{ window.isOld = true; location.reload(); }").await;
    page.until("!window.isOld").await;
    says(page, "#status", "You are number").await;
    assert_eq!(page.read("sessionStorage.place").await, place);

    says(page, "#status", "Your ticket is number").await;
    assert_eq!(page.faults, [""; 0]);
}
