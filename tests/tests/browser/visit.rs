//! A first visit: unlocking, live figures, the plain controls, and a console that is read-only.

use serde_json::json;
use tower_weir::degrade::Switch;
use tower_weir_console::Console;
use weir_tests::SECOND;
use weir_tests::chromium::Chromium;
use weir_tests::servers::Port;

use crate::rig::TOKEN;
use crate::shop::{KEY, NAME, Shop};

const REVIEWS: &str = "[data-layer='read.degrade.reviews']";
const BUYERS: &str = "[data-layer='buy.rate_limit.buyer']";

#[tokio::test]
async fn operator_watches_and_steers_a_shop() {
    let port = Port::reserve();
    let shop = Shop::open(&port, Console::builder().token(TOKEN));
    let url = format!("http://127.0.0.1:{}/ops/weir", port.number());
    let page = &mut Chromium::open(&url).await;

    only_the_right_token_unlocks(page).await;
    numbers_move(page).await;
    keys_and_names_are_text(page).await;
    click_switches_reviews_off(page, &shop).await;
    click_resets_a_key(page, &shop).await;
    typing_outlasts_updates_and_enter_applies_it(page, &shop).await;
    bad_input_is_explained(page, &shop).await;
    nothing_overflows_a_phone(page).await;

    drop(shop);
    page.until("$('#outage').innerText.includes('does not answer') && $('#link').innerText === 'Not connected'").await;
    let shop = Shop::open(&port, Console::builder().token(TOKEN));
    page.until("$('#outage').hidden && $('#changes').children.length === 0").await;
    numbers_move(page).await;

    page.click("#lock").await;
    page.until("!$('#unlock').hidden && !$('.layer') && sessionStorage.length === 0").await;

    drop(shop);
    let _shop = Shop::open(&port, Console::builder().read_only_without_token());
    page.read(&format!("location.assign('{url}/')")).await;
    page.until("!$('#read-only').hidden && $('.layer') && !$('.layer :is(button, input):enabled')").await;

    assert_eq!(page.faults, [""; 0]);
    let is_own =
        |request: &String| (request.starts_with(&url) || request.starts_with("data:")) && !request.contains(TOKEN);
    assert!(page.requests.len() > 5 && page.requests.iter().all(is_own), "{:#?}", page.requests);
}

async fn only_the_right_token_unlocks(page: &mut Chromium) {
    page.type_into("#token", "not-the-token-at-all").await;
    page.press_enter().await;
    page.until("$('#unlock-error').innerText.includes('does not take') && !$('.layer')").await;
    page.type_into("#token", TOKEN).await;
    page.press_enter().await;
    page.until("$('#link').innerText === 'Live'").await;
}

async fn numbers_move(page: &mut Chromium) {
    let total = format!("$(`{BUYERS} .reasons .count`).innerText");
    let line = format!("$(`{BUYERS} .line.refused`).getAttribute('d')");
    let (first_total, first_line) = (page.until(&total).await, page.until(&line).await);
    page.until(&format!("{total} !== {first_total} && {line} !== {first_line}")).await;
    page.until(&rate_is_above_zero(BUYERS, "refused")).await;
    page.until(&rate_is_above_zero(REVIEWS, "admitted")).await;
}

fn rate_is_above_zero(layer: &str, series: &str) -> String {
    format!("/[1-9]/.test($(`{layer} .entry.{series} b`).innerText)")
}

async fn keys_and_names_are_text(page: &mut Chromium) {
    assert_eq!(page.until(&format!("$(`{BUYERS} .keys .name`).textContent")).await, KEY);
    let names = "['h1', '.stack:last-child h2', '.stack:last-child h3'].map((selector) => $(selector).textContent)";
    assert_eq!(page.read(names).await, json!([NAME, NAME, NAME]));
    assert_nothing_was_markup(page).await;
}

async fn assert_nothing_was_markup(page: &mut Chromium) {
    assert_eq!(
        page.read("['ran' in window, document.scripts.length, document.images.length]").await,
        json!([false, 1, 0])
    );
}

async fn click_switches_reviews_off(page: &mut Chromium, shop: &Shop) {
    page.click(&format!("{REVIEWS} [data-control=switch] [value=off]")).await;
    page.until(&format!("$(`{REVIEWS} .badge`).innerText === 'Switched off'")).await;
    assert_eq!(shop.reviews.switch(), Switch::Off);
    page.until(&rate_is_above_zero(REVIEWS, "degraded")).await;
    page.until("$('#changes .what').innerText === 'auto → off'").await;
}

async fn click_resets_a_key(page: &mut Chromium, shop: &Shop) {
    assert_eq!(shop.buyers.stats().admitted, 2);
    page.click(&format!("{BUYERS} .keys button")).await;
    page.until(&format!("$('#changes .what').textContent === `{KEY} → reset`")).await;
    weir_tests::loopback::until(|| shop.buyers.stats().admitted == 4).await;
    assert_nothing_was_markup(page).await;
}

async fn typing_outlasts_updates_and_enter_applies_it(page: &mut Chromium, shop: &Shop) {
    let [count, period] = ["Count", "Period"].map(|label| format!("[data-control=rate] [aria-label={label}]"));
    page.type_into(&count, "75").await;
    shop.queue.set_rate(300, 60 * SECOND).unwrap();
    page.until(&format!("$('{period}').value === '1 min'")).await;
    assert_eq!(page.read("document.activeElement.value").await, "75");
    page.press_enter().await;
    page.until("$('#changes .what').innerText === '300 in 60s → 75 in 60s' && !$('.edited')").await;

    page.type_into("[data-control=quotas] [aria-label=Period]", "2 H").await;
    page.click("[data-control=quotas] .primary").await;
    page.until("$('#changes .what').innerText === '2 in 3600s → 2 in 7200s' && !$('.edited')").await;
}

async fn bad_input_is_explained(page: &mut Chromium, shop: &Shop) {
    for (field, text, complaint) in [
        ("[data-control=limit] input", "lots", "is not a count"),
        ("[data-control=rate] [aria-label=Period]", "0 s", "has no period"),
    ] {
        page.type_into(field, text).await;
        page.press_enter().await;
        page.until(&format!("$('{field}').closest('.layer').innerText.includes('{complaint}')")).await;
        assert_eq!(page.read("document.activeElement.value").await, text);
    }
    assert_eq!((shop.workers.stats().limit, shop.queue.rate()), (Some(8), (75, 60 * SECOND)));
}

async fn nothing_overflows_a_phone(page: &mut Chromium) {
    page.resize(360).await;
    page.until("innerWidth === 360 && document.documentElement.scrollWidth <= 360").await;
}
