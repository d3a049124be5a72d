//! The real binary, as a customer sees it.

#[path = "../../console_harness.rs"]
mod console_harness;
#[path = "../../harness.rs"]
mod harness;

use console_harness::Watched;
use harness::{Reply, Server, assert_fails_naming, assert_succeeds_printing, eventually};
use serde_json::{Value, json};

fn read(server: &Server, product: u64) -> Reply {
    let reply = server.send(&format!("GET /products/{product}/reviews"), &[], "");
    assert_eq!((reply.status, reply.header("content-type")), (200, Some("application/json")));
    reply
}

fn fresh(server: &Server, product: u64) -> Reply {
    eventually("a fresh list", || Some(read(server, product)).filter(|reply| reply.header("x-degraded").is_none()))
}

fn steer(server: &Server, health: &str) -> Reply {
    server.send("PUT /backend", &[], health)
}

fn post(server: &Server, body: &str) -> Reply {
    server.send("POST /products/99/reviews", &[b"content-type: application/json"], body)
}

fn post_text(server: &Server, text: &str) -> u16 {
    post(server, &json!({ "text": text }).to_string()).status
}

fn await_texts(server: &Server, texts: &[&str]) {
    let expected = Value::from_iter(texts.iter().map(|text| json!({ "text": text }))).to_string();
    eventually("the catch-up", || (fresh(server, 99).body == expected).then_some(()));
}

#[test]
fn reviews_posted_in_an_outage_arrive_once_and_in_order() {
    for trouble in ["down", "slow"] {
        let server = Server::start(&[]);
        assert_eq!(post_text(&server, "<b>\"first\"</b>"), 201);
        steer(&server, trouble);
        assert_eq!([post_text(&server, "second"), post_text(&server, "second")], [202, 202]);
        steer(&server, "healthy");
        await_texts(&server, &["<b>\"first\"</b>", "second", "second"]);
    }
}

#[test]
fn stored_reviews_outlive_a_kill_and_a_clean_stop() {
    let data = tempfile::tempdir().unwrap();
    let flags = ["--data", data.path().to_str().unwrap()];
    for stop in [drop, Server::assert_stops_on_ctrl_c] {
        std::fs::remove_dir_all(data.path()).unwrap();
        let server = Server::start(&flags);
        steer(&server, "down");
        assert_eq!([post_text(&server, "one"), post_text(&server, "two")], [202, 202]);
        stop(server);
        await_texts(&Server::start(&flags), &["one", "two"]);
    }
}

#[test]
fn data_directory_in_use_is_named() {
    let data = tempfile::tempdir().unwrap();
    let data = data.path().to_str().unwrap();
    let _first = Server::start(&["--data", data]);
    assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--data", data], "reviews.backlog\" is already open");
}

#[test]
fn bad_review_is_refused_even_in_an_outage() {
    let server = Server::start(&[]);
    steer(&server, "down");
    assert_eq!([post_text(&server, " "), post_text(&server, &"x".repeat(10_001))], [400, 400]);
    assert_eq!(["{", "{}", r#"{"text":5}"#].map(|body| post(&server, body).status), [400, 422, 422]);
    assert_eq!(post_text(&server, "good"), 202);
    steer(&server, "healthy");
    await_texts(&server, &["good"]);
}

#[test]
fn healthy_database_gives_a_list_of_texts() {
    let server = Server::start(&[]);
    let reviews: Vec<Value> = serde_json::from_str(&fresh(&server, 1).body).unwrap();
    assert_eq!(reviews.iter().filter(|review| review["text"].is_string()).count(), 2);
    assert_eq!(fresh(&server, 999).body, "[]");
}

#[test]
fn readers_ride_out_a_database_that_is_down_or_slow() {
    for trouble in ["down", "slow\n"] {
        let server = Server::start(&[]);
        let good = fresh(&server, 1);
        assert_eq!(steer(&server, trouble).status, 204);

        let (stale, unseen) = (read(&server, 1), read(&server, 2));
        assert_eq!((stale.header("x-degraded"), &stale.body), (Some("stale"), &good.body));
        assert!(stale.header("age").unwrap().parse::<u32>().is_ok());
        assert_eq!((unseen.header("x-degraded"), unseen.body.as_str()), (Some("fallback"), "[]"));
        assert_eq!(server.send("POST /checkout", &[], "").status, 200);

        steer(&server, "healthy");
        assert!(fresh(&server, 2).body.contains("Product 2"));
    }
}

#[test]
fn unknown_health_is_a_400_and_changes_nothing() {
    let server = Server::start(&[]);
    steer(&server, "down");
    for body in ["", "fine"] {
        let refusal = steer(&server, body);
        assert!(refusal.status == 400 && refusal.body.contains("healthy, slow or down"), "{refusal:?}");
    }
    assert_eq!(read(&server, 1).header("x-degraded"), Some("fallback"));
}

#[test]
fn unserved_method_is_a_405_even_while_the_circuit_is_open() {
    let server = Server::start(&[]);
    steer(&server, "down");
    (0..10).for_each(|product| _ = read(&server, product));
    assert_eq!(server.send("DELETE /products/1/reviews", &[], "").status, 405);
}

#[test]
fn demo_keeps_its_promises() {
    assert_succeeds_printing(
        &["demo"],
        &["database down: reviews stepped aside", "checkout surge: reviews stepped aside", "the database caught up"],
    );
}

#[test]
fn console_switches_reviews_off_and_on() {
    let watched = Watched::start(&[]);
    fresh(&watched.shop, 1);
    watched.change("reviews.degrade.reviews", "switch", r#"{"switch": "off"}"#);
    assert_eq!(read(&watched.shop, 1).header("x-degraded"), Some("stale"));
    watched.change("reviews.degrade.reviews", "switch", r#"{"switch": "auto"}"#);
    fresh(&watched.shop, 1);
}
