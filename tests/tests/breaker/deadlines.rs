//! Calls that run out of time, by their caller's deadline or the backend's.

use std::convert::Infallible;
use std::future::pending;

use http::Response;
use tonic::body::Body;
use tonic::transport::{Channel, Server};
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use weir_tests::{Backend, MILLISECOND, SECOND, get, grpc};

use crate::rig::{BACKENDS_FAULT, Judges, builder};

async fn hanging(server: Server) -> Channel {
    let (incoming, channel) = grpc::listen().await;
    let hangs = service_fn(|_| pending::<Result<Response<Body>, Infallible>>());
    tokio::spawn(server.serve_with_incoming(hangs, incoming));
    channel
}

fn call(timeout: &str) -> http::Request<Body> {
    get(&[("content-type", "application/grpc"), ("grpc-timeout", timeout)]).map(|()| Body::empty())
}

#[tokio::test]
async fn missing_a_tiny_deadline_is_no_fault_but_missing_a_fair_one_is() {
    let channel = hanging(Server::builder()).await;
    for (timeout, verdicts) in [("1n", [true, false, false]), ("20m", [true, false, false]), ("100m", BACKENDS_FAULT)] {
        let judges = Judges::new();
        judges.client().layer(channel.clone()).oneshot(call(timeout)).await.unwrap();
        assert_eq!(judges.verdicts(), verdicts, "{timeout}");
    }
}

#[tokio::test]
async fn tonic_servers_own_timeout_is_its_fault() {
    let (judges, channel) = (Judges::new(), hanging(Server::builder().timeout(MILLISECOND)).await);
    judges.client().layer(channel).oneshot(call("1H")).await.unwrap();
    assert_eq!(judges.verdicts(), BACKENDS_FAULT);
}

#[tokio::test(start_paused = true)]
async fn slow_call_says_which_deadlines_are_fair() {
    let late = service_fn(async |_| {
        Response::builder().header("content-type", "application/grpc").header("grpc-status", 4).body(String::new())
    });
    for (slow_call, timeout, state) in [(SECOND, "999m", Closed), (SECOND, "1S", Open), (MILLISECOND, "5m", Open)] {
        let breaker = builder().slow_call(slow_call).consecutive_failures(1).build().unwrap();
        breaker.layer(late).oneshot(call(timeout)).await.unwrap();
        assert_eq!(breaker.state(), state, "{timeout}");
    }
}

#[tokio::test(start_paused = true)]
async fn tiny_deadline_does_not_excuse_overrunning_the_breakers_timeout() {
    let breaker = builder().timeout(SECOND).consecutive_failures(1).build().unwrap();
    let request = get(&[("grpc-timeout", "1n"), ("x-takes-ms", "2000")]);
    breaker.layer(Backend::default()).oneshot(request).await.unwrap();
    assert_eq!(breaker.state(), Open);
}
