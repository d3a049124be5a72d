//! The real binary, as a buyer sees it.

#[path = "../../console_harness.rs"]
mod console_harness;
#[path = "../../harness.rs"]
mod harness;

use std::collections::BTreeSet;
use std::{fs, thread};

use console_harness::Watched;
use harness::{Reply, Server, assert_fails_naming, eventually, run};
use serde_json::{Value, json};

fn json(reply: &Reply) -> Value {
    serde_json::from_str(&reply.body).unwrap()
}

fn stock(server: &Server) -> Value {
    json(&server.send("GET /stock", &[], ""))
}

#[test]
fn buyer_gets_the_same_ticket_again_even_once_sold_out() {
    let server = Server::start(&["--stock", "1", "--sale", "boots"]);
    let first = server.send_as("zoë", "POST /buy");
    assert_eq!((first.status, json(&first)), (200, json!({ "ticket": 1 })));

    let late = server.send_as("vip-bo", "POST /buy");
    assert_eq!((late.status, json(&late)), (410, json!({ "reason": "sold_out" })));
    assert_eq!(server.send_as("zoë", "POST /buy").body, first.body);
    assert_eq!(stock(&server), json!({ "total": 1, "left": 0 }));
}

#[test]
fn third_try_is_told_when_to_come_back() {
    let server = Server::start(&[]);
    let mut replies: Vec<_> = (0..3).map(|_| server.send_as("ada", "POST /buy")).collect();
    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [200, 200, 429]);

    let refusal = replies.remove(2);
    assert_eq!(json(&refusal)["reason"], "rate_exceeded");
    assert!((1..=5).contains(&refusal.header("retry-after").unwrap().parse::<u8>().unwrap()));
    assert_eq!(server.send_as("bo", "POST /buy").status, 200);
}

#[test]
fn parallel_buyers_get_exactly_the_stock() {
    let server = &Server::start(&["--stock", "10"]);
    let replies: Vec<_> = thread::scope(|scope| {
        let buyers: Vec<_> =
            (0..40).map(|id| scope.spawn(move || server.send_as(&id.to_string(), "POST /buy"))).collect();
        buyers.into_iter().map(|buyer| buyer.join().unwrap()).collect()
    });
    let tickets: BTreeSet<_> = replies.iter().filter_map(|reply| json(reply)["ticket"].as_u64()).collect();
    assert_eq!(tickets, (1..=10).collect());
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 10);
}

#[test]
fn stock_is_never_limited() {
    let server = Server::start(&[]);
    assert!((0..50).all(|_| server.send_as("ada", "GET /stock").status == 200));
}

#[test]
fn bad_user_id_is_a_400_and_buys_nothing() {
    let server = Server::start(&[]);
    server.assert_refuses_bad_user_ids("POST /buy");
    assert_eq!(stock(&server), json!({ "total": 1000, "left": 1000 }));
}

#[test]
fn empty_sale_is_sold_out() {
    assert_eq!(Server::start(&["--stock", "0"]).send_as("ada", "POST /buy").status, 410);
}

#[test]
fn bad_sale_settings_are_named() {
    assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--stock", "-1"], "--stock");
    assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--sale", ""], "--sale");
    assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--redis", "not a url"], "--redis");
}

fn policy_file(text: &str) -> (tempfile::TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.toml").display().to_string();
    fs::write(&path, text).unwrap();
    (folder, path)
}

#[test]
fn saving_the_shipped_policy_changes_the_limit_and_keeps_what_was_spent() {
    let shipped = include_str!("../policy.toml").replace(r#"per = "5s""#, r#"per = "1h""#);
    let (_folder, path) = policy_file(&shipped);
    let server = Server::start(&["--policy", &path]);
    let buy = || server.send_as("ada", "POST /buy").status;
    assert_eq!([buy(), buy(), buy()], [200, 200, 429]);

    fs::write(&path, shipped.replace("count = 2,", "count = 3,")).unwrap();
    eventually("a third try", || (buy() == 200).then_some(()));
    assert_eq!(buy(), 429);
}

#[test]
fn vip_takes_an_ordinary_buyers_place_in_a_policys_queue() {
    let queue = r#"leaky_queue = { key = "ip", rate = { count = 1, per = "2s" }, capacity = 1 }"#;
    let (_folder, path) = policy_file(&format!("version = 1\n[stacks.buy]\n{queue}"));
    let server = &Server::start(&["--policy", &path]);
    thread::scope(|scope| {
        let buyers = ["ada", "bo", "cy"].map(|id| scope.spawn(move || server.send_as(id, "POST /buy").status));
        // One has bought, one was refused, and the third fills the queue.
        eventually("a full queue", || (buyers.iter().filter(|buyer| buyer.is_finished()).count() >= 2).then_some(()));
        assert_eq!(server.send_as("vip-di", "POST /buy").status, 200);
    });
}

#[test]
fn bad_policy_is_named() {
    let serve =
        |path: &str, culprit| assert_fails_naming(&["serve", "--listen", "127.0.0.1:0", "--policy", path], culprit);
    serve("no-such-policy.toml", "no-such-policy.toml");
    serve(&policy_file("version = 1\n[stacks.buy.concurrency_limit]\nlimt = 8").1, "line 3");
    serve(&policy_file("version = 1\n[stacks.bye]").1, r#"no stack "buy""#);
}

#[test]
fn demo_keeps_its_promises() {
    let output = run(&["demo"]);
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}\n{}", String::from_utf8_lossy(&output.stderr));
    for once in ["429 rate_exceeded", "VIPs came first", "503 waiting_room", "no VIP waited"] {
        assert!(printed.contains(once), "{printed}");
    }
    for twice in ["sold: 1000 of 1000", "410 sold_out", "winners were among the first 1100 to come"] {
        assert_eq!(printed.matches(twice).count(), 2, "{printed}");
    }
}

#[test]
fn console_follows_a_policy_whose_reload_restores_limits_and_keeps_a_forced_breaker() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("policy.toml");
    let first = r#"
        version = 1
        stacks.buy.circuit_breaker = { name = "shop" }
        stacks.buy.concurrency_limit = { name = "tills", limit = 8 }
    "#;
    fs::write(&file, first).unwrap();
    let watched = Watched::start(&["--policy", file.to_str().unwrap()]);
    let refusal = || json(&watched.shop.send_as("ada", "POST /buy"))["reason"].take();

    watched.change("buy.concurrency_limit.tills", "limit", r#"{"limit": 0}"#);
    assert_eq!(refusal(), "over_concurrency");
    watched.change("buy.concurrency_limit.tills", "enforcement", r#"{"enforcement": "shadow"}"#);
    watched.change("buy.circuit_breaker.shop", "circuit", r#"{"circuit": "forced_open"}"#);

    fs::write(&file, format!("{first}stacks.buy.leaky_queue.rate = {{ count = 9, per = '1s' }}")).unwrap();
    let layers = eventually("the reload", || Some(watched.layers()).filter(|layers| layers.len() == 3));
    assert_eq!((&layers[2]["limit"], &layers[2]["enforcement"]), (&json!(8), &json!("enforce")));
    assert_eq!(refusal(), "circuit_open");
}
