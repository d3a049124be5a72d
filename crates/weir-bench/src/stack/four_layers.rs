//! Fallback, rate limit, breaker and concurrency limit, outermost first, with limits that are never reached.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::ConnectInfo;
use http::{Request, Response, StatusCode};
use tokio::runtime::Runtime;
use tower::{Layer, ServiceBuilder};
use tower_resilience::{bulkhead, circuitbreaker, fallback, ratelimiter};
use tower_weir::degrade::DegradeBuilder;
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, DegradeLayer, Quota, RateLimitLayer, WeirLayer};

use super::ROUNDS;
use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::interleave;
use crate::traffic::{Server, admitted, admitted_from_tasks, no_op};

const PER_SECOND: u32 = 100_000_000;
const CONCURRENCY: usize = 1024;
const SLOW_CALL: Duration = Duration::from_secs(3);

const BROWSER_HEADERS: [(&str, &str); 10] = [
    ("host", "shop.example"),
    ("user-agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
    ("accept", "application/json"),
    ("accept-language", "en-GB,en;q=0.5"),
    ("accept-encoding", "gzip, deflate, br, zstd"),
    ("referer", "https://shop.example/products/42"),
    ("cookie", "basket=3; theme=dark"),
    ("sec-fetch-mode", "cors"),
    ("x-forwarded-for", "203.0.113.7"),
    ("x-request-id", "7f3c9a52-1d4e-4b8a-9c60-2e5f8d7a1b34"),
];

pub(super) fn run(cases: &mut Cases<'_>, runtime: &Runtime) -> Outcome {
    let (timed, timed_peer) = (ours(DegradeLayer::builder(), Some(SLOW_CALL))?, peer(Some(SLOW_CALL))?);
    let (usual, peer) = (ours(DegradeLayer::builder(), None)?, peer(None)?);
    let frugal = ours(DegradeLayer::builder().fallback_reads([]), None)?;
    let request = browser_request()?;
    cases.case("four_layers", Unit::NANOS, || Ok(added(runtime, &usual, &peer, Request::default)))?;
    let fused = fused()?;
    cases.case("four_layers_fused", Unit::NANOS, || Ok(added(runtime, &fused, &peer, Request::default)))?;
    cases.case("four_layers_slow_calls", Unit::NANOS, || Ok(added(runtime, &timed, &timed_peer, Request::default)))?;
    cases.case("four_layers_2t", Unit::NANOS, || {
        Ok(interleave(
            ROUNDS,
            [&mut || admitted_from_tasks(runtime, &usual), &mut || admitted_from_tasks(runtime, &peer)],
        ))
    })?;
    cases.case("four_layers_headers", Unit::NANOS, || Ok(added(runtime, &usual, &peer, || request.clone())))?;
    cases.case("four_layers_headers_unread", Unit::NANOS, || Ok(added(runtime, &frugal, &peer, || request.clone())))
}

/// The time of each stack, less that of making the request and calling the bare service.
fn added(runtime: &Runtime, ours: &impl Server, peer: &impl Server, request: impl Fn() -> Request<()>) -> [f64; 2] {
    let [bare, ours, peer] = interleave(
        ROUNDS,
        [
            &mut || admitted(runtime, &no_op::<String>(), &request),
            &mut || admitted(runtime, ours, &request),
            &mut || admitted(runtime, peer, &request),
        ],
    );
    [ours - bare, peer - bare]
}

type FourLayers = (DegradeLayer, RateLimitLayer, CircuitBreakerLayer, ConcurrencyLimitLayer);

fn layers(degrade: DegradeBuilder, slow_call: Option<Duration>) -> Outcome<FourLayers> {
    let breaker = slow_call.into_iter().fold(CircuitBreakerLayer::builder(), |breaker, time| breaker.slow_call(time));
    Ok((
        degrade.fallback(|_, _| substitute()).build()?,
        RateLimitLayer::builder().quota(Quota::token_bucket(PER_SECOND.into(), Duration::from_secs(1))).build()?,
        breaker.build()?,
        ConcurrencyLimitLayer::builder().limit(CONCURRENCY).build()?,
    ))
}

fn ours(degrade: DegradeBuilder, slow_call: Option<Duration>) -> Outcome<impl Server> {
    Ok(layers(degrade, slow_call)?.layer(no_op::<String>()))
}

fn fused() -> Outcome<impl Server> {
    let (degrade, rate, breaker, workers) = layers(DegradeLayer::builder(), None)?;
    Ok(WeirLayer::new().with(degrade).with(rate).with(breaker).with(workers).layer(no_op::<String>()))
}

/// Like ours, its limits refuse at once and so need no timer, and its breaker counts 5xx replies.
fn peer(slow_call: Option<Duration>) -> Outcome<impl Server> {
    let rate = ratelimiter::RateLimiterLayer::per_second(PER_SECOND as usize).timeout_duration(Duration::ZERO);
    let breaker = slow_call
        .into_iter()
        .fold(circuitbreaker::CircuitBreakerLayer::builder(), |breaker, time| {
            breaker.slow_call_duration_threshold(time)
        })
        .failure_classifier(|result: &Result<Response<String>, bulkhead::BulkheadServiceError<Infallible>>| {
            result.as_ref().map_or(true, |response| response.status().is_server_error())
        });
    Ok(ServiceBuilder::new()
        .layer(fallback::FallbackLayer::value_fn(substitute::<String>))
        .layer(rate.build()?)
        .layer(breaker.build()?)
        .layer(bulkhead::BulkheadLayer::builder().max_concurrent_calls(CONCURRENCY).reject_when_full().build()?)
        .service(no_op::<String>()))
}

/// Not a 200, so that a fallback cannot pass for an admitted request.
fn substitute<B: From<&'static str>>() -> Response<B> {
    let mut response = Response::new("[]".into());
    *response.status_mut() = StatusCode::NON_AUTHORITATIVE_INFORMATION;
    response
}

fn browser_request() -> Outcome<Request<()>> {
    let peer = ConnectInfo(SocketAddr::from(([192, 0, 2, 1], 50_000)));
    let request = Request::get("/products/42/reviews?page=2").extension(peer);
    Ok(BROWSER_HEADERS.into_iter().fold(request, |request, (name, value)| request.header(name, value)).body(())?)
}
