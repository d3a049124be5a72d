//! The real binary, as a customer sees it.

#[path = "../../harness.rs"]
mod harness;

use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use harness::{Server, assert_fails_naming};
use serde_json::Value;

const DAY_SECONDS: u64 = 86_400;

fn start() -> Server {
    start_with(&[])
}

/// Quotas start over at midnight UTC, so a test must not straddle it.
fn start_with(flags: &[&str]) -> Server {
    let to_midnight = DAY_SECONDS - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % DAY_SECONDS;
    if to_midnight < 30 {
        std::thread::sleep(Duration::from_secs(to_midnight + 1));
    }
    Server::start(flags)
}

fn quota(server: &Server, user: &str) -> Value {
    serde_json::from_str(&server.send_as(user, "GET /quota").body).unwrap()
}

#[test]
fn each_plan_gets_its_articles_and_no_more() {
    let server = start();
    for (user, plan, limit) in [("ada", "free", 5), ("bo", "free", 5), ("paid-cy", "paid", 100)] {
        for left in (1..=limit).rev() {
            assert_eq!(quota(&server, user)["left"], left);
            assert_eq!(server.send_as(user, &format!("GET /articles/{left}")).status, 200);
        }
        let refusal = server.send_as(user, "GET /articles/1");
        assert_eq!(refusal.status, 429);
        assert!((1..=DAY_SECONDS).contains(&refusal.header("retry-after").unwrap().parse().unwrap()));

        let spent = quota(&server, user);
        assert!(spent["plan"] == plan && spent["limit"] == limit && spent["left"] == 0, "{spent}");
        assert!((1..=DAY_SECONDS).contains(&spent["more_in_seconds"].as_u64().unwrap()));
    }
}

#[test]
fn article_says_what_is_left_in_its_headers() {
    let reply = start().send_as("ada", "GET /articles/1");
    assert!(reply.header("ratelimit").unwrap().starts_with(r#""articles";r=4;"#), "{reply:?}");
}

#[test]
fn article_that_is_not_delivered_costs_nothing() {
    let server = start();
    assert_eq!(server.send_as("ada", "GET /articles/1001").status, 404);
    assert_eq!(server.send_as("ada", "GET /articles/first").status, 400);
    assert_eq!(quota(&server, "ada")["left"], 5);
}

#[test]
fn metrics_count_articles_and_refusals_and_name_no_customer() {
    let server = start();
    (0..7).for_each(|_| drop(server.send_as("lovelace", "GET /articles/1")));
    let page = server.send("GET /metrics", &[], "");
    assert!(page.header("content-type").unwrap().starts_with("text/plain"), "{page:?}");
    for line in [
        r#"weir_admitted_total{kind="rate_limit",layer="articles"} 5"#,
        r#"weir_refused_total{kind="rate_limit",layer="articles",reason="rate_exceeded"} 2"#,
        "# TYPE weir_wait_seconds histogram",
    ] {
        assert!(page.body.lines().any(|found| found == line), "{line} is not in {}", page.body);
    }
    assert!(!page.body.contains("lovelace"));
}

#[test]
fn bad_user_id_is_a_400() {
    let server = start();
    server.assert_refuses_bad_user_ids("GET /articles/1");
    server.assert_refuses_bad_user_ids("GET /quota");
}

#[test]
fn instance_whose_store_never_answers_starts_and_counts_on_its_own() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    for flags in [["--redis", &format!("redis://{address}")], ["--memcached", &address]] {
        let server = start_with(&flags);
        let statuses = [(); 6].map(|()| server.send_as("ada", "GET /articles/1").status);
        assert_eq!(statuses, [200, 200, 200, 200, 200, 429]);
        assert_eq!(server.send_as("ada", "GET /quota").status, 503);
    }
}

#[test]
fn wrong_store_is_named() {
    assert_fails_naming(&["serve", "--memcached", "no-port"], "no-port");
    assert_fails_naming(&["serve", "--redis", "no-scheme"], "redis://");
    assert_fails_naming(&["serve", "--redis", "a", "--memcached", "b"], "cannot be used with");
}
