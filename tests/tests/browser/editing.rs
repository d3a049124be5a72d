//! Typing limits, plans and queue bounds.

use tower_weir::{ConcurrencyLimitLayer, LeakyQueueLayer, Quota, RateLimiter};
use weir_tests::SECOND;
use weir_tests::servers::Port;

use crate::rig::{Operator, Server, console, part};

const QUEUE: &str = "buy.leaky_queue.pace";
const WORKERS: &str = "buy.concurrency_limit.workers";
const MAIL: &str = "jobs.rate_limiter.mail";

#[tokio::test]
async fn operator_edits_limits_and_is_stopped_before_a_slip() {
    let queue = LeakyQueueLayer::builder().name("pace").rate(500, SECOND).build().unwrap();
    let workers = ConcurrencyLimitLayer::builder().name("workers").limit(64).queue(256, SECOND).build().unwrap();
    let hourly = |count| Quota::exact(count, 3600 * SECOND);
    let mail = RateLimiter::builder().name("mail").quota(hourly(5)).plan("pro", [hourly(50)]).build().unwrap();
    let port = Port::reserve();
    let _server = Server::start(&port, console().layer("buy", &queue).layer("buy", &workers).limiter("jobs", &mail));
    let page = &mut Operator::at(&port).await;

    wild_numbers_are_asked_about(page, &queue).await;
    mistakes_are_named_until_they_are_gone(page, &queue).await;

    page.click_times(&part(WORKERS, ".toggle"), 2).await;
    page.sees("#changes > :first-child", &["64 → adaptive"]).await;
    page.click(&part(WORKERS, ".toggle")).await;
    page.click(&part(WORKERS, "[value=enforce]")).await;
    page.type_into(&part(WORKERS, "[aria-label=Capacity]"), "300").await;
    page.enter(&part(WORKERS, "[aria-label='Longest wait']"), "250 ms").await;
    page.sees("#changes > :first-child", &["300 for up to 250ms"]).await;
    page.sees("#changes > :nth-child(2)", &["64 → adaptive"]).await;
    assert_eq!((workers.is_adaptive(), workers.queue()), (true, (300, SECOND / 4)));

    page.enter(&part(MAIL, "[data-plan=pro] [aria-label=Count]"), "80").await;
    page.sees("#changes > :first-child", &["quotas of plan pro"]).await;
    let pro = mail.plan("pro").unwrap();
    assert_eq!([mail.quotas(), pro.quotas()], [[hourly(5)], [hourly(80)]]);
    pro.try_acquire("ada", 30).unwrap();
    page.enter(&part(MAIL, "[data-control=reset_key] input"), "ada").await;
    page.sees(&part(MAIL, ".found"), &["Plan pro: 50 left of 80 in 1 h"]).await;
}

async fn wild_numbers_are_asked_about(page: &mut Operator, queue: &LeakyQueueLayer) {
    let (count, form) = (part(QUEUE, "[aria-label=Count]"), part(QUEUE, "[data-control=rate]"));
    for (field, typed, doubt) in [
        (&count, "0", "lets no request through"),
        (&part(WORKERS, "[aria-label=Limit]"), "0", "A limit of 0"),
        (&part(MAIL, "[aria-label=Count]"), "999999999999999", "far more"),
    ] {
        page.enter(field, typed).await;
        page.sees("#stacks", &[doubt, "Apply it?"]).await;
        page.press_enter().await;
        page.press_escape().await;
        page.no_longer_sees("#stacks", "Apply it?").await;
    }
    assert_eq!((queue.rate().0, page.read("$('#changes').children.length").await), (500, 0.into()));

    page.enter(&count, "999999999999999").await;
    page.click(&format!("{form} .danger")).await;
    page.sees(&part(QUEUE, ".entry.bound"), &["T"]).await;
    page.enter(&count, "500").await;
    page.click(&format!("{form} .danger")).await;
    page.sees(&part(QUEUE, ".entry.bound"), &["500"]).await;
    let top = page.read(&format!("$({:?}).innerText", part(QUEUE, ".axis.top"))).await;
    assert!(top.as_str().unwrap().trim_end_matches("/s").parse::<u32>().is_ok(), "the axis ends at {top}");
}

async fn mistakes_are_named_until_they_are_gone(page: &mut Operator, queue: &LeakyQueueLayer) {
    let field = |label| part(QUEUE, &format!("[aria-label={label}]"));
    let message = part(QUEUE, "[data-control=rate] .message");
    for (label, typed, cause) in [
        ("Count", "1.5", "not a whole number"),
        ("Count", "-3", "below zero"),
        ("Period", "0 s", "is zero"),
        ("Period", "5", "no unit"),
    ] {
        page.enter(&field(label), typed).await;
        page.sees(&message, &[cause]).await;
        page.press_escape().await;
        page.until(&format!("$({message:?}).innerText === '' && !$('.edited')")).await;
    }
    page.enter(&field("Count"), "1,000").await;
    page.sees("#changes > :first-child", &["→ 1000 in 1s"]).await;
    assert_eq!(queue.rate(), (1000, SECOND));
}
