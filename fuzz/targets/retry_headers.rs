//! The input is the headers of a 503, an empty line, and the headers of the request that got it.

#![no_main]

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use httpdate::parse_http_date;
use tokio::time::Instant;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::retry::{ReplayBody, RetryPolicy};
use weir_fuzz::{digits, grpc_timeout, headers, lines, run};

const MAX_WAIT: Duration = Duration::from_secs(3600);
const TICK: Duration = Duration::from_millis(1);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = lines(input);
    let (reply, request) = (headers(&mut lines), headers(&mut lines));
    let retry = run(retry(&reply, &request));
    let timeout = request.get("grpc-timeout").and_then(grpc_timeout);
    if let Some((waited, sent)) = &retry {
        assert!(*waited <= MAX_WAIT + TICK && timeout.is_none_or(|timeout| *waited < timeout + TICK));
        if let Some(timeout) = timeout.filter(|_| sent.contains_key("grpc-previous-rpc-attempts") && *sent != request) {
            let left = grpc_timeout(&sent["grpc-timeout"]).expect("a timeout that can be read");
            let is_grpc = request.get("content-type").is_some_and(|kind| kind == "application/grpc");
            assert!(!is_grpc || left + *waited <= timeout + TICK, "{left:?} are not left of {timeout:?}");
        }
    }
    let waited = retry.map(|(waited, _)| waited);
    match asked(&reply) {
        Asked::Nothing => {}
        Asked::NotBefore(least) => assert!(waited.is_none_or(|waited| waited >= least), "{waited:?} for {least:?}"),
        Asked::NoRetry => assert_eq!(waited, None),
        Asked::Wait { least, .. } if least > MAX_WAIT => assert_eq!(waited, None),
        Asked::Wait { least, is_exact } => match waited {
            Some(waited) => assert!(waited == least || (waited > least && !is_exact), "{waited:?} for {least:?}"),
            None => assert!(timeout.is_some(), "no retry after {least:?}"),
        },
    }
});

/// How long the client waited before its second attempt, and the headers of that.
async fn retry(reply: &HeaderMap, headers: &HeaderMap) -> Option<(Duration, HeaderMap)> {
    let (started, attempts) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let (seen, reply) = (attempts.clone(), reply.clone());
    let server = service_fn(move |request: Request<ReplayBody<String>>| {
        seen.lock().unwrap().push((started.elapsed(), request.headers().clone()));
        let mut response = Response::builder().status(503).body(()).unwrap();
        *response.headers_mut() = reply.clone();
        async { Ok::<_, Infallible>(response) }
    });
    let mut request = Request::new(String::new());
    *request.headers_mut() = headers.clone();
    let policy = RetryPolicy::builder().max_attempts(2).max_wait(MAX_WAIT).build().unwrap();
    policy.layer(server).oneshot(request).await.unwrap();
    attempts.lock().unwrap().get(1).cloned()
}

enum Asked {
    Nothing,
    NoRetry,
    /// The client may also give up.
    NotBefore(Duration),
    Wait {
        least: Duration,
        is_exact: bool,
    },
}

fn asked(reply: &HeaderMap) -> Asked {
    let lines = |name| -> Vec<&str> {
        reply.get_all(name).iter().map(|value| value.to_str().unwrap_or("unreadable")).collect()
    };
    let pushback = match lines("grpc-retry-pushback-ms")[..] {
        [] => None,
        [millis] => match millis.parse::<i64>().map(u64::try_from) {
            Ok(Ok(millis)) => Some(Duration::from_millis(millis)),
            _ => return Asked::NoRetry,
        },
        _ => return Asked::NoRetry,
    };
    match (lines("grpc-status").first().copied(), pushback) {
        (None | Some("14"), _) | (Some("8"), Some(_)) => {}
        (Some("0" | "3" | "5" | "8"), _) => return Asked::NoRetry,
        _ => return Asked::Nothing,
    }
    let wait = |after: &str| {
        let by_date = || {
            let (now, then) = (parse_http_date(lines("date").first()?).ok()?, parse_http_date(after).ok()?);
            Some(then.duration_since(now).unwrap_or_default())
        };
        let (whole, fraction) = after.split_once('.').unwrap_or((after, "0"));
        let by_number = || {
            let millis = digits(fraction).and_then(|_| digits(&format!("{fraction}00")[..3]))?;
            Some(Duration::from_secs(digits(whole)?).saturating_add(Duration::from_millis(millis)))
        };
        by_number().or_else(by_date)
    };
    let waits: Vec<_> = lines("retry-after").into_iter().map(wait).collect();
    match waits.iter().copied().chain([pushback]).max().flatten() {
        None => Asked::Nothing,
        // Digits beyond the millisecond can take the longest wait over the limit.
        Some(least) if waits.contains(&None) || least == MAX_WAIT => Asked::NotBefore(least),
        Some(least) => Asked::Wait { least, is_exact: waits.is_empty() },
    }
}
