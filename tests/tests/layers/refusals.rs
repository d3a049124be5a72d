//! What a refusal looks like in HTTP, gRPC and gRPC-Web.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;
use tower::{Layer, Service};
use tower_weir::degrade::Switch;
use tower_weir::{
    CircuitBreakerLayer, ConcurrencyLimitLayer, Deadline, DegradeLayer, LeakyQueueLayer, Pressure, PriorityShedLayer,
    Quota, RateLimitLayer, Reason, key,
};
use weir_tests::{Backend, MILLISECOND, SECOND, get, reason, send, text};

/// A reason, with its HTTP status and its gRPC code.
const TABLE: &[(Reason, u16, &str)] = &[
    (Reason::RateExceeded, 429, "8"),
    (Reason::KeyConcurrencyExceeded, 429, "8"),
    (Reason::QueueFull, 503, "14"),
    (Reason::WaitTooLong, 503, "14"),
    (Reason::OverConcurrency, 503, "14"),
    (Reason::Shed, 503, "14"),
    (Reason::CircuitOpen, 503, "14"),
    (Reason::SwitchedOff, 503, "14"),
    (Reason::DeadlinePassed, 504, "4"),
    (Reason::TimedOut, 504, "4"),
    (Reason::MissingKey, 400, "3"),
    (Reason::MalformedKey, 400, "3"),
    (Reason::CostTooHigh, 400, "3"),
    (Reason::Denied, 403, "7"),
];

/// The answer to the second of two slow requests, from a layer that refuses it for `reason`.
async fn refusal(reason: Reason, content_type: &str) -> Response<Bytes> {
    let request = || get(&[("content-type", content_type), ("x-takes-ms", "5000"), ("x-twice", "a"), ("x-twice", "b")]);
    macro_rules! second_answer {
        ($layer:expr) => {{
            let mut service = $layer.layer(Backend::default());
            let _first = service.call(request());
            let (head, body) = service.call(request()).await.unwrap().into_parts();
            assert_eq!(body.is_end_stream(), head.headers.contains_key("grpc-status"));
            Response::from_parts(head, body.collect().await.unwrap().to_bytes())
        }};
    }
    let rate = RateLimitLayer::builder().quota(Quota::exact(1, SECOND));
    let workers = ConcurrencyLimitLayer::builder().limit(1);
    let queue = LeakyQueueLayer::builder().rate(1, SECOND);
    match reason {
        Reason::KeyConcurrencyExceeded => second_answer!(workers.key_fn(|_| Some(1)).limit_per_key(1).build().unwrap()),
        Reason::QueueFull => second_answer!(queue.capacity(0).build().unwrap()),
        Reason::WaitTooLong => second_answer!(workers.queue(1, SECOND).build().unwrap()),
        Reason::OverConcurrency => second_answer!(workers.build().unwrap()),
        Reason::Shed => {
            second_answer!(PriorityShedLayer::builder().pressure(Pressure::from_fn(|| 2.0)).build().unwrap())
        }
        Reason::CircuitOpen => {
            second_answer!(CircuitBreakerLayer::builder().build().inspect(|layer| layer.force_open()).unwrap())
        }
        Reason::SwitchedOff => {
            second_answer!(DegradeLayer::builder().build().inspect(|layer| layer.set_switch(Switch::Off)).unwrap())
        }
        Reason::DeadlinePassed => {
            second_answer!(workers.deadline(|_| Some(Deadline::after(Duration::ZERO))).build().unwrap())
        }
        Reason::TimedOut => second_answer!(CircuitBreakerLayer::builder().timeout(SECOND).build().unwrap()),
        Reason::MissingKey => second_answer!(rate.key(key::header("x-absent")).build().unwrap()),
        Reason::MalformedKey => second_answer!(rate.key(key::header("x-twice")).build().unwrap()),
        Reason::CostTooHigh => second_answer!(rate.cost(|_| 2).build().unwrap()),
        Reason::Denied => second_answer!(rate.deny_if(|_| true).build().unwrap()),
        _ => second_answer!(rate.build().unwrap()),
    }
}

#[tokio::test(start_paused = true)]
async fn http_refusal_is_a_problem_document() {
    for &(expected, status, _) in TABLE {
        let response = refusal(expected, "application/json").await;
        assert_eq!((reason(&response), response.status().as_u16()), (Some(expected), status));
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        assert_eq!(response.headers().contains_key("retry-after"), matches!(status, 429 | 503), "{expected}");
        let problem: serde_json::Value = serde_json::from_slice(response.body()).unwrap();
        assert_eq!((&problem["reason"], &problem["status"]), (&expected.as_str().into(), &status.into()));
        assert_eq!(problem["title"], response.status().canonical_reason().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_refusal_is_trailers_only_in_the_flavour_of_the_request() {
    for (asked, answered) in [
        ("application/grpc", "application/grpc"),
        ("Application/GRPC+proto; charset=utf-8", "application/grpc"),
        ("application/grpc-web+proto", "application/grpc-web"),
        ("application/grpc-web-text", "application/grpc-web-text"),
    ] {
        for &(expected, status, code) in TABLE {
            let response = refusal(expected, asked).await;
            let header = |name| response.headers()[name].to_str().unwrap();
            assert_eq!(
                (reason(&response), response.status(), response.body().len()),
                (Some(expected), StatusCode::OK, 0)
            );
            assert_eq!((header("content-type"), header("grpc-status")), (answered, code));
            assert!(!header("grpc-message").is_empty() && !header("grpc-message").contains('%'));
            let pushback: i32 = header("grpc-retry-pushback-ms").parse().unwrap();
            assert_eq!(pushback.signum(), if matches!(status, 429 | 503) { 1 } else { -1 }, "{expected}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn content_type_that_only_resembles_grpc_is_http() {
    for content_type in ["application/grpcx", "application/grpc-webby", "application/grp", ""] {
        assert_eq!(refusal(Reason::RateExceeded, content_type).await.status(), 429);
    }
}

#[tokio::test(start_paused = true)]
async fn waits_are_rounded_up_and_clamped() {
    let year = 365 * 86_400 * SECOND;
    for (wait, seconds, millis) in [
        (Duration::from_nanos(1), "1", "1"),
        (200 * MILLISECOND, "1", "200"),
        (2001 * MILLISECOND, "3", "2001"),
        (year, "31536000", "2147483647"),
    ] {
        let service =
            RateLimitLayer::builder().quota(Quota::token_bucket(1, wait)).build().unwrap().layer(Backend::default());
        let [_, http, grpc] = ["", "", "application/grpc"].map(|kind| send(&service, get(&[("content-type", kind)])));
        assert_eq!(http.await.unwrap().headers()["retry-after"], seconds);
        assert_eq!(grpc.await.unwrap().headers()["grpc-retry-pushback-ms"], millis);
    }
}

#[tokio::test(start_paused = true)]
async fn customised_refusal_is_still_a_rejection() {
    let layer = ConcurrencyLimitLayer::builder()
        .name("shop")
        .limit(0)
        .http_refusal(|rejection, response| *response = Response::new(format!("{} is busy", rejection.layer()).into()))
        .grpc_refusal(|_, headers| _ = headers.insert("grpc-status", HeaderValue::from(8)));
    let service = layer.build().unwrap().layer(Backend::default());

    let http = send(&service, get(&[])).await.unwrap();
    assert_eq!((http.status(), reason(&http)), (StatusCode::OK, Some(Reason::OverConcurrency)));
    assert_eq!(text(http).await, "shop is busy");
    let grpc = send(&service, get(&[("content-type", "application/grpc")])).await.unwrap();
    assert_eq!(reason(&grpc), Some(Reason::OverConcurrency));
    assert_eq!(grpc.headers()["grpc-status"], "8");
}

#[tokio::test(start_paused = true)]
async fn grpc_timeout_is_a_deadline_only_when_well_formed() {
    let service = ConcurrencyLimitLayer::builder().limit(1).build().unwrap().layer(Backend::default());
    for (timeout, status) in [
        ("0n", 504),
        ("1m", 200),
        ("99999999H", 200),
        ("000000000n", 200),
        ("0x", 200),
        ("-0S", 200),
        ("S", 200),
        ("", 200),
    ] {
        assert_eq!(send(&service, get(&[("grpc-timeout", timeout)])).await.unwrap().status(), status, "{timeout}");
    }
}
