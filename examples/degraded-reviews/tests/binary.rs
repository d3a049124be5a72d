//! The real binary, as a customer sees it.

#[path = "../../harness.rs"]
mod harness;

use harness::{Reply, Server, assert_succeeds_printing, eventually};
use serde_json::Value;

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
        &["database down: reviews stepped aside", "checkout surge: reviews stepped aside"],
    );
}
