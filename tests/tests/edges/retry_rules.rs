//! What is retried and when, in paused time.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, Request, Response};
use tokio::time::Instant;
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_weir::retry::{ReplayBody, RetryBuilder, RetryPolicy};
use tower_weir::{Deadline, Quota, RateLimitLayer, Reason, Rejection, key};
use weir_tests::{Backend, MILLISECOND, SECOND, get};

type Headers<'a> = &'a [(&'a str, &'a str)];

const GRPC: (&str, &str) = ("content-type", "application/grpc");

fn request(method: Method, headers: Headers<'_>) -> Request<String> {
    let mut request = get(headers).map(|()| String::new());
    *request.method_mut() = method;
    request
}

fn read() -> Request<String> {
    request(Method::GET, &[])
}

fn policy() -> RetryPolicy {
    RetryPolicy::builder().build().unwrap()
}

/// When each attempt reached a server that always gives one answer, and with which headers.
async fn attempts(
    policy: &RetryPolicy,
    request: Request<String>,
    status: u16,
    headers: Headers<'_>,
) -> Vec<(Duration, HeaderMap)> {
    let mut answer = Response::builder().status(status).body(()).unwrap();
    *answer.headers_mut() = get(headers).headers().clone();
    let (start, seen) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let server = service_fn(move |request: Request<ReplayBody<String>>| {
        log.lock().unwrap().push((start.elapsed(), request.headers().clone()));
        std::future::ready(Ok::<_, BoxError>(answer.clone()))
    });
    assert_eq!(policy.layer(server).oneshot(request).await.unwrap().status(), status);
    seen.lock().unwrap().clone()
}

async fn first_wait(status: u16, headers: Headers<'_>) -> Option<Duration> {
    attempts(&policy(), read(), status, headers).await.get(1).map(|(at, _)| *at)
}

fn assert_within(wait: Option<Duration>, least_millis: u128, most_millis: u128) {
    assert!(wait.is_some_and(|wait| (least_millis..=most_millis).contains(&wait.as_millis())), "{wait:?}");
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_up_to_the_longest_wait_and_stops_at_the_last_attempt() {
    let policy = RetryPolicy::builder().max_attempts(6).max_wait(400 * MILLISECOND).build().unwrap();
    let seen = attempts(&policy, read(), 503, &[]).await;
    assert_eq!(seen.len(), 6);
    for (pair, ceiling) in seen.windows(2).zip([100, 200, 400, 400, 400]) {
        assert_within(Some(pair[1].0 - pair[0].0), ceiling / 2, ceiling + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn clients_refused_together_return_apart_and_never_early() {
    let mut waits = HashSet::new();
    for _ in 0..50 {
        let wait = first_wait(429, &[("retry-after", "2")]).await;
        assert_within(wait, 2000, 2401);
        waits.insert(wait);
    }
    assert!(waits.len() > 20);
}

#[tokio::test(start_paused = true)]
async fn a_date_counts_from_the_servers_clock_or_else_from_ours() {
    let then = ("retry-after", "Sun, 06 Nov 1994 08:49:40 GMT");
    assert_within(first_wait(503, &[then, ("date", "Sun, 06 Nov 1994 08:49:37 GMT")]).await, 3000, 3601);
    assert_within(first_wait(503, &[then]).await, 50, 101);
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + 86_400 * SECOND);
    assert_eq!(first_wait(503, &[("retry-after", &tomorrow)]).await, None);
}

#[tokio::test(start_paused = true)]
async fn too_long_a_retry_after_ends_it_and_an_unreadable_one_is_ignored() {
    for long in ["11", "99999999999999999999999"] {
        assert_eq!(first_wait(503, &[("retry-after", long)]).await, None);
    }
    for useless in ["0", "-1", "soon", ""] {
        assert_within(first_wait(503, &[("retry-after", useless)]).await, 50, 101);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fraction_of_a_second_is_waited_out() {
    for (value, millis) in [("2.0", 2000), ("1.25", 1250), (".5", 500), ("3.", 3000), (" 007 ", 7000)] {
        assert_within(first_wait(429, &[("retry-after", value)]).await, millis, millis * 6 / 5 + 1);
    }
    for long in ["299.997", "10.001", &"9".repeat(400)] {
        assert_eq!(first_wait(429, &[("retry-after", long)]).await, None, "{long}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_longest_of_several_waits_counts() {
    let (after, now) = (|value| ("retry-after", value), ("date", "Sun, 06 Nov 1994 08:49:37 GMT"));
    let unavailable = ("grpc-status", "14");
    let cases: &[Headers<'_>] = &[
        &[after("1"), after("5")],
        &[after("5"), after("1")],
        &[after("1, 5")],
        &[after(""), after("5")],
        &[after("1"), after("Sun, 06 Nov 1994 08:49:42 GMT"), now],
        &[after("Sunday, 06-Nov-94 08:49:42 GMT"), now],
        &[after("Sun Nov  6 08:49:42 1994"), now],
        &[after("5"), unavailable],
        &[after("5"), unavailable, ("grpc-retry-pushback-ms", "10")],
        &[after("1"), ("grpc-retry-pushback-ms", "5000")],
    ];
    for headers in cases {
        assert_within(first_wait(503, headers).await, 5000, 6001);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_that_cannot_be_read_is_not_guessed_at() {
    let dates = ["2400-01-01T00:00:00Z", "Sat, 01 Jan 2400 00:00:00 +0000", "Sat, 1 Jan 2400 00:00:00 GMT"];
    for value in ["5m", "1e3", "+5", "1,000", "1.2.3", "60;reason=load", "5 min"].into_iter().chain(dates) {
        assert_eq!(first_wait(503, &[("retry-after", value)]).await, None, "{value}");
    }
    let pushback = |millis| ("grpc-retry-pushback-ms", millis);
    assert_eq!(first_wait(200, &[("grpc-status", "14"), pushback("1"), pushback("900")]).await, None);
    assert_eq!(first_wait(503, &[pushback("-1")]).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_grpc_call_is_committed_once_its_headers_have_come() {
    let policy = RetryPolicy::builder().repeatable_if(|_| true).trust_refusals().build().unwrap();
    let headers = [GRPC, ("grpc-retry-pushback-ms", "1")];
    assert_eq!(attempts(&policy, request(Method::POST, &[GRPC]), 200, &headers).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn pushback_is_obeyed_exactly_and_a_bad_one_means_stop() {
    let wait = async |status, pushback| {
        first_wait(200, &[("grpc-status", status), ("grpc-retry-pushback-ms", pushback)]).await
    };
    assert_eq!(wait("14", "250").await, Some(250 * MILLISECOND));
    assert_eq!(wait("8", "7").await, Some(7 * MILLISECOND));
    for (status, pushback) in [("14", "-1"), ("14", "x"), ("14", ""), ("14", "4294967296"), ("14", "10001"), ("3", "5")]
    {
        assert_eq!(wait(status, pushback).await, None, "{status} {pushback}");
    }
    assert_within(first_wait(200, &[("grpc-status", "14")]).await, 50, 101);
    assert_eq!(first_wait(200, &[("grpc-status", "8")]).await, None);
}

#[tokio::test(start_paused = true)]
async fn only_passing_failures_are_retried() {
    for status in [200, 302, 400, 404, 408, 429, 500, 501, 502, 503, 504] {
        assert_eq!(first_wait(status, &[]).await.is_some(), [408, 429, 502, 503, 504].contains(&status), "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_post_is_repeated_only_with_a_key_a_rule_or_a_trusted_refusal() {
    let posts = async |builder: RetryBuilder, sent: Headers<'_>, status, answered: Headers<'_>| {
        attempts(&builder.build().unwrap(), request(Method::POST, sent), status, answered).await.len()
    };
    let (default, refusal) = (RetryPolicy::builder, &[("retry-after", "1")]);
    assert_eq!(posts(default(), &[], 503, refusal).await, 1);
    for blank in ["", " ", "\"\""] {
        assert_eq!(posts(default(), &[("idempotency-key", blank)], 503, &[]).await, 1);
    }
    assert_eq!(posts(default(), &[("idempotency-key", "a1")], 503, &[]).await, 3);
    assert_eq!(posts(default().repeatable_if(|head| head.uri() == "/"), &[], 503, &[]).await, 3);
    assert_eq!(posts(default().trust_refusals(), &[], 503, refusal).await, 3);
    assert_eq!(posts(default().trust_refusals(), &[], 503, &[]).await, 1);
    assert_eq!(posts(default().trust_refusals(), &[], 504, refusal).await, 1);
    assert_eq!(posts(default().trust_refusals(), &[], 503, &[refusal[0], ("x-degraded", "fallback")]).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_local_rejection_is_waited_out_even_for_a_post_unless_waiting_cannot_help() {
    let limit = RateLimitLayer::builder().key(key::header("user")).quota(Quota::exact(1, 2 * SECOND)).build().unwrap();
    let (policy, backend, start) = (policy(), Backend::default(), Instant::now());
    let client = ServiceBuilder::new().layer(policy.clone()).layer(limit.for_client()).service(backend.clone());
    for _ in 0..2 {
        client.clone().oneshot(request(Method::POST, &[("user", "a")])).await.unwrap();
    }
    assert_within(Some(start.elapsed()), 2000, 2402);

    let error = client.oneshot(read()).await.err().unwrap();
    assert_eq!(Rejection::find(&*error).map(Rejection::reason), Some(Reason::MissingKey));
    assert_eq!((backend.calls(), policy.stats().retries), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn no_retry_starts_after_the_deadline_and_grpc_timeout_shrinks() {
    let mut hurried = read();
    hurried.extensions_mut().insert(Deadline::after(1500 * MILLISECOND));
    assert_eq!(attempts(&policy(), hurried, 503, &[("retry-after", "1")]).await.len(), 2);

    let call = request(Method::GET, &[GRPC, ("grpc-timeout", "1S")]);
    let seen = attempts(&policy(), call, 200, &[("grpc-status", "14"), ("grpc-retry-pushback-ms", "600")]).await;
    assert_eq!(seen.len(), 2);
    assert_eq!(seen[1].1["grpc-timeout"], "400000u");
    assert_eq!(seen[1].1["grpc-previous-rpc-attempts"], "1");

    let call = request(Method::GET, &[GRPC, ("grpc-timeout", "10000500n")]);
    let seen = attempts(&policy(), call, 200, &[("grpc-status", "14"), ("grpc-retry-pushback-ms", "10")]).await;
    assert_eq!(seen[1].1["grpc-timeout"], "1u");
}

#[tokio::test(start_paused = true)]
async fn clones_share_a_budget_that_holds_an_outage_to_a_tenth_more_traffic() {
    let policy = policy();
    let storm = futures_util::future::join_all((0..1000).map(|_| attempts(&policy, read(), 503, &[]))).await;
    // A tenth of the calls, and the ten that a quiet client may make in ten seconds.
    assert_eq!(storm.iter().map(Vec::len).sum::<usize>(), 1000 + 100 + 10);
    let stats = policy.stats();
    assert_eq!((stats.calls, stats.retries), (1000, 110));

    tokio::time::sleep(12 * SECOND).await;
    assert_eq!(attempts(&policy, read(), 503, &[]).await.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn it_is_a_policy_for_towers_own_retry() {
    let backend = Backend::default();
    let client = ServiceBuilder::new().retry(policy()).map_err(BoxError::from).service(backend.clone());
    client.oneshot(get(&[("x-status", "503")]).map(|()| ReplayBody::new(String::new(), 0))).await.unwrap();
    assert_eq!(backend.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn wrong_settings_are_named_and_extreme_ones_work() {
    let default = RetryPolicy::builder;
    let wrong = [
        (default().max_attempts(0), "max_attempts"),
        (default().backoff(Duration::ZERO), "backoff"),
        (default().max_wait(Duration::ZERO), "max_wait"),
        (default().budget(f64::NAN, 1), "budget"),
        (default().budget(0.1, u32::MAX), "budget"),
    ];
    for (builder, setting) in wrong {
        assert_eq!(builder.build().unwrap_err().setting(), setting);
    }
    assert_eq!(attempts(&default().budget(0.0, 0).build().unwrap(), read(), 503, &[]).await.len(), 1);
    let patient = default().backoff(Duration::MAX).max_wait(Duration::MAX).build().unwrap();
    let waiting = attempts(&patient, read(), 503, &[("retry-after", "99999999999999999999999")]);
    assert!(tokio::time::timeout(SECOND, waiting).await.is_err());
}
