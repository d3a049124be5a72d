//! A backend that refuses, and says when to come back.

use http::Response;
use tokio::time::sleep;
use tonic::Code;
use tonic::transport::Server;
use tower::util::MapResponse;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Rejection};
use tower_weir_policy::Policy;
use weir_tests::grpc::{self, Echo, say};
use weir_tests::{Backend, MILLISECOND, SECOND, get, send};

use crate::rig::{BACKENDS_FAULT, CALLERS_FAULT, Judges, Verdicts, builder};

/// Degrade covers it and the limit backs off, but the breaker stays closed.
const OVERLOAD: Verdicts = [true, false, true];

fn reply(status: u16, headers: &[(&str, &str)]) -> http::Result<Response<String>> {
    let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
    head.status(status).body(String::new())
}

#[tokio::test(start_paused = true)]
async fn callee_that_sheds_at_three_times_its_capacity_serves_all_that_fit() {
    let backend = Backend::default();
    let callee = ConcurrencyLimitLayer::builder().limit(4).build().unwrap().layer(backend.clone());
    // Extensions do not cross a network.
    let remote = MapResponse::new(callee, |mut response: Response<_>| {
        response.extensions_mut().remove::<Rejection>();
        response
    });
    let breaker = builder().build().unwrap();
    let caller = breaker.layer(remote);
    for _ in 0..225 {
        (0..12).for_each(|_| drop(send(&caller, get(&[("x-takes-ms", "10")]))));
        sleep(12 * MILLISECOND).await;
    }
    assert_eq!((backend.calls(), breaker.state()), (900, Closed));
}

#[tokio::test]
async fn grpc_refusal_over_a_network_opens_only_a_breaker_that_counts_pushback() {
    let callee = builder().build().unwrap();
    callee.force_open();
    let (incoming, channel) = grpc::listen().await;
    tokio::spawn(Server::builder().layer(callee).serve_with_incoming(Echo, incoming));
    for (settings, state) in [(builder(), Closed), (builder().count_pushback(), Open)] {
        let breaker = settings.consecutive_failures(1).build().unwrap();
        let refusal = say(breaker.for_client().layer(channel.clone()), "hello").await.unwrap_err();
        assert_eq!((refusal.code(), breaker.state()), (Code::Unavailable, state));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_refusal_with_a_readable_time_is_pushback() {
    let http = |status, wait| reply(status, &[("retry-after", wait)]);
    let grpc = |status, wait| {
        reply(200, &[("content-type", "application/grpc"), ("grpc-status", status), ("grpc-retry-pushback-ms", wait)])
    };
    for (response, verdicts) in [
        (http(503, "1"), OVERLOAD),
        (http(503, "0.5"), OVERLOAD),
        (http(503, "Fri, 01 Jan 2100 00:00:00 GMT"), OVERLOAD),
        (http(503, "soon"), BACKENDS_FAULT),
        (http(503, "-1"), BACKENDS_FAULT),
        (http(500, "1"), BACKENDS_FAULT),
        (http(429, "1"), CALLERS_FAULT),
        (grpc("14", "0"), OVERLOAD),
        (grpc("14", "-1"), BACKENDS_FAULT),
        (grpc("13", "5"), BACKENDS_FAULT),
        (grpc("8", "5"), CALLERS_FAULT),
    ] {
        let (judges, response) = (Judges::new(), response.unwrap());
        let backend = service_fn(|_| std::future::ready(Ok::<_, http::Error>(response.clone())));
        judges.client().layer(backend).oneshot(get(&[])).await.unwrap();
        assert_eq!(judges.verdicts(), verdicts, "{response:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn adaptive_limit_does_not_grow_on_quick_refusals() {
    for (status, grows) in [(200, true), (429, false), (503, false)] {
        let limit = ConcurrencyLimitLayer::builder().adaptive(Adaptive::aimd(SECOND).initial(1)).build().unwrap();
        let client = limit.for_client().layer(service_fn(async |_| reply(status, &[("retry-after", "1")])));
        for _ in 0..20 {
            client.clone().oneshot(get(&[])).await.unwrap();
        }
        assert_eq!(limit.stats().limit > Some(1), grows, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn policy_can_count_pushback() {
    for (counts, calls_refused) in [(false, false), (true, true)] {
        let table = format!("consecutive_failures = 1\ncount_pushback = {counts}");
        let policy = Policy::builder().load(&format!("version = 1\n[stacks.api.circuit_breaker]\n{table}")).unwrap();
        let busy = service_fn(|_| std::future::ready(reply(503, &[("retry-after", "1")])));
        let service = policy.stack("api").unwrap().layer(busy);
        service.clone().oneshot(get(&[])).await.unwrap();
        assert_eq!(weir_tests::reason(&service.oneshot(get(&[])).await.unwrap()).is_some(), calls_refused);
    }
}
