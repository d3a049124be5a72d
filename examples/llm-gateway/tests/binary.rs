//! The real binary, as a caller sees it.

mod caller;
#[path = "../../harness.rs"]
mod harness;

use caller::{complete, open, post, tokens_left};
use harness::{Server, assert_fails_naming, assert_succeeds_printing, eventually};

#[test]
fn stream_echoes_the_prompt_and_only_its_tokens_are_charged() {
    let server = Server::start(&[]);
    let reply = post(&server, "ada", r#"{"prompt": " one\ntwo  three ", "max_tokens": 500}"#);
    assert_eq!((reply.status, reply.header("content-type")), (200, Some("text/event-stream")));
    assert_eq!(reply.body, "data: one\n\ndata: two\n\ndata: three\n\n");
    assert_eq!(tokens_left(&server, "ada"), 997);

    assert_eq!(complete(&server, "ada", 20, 7).body.matches("data:").count(), 7);
    assert_eq!(complete(&server, "ada", 0, 990).status, 200);
    assert_eq!([tokens_left(&server, "ada"), tokens_left(&server, "bo")], [990, 1000]);
    assert_eq!(tokens_left(&server, "pro-cy"), 100_000);
}

#[test]
fn running_stream_holds_its_reservation_and_a_hang_up_returns_the_rest() {
    let server = Server::start(&[]);
    let stream = open(&server, "ada", 1000).unwrap();
    assert_eq!(tokens_left(&server, "ada"), 0);
    let refusal = complete(&server, "ada", 1, 1);
    assert!(refusal.status == 429 && refusal.header("retry-after").is_some(), "{refusal:?}");
    drop(stream);
    let left = eventually("the refund", || Some(tokens_left(&server, "ada")).filter(|&left| left > 0));
    assert!(left < 1000, "{left}");
}

#[test]
fn each_plan_has_its_cap_on_streams_and_a_refusal_costs_nothing() {
    let server = Server::start(&[]);
    for (name, cap, tokens, left) in [("ada", 2, 499, 2), ("pro-bo", 8, 10_000, 20_000)] {
        let mut streams: Vec<_> = (0..cap).map(|_| open(&server, name, tokens).unwrap()).collect();
        assert_eq!(open(&server, name, 1).unwrap_err(), 429);
        assert_eq!(tokens_left(&server, name), left);
        streams.pop();
        eventually("a free slot", || open(&server, name, 1).ok());
    }
}

#[test]
fn bad_request_is_a_400_and_costs_nothing() {
    let server = Server::start(&[]);
    let counts = ["1001", "0", "-1", "1.5", "\"5\"", "18446744073709551615", "18446744073709551616"];
    let counted = counts.map(|count| format!(r#"{{"prompt": "a", "max_tokens": {count}}}"#));
    for body in counted.iter().map(String::as_str).chain(["", "[]", "{", r#"{"prompt": "a"}"#, r#"{"max_tokens": 1}"#])
    {
        assert_eq!(post(&server, "ada", body).status, 400, "{body}");
    }
    assert_eq!(tokens_left(&server, "ada"), 1000);
}

#[test]
fn request_without_a_name_is_a_401() {
    let server = Server::start(&[]);
    let cases: [&[&[u8]]; 5] = [
        &[],
        &[b"authorization: Bearer"],
        &[b"authorization: Basic YWRh"],
        &[b"authorization: Bearer \xff"],
        &[b"authorization: Bearer ada", b"authorization: Bearer bo"],
    ];
    for (headers, target) in cases.iter().flat_map(|it| [(it, "GET /v1/usage"), (it, "POST /v1/completions")]) {
        let reply = server.send(target, headers, "");
        assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some("Bearer")), "{headers:?}");
    }
}

#[test]
fn demo_passes_its_checks() {
    assert_succeeds_printing(&["demo"], &["970 are left", "8 let in"]);
}

#[test]
fn bad_redis_url_is_named() {
    assert_fails_naming(&["serve", "--redis", "nowhere"], "--redis");
}
