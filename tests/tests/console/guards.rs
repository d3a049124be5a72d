//! Who gets in, and what a browser is told.

use http::Request;
use serde_json::json;
use tower_weir::Enforcement;
use tower_weir_console::Console;

use crate::rig::{Operator, TOKEN, console, json_post, per_user, signed};

const ENFORCEMENT: &str = "/api/v1/layers/shop.rate_limit.buyer/enforcement";
const OFF: &str = r#"{"enforcement": "off"}"#;

#[test]
fn console_needs_a_token_or_the_choice_to_go_without() {
    let error = Console::builder().build().unwrap_err().to_string();
    assert!(error.contains("token is missing") && error.contains("read_only_without_token"), "{error}");
    assert_eq!(Console::builder().build().unwrap_err().setting(), "token");
    assert!(Console::builder().read_only_without_token().build().is_ok());
}

#[test]
fn weak_or_unsendable_token_is_an_error_that_does_not_repeat_it() {
    for token in [
        "",
        "fifteen-letters",
        "read-from-a-file\n",
        "with a space in the middle",
        "pässwort-pässwort",
        &"q".repeat(513),
    ] {
        let error = Console::builder().token(token).build().unwrap_err().to_string();
        assert!(error.contains("give 16 to 512") && (token.is_empty() || !error.contains(token)), "{error}");
    }
    assert!([16, 512].iter().all(|&length| Console::builder().token("q".repeat(length)).build().is_ok()));
}

#[tokio::test]
async fn token_is_in_neither_debug_nor_the_page() {
    let page = Operator::of(console()).send(Request::get("/"), ()).await.text;
    assert!(!format!("{:?} {:?} {page}", console(), console().build()).contains(TOKEN));
}

#[tokio::test]
async fn reading_and_changing_need_the_whole_token_in_its_header() {
    let layer = per_user("buyer");
    let (operator, _) = Operator::of_layer(&layer).await;
    let wrong = [
        ("authorization", "Bearer ".to_owned()),
        ("authorization", format!("Bearer {}", &TOKEN[..TOKEN.len() - 1])),
        ("authorization", format!("Bearer {TOKEN}x")),
        ("authorization", format!("Bearer {}", TOKEN.to_uppercase())),
        ("authorization", format!("Basic {TOKEN}")),
        ("authorization", TOKEN.to_owned()),
        ("cookie", format!("token={TOKEN}")),
    ];
    for (name, value) in wrong {
        for request in [Request::get(format!("/api/v1/status?token={TOKEN}")), json_post(ENFORCEMENT)] {
            let reply = operator.send(request.header(name, &value), OFF).await;
            reply.assert_problem(401, "unauthorized", "Bearer");
            assert_eq!(reply.headers["www-authenticate"], "Bearer");
        }
    }
    assert_eq!(layer.enforcement(), Enforcement::Enforce);
    let lower_case = Request::get("/api/v1/status").header("authorization", format!("bearer {TOKEN}"));
    assert_eq!(operator.send(lower_case, ()).await.status, 200);
}

#[tokio::test]
async fn stranger_learns_nothing_of_the_layers() {
    let (operator, _) = Operator::of_layer(per_user("zebra")).await;
    assert!(!operator.send(Request::get("/"), ()).await.text.contains("zebra"));
    assert_eq!(operator.send(json_post("/api/v1/layers/no.such.layer/enforcement"), OFF).await.status, 401);
}

#[tokio::test]
async fn console_without_a_token_shows_all_and_changes_nothing() {
    let layer = per_user("buyer");
    let operator = Operator::of(Console::builder().read_only_without_token().layer("shop", &layer));
    let status = operator.send(Request::get("/api/v1/status"), ()).await.json();
    assert_eq!((&status["read_only"], &status["layers"][0]["controls"]), (&json!(true), &json!([])));
    for request in [json_post(ENFORCEMENT), signed(json_post(ENFORCEMENT))] {
        operator.send(request, OFF).await.assert_problem(403, "read_only", "without a token");
    }
    assert_eq!(layer.enforcement(), Enforcement::Enforce);
}

#[tokio::test]
async fn another_sites_page_changes_nothing_even_if_a_proxy_adds_the_token() {
    let layer = per_user("buyer");
    let (operator, _) = Operator::of_layer(&layer).await;
    let from = |name, value| signed(json_post(ENFORCEMENT)).header("host", "ops.example:81").header(name, value);
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.example"),
        ("origin", "http://ops.example:82"),
        ("origin", "null"),
    ] {
        operator.send(from(name, value), OFF).await.assert_problem(403, "cross_origin", "another site");
    }
    for form in ["text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"] {
        let request = signed(Request::post(ENFORCEMENT)).header("content-type", form);
        operator.send(request, OFF).await.assert_problem(415, "not_json", "application/json");
    }
    for method in ["GET", "OPTIONS"] {
        let reply = operator.send(from("origin", "http://other.example").method(method), OFF).await;
        reply.assert_problem(405, "wrong_method", "POST");
        assert!(!reply.headers.contains_key("access-control-allow-origin"));
    }
    assert_eq!(layer.enforcement(), Enforcement::Enforce);

    assert_eq!(operator.send(from("origin", "http://ops.example:81"), OFF).await.status, 200);
    let behind_a_proxy = from("origin", "https://public.example").header("sec-fetch-site", "same-origin");
    assert_eq!(operator.send(behind_a_proxy, OFF).await.status, 200);
}

#[tokio::test]
async fn body_is_bounded() {
    let (operator, id) = Operator::of_layer(per_user("buyer")).await;
    let padded = |bytes: usize| format!("{OFF}{}", " ".repeat(bytes - OFF.len()));
    operator.try_change(&id, "enforcement", padded(16 * 1024 + 1)).await.assert_problem(413, "too_large", "16384");
    assert_eq!(operator.first_layer().await["enforcement"], "enforce");
    assert_eq!(operator.try_change(&id, "enforcement", padded(16 * 1024)).await.status, 200);
}

#[tokio::test]
async fn no_reply_may_be_stored_framed_or_sniffed() {
    let (operator, _) = Operator::of_layer(per_user("buyer")).await;
    for (request, status) in [
        (Request::get("/"), 200),
        (Request::get("/api/v1/status"), 401),
        (signed(Request::get("/api/v1/status")), 200),
        (signed(json_post(ENFORCEMENT)), 200),
        (signed(json_post("/api/v1/layers/nobody/limit")), 404),
        (Request::delete("/api/v1/status"), 405),
    ] {
        let reply = operator.send(request, OFF).await;
        let header = |name| reply.headers[name].to_str().unwrap();
        assert_eq!(reply.status, status);
        assert_eq!(
            ["cache-control", "x-content-type-options", "x-frame-options"].map(header),
            ["no-store", "nosniff", "DENY"]
        );
        let policy = header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{policy}");
        assert!(!policy.contains("unsafe") && !reply.headers.contains_key("set-cookie"));
    }
}
