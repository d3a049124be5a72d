//! Which replies are failures.

use std::convert::Infallible;
use std::io;

use axum::body::Body;
use axum::{Router, routing};
use futures_util::{StreamExt, stream};
use http::Response;
use http_body_util::BodyExt;
use tokio::time::advance;
use tonic::Code;
use tonic::transport::Server;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::CircuitBreakerLayer;
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use tower_weir::circuit_breaker::Outcome;
use weir_tests::grpc::{self, Echo, say};
use weir_tests::loopback::{client, request, serve};
use weir_tests::{SECOND, get};

use crate::rig::{Rig, builder};

#[tokio::test(start_paused = true)]
async fn only_a_5xx_that_no_caller_can_ask_for_is_an_http_failure() {
    for (status, state) in [
        ("304", Closed),
        ("400", Closed),
        ("404", Closed),
        ("429", Closed),
        ("500", Open),
        ("501", Closed),
        ("505", Closed),
        ("504", Open),
        ("503", Open),
    ] {
        let rig = Rig::new(builder().consecutive_failures(1));
        rig.calls(1, status).await;
        assert_eq!(rig.state(), state, "{status}");
    }
}

#[tokio::test]
async fn client_that_reads_only_statuses_keeps_both_breakers_closed() {
    let [ours, theirs] = [(); 2].map(|()| builder().minimum_calls(5).failure_rate(0.2).build().unwrap());
    let endless = async || Body::from_stream(stream::iter(["start"]).chain(stream::pending()).map(Ok::<_, Infallible>));
    let routes = Router::new().route("/good", routing::get(endless));
    let server = serve(routes.route("/bad", routing::get(http::StatusCode::BAD_GATEWAY)).layer(theirs.clone())).await;
    let client = ours.for_client().layer(client());
    for call in 1..=200 {
        let (path, status) = if call % 20 == 0 { ("/bad", 502) } else { ("/good", 200) };
        assert_eq!(client.clone().oneshot(request(server, path)).await.unwrap().status(), status);
    }
    assert_eq!([ours.state(), theirs.state()], [Closed; 2]);
}

#[tokio::test]
async fn grpc_is_judged_by_its_status_in_headers_or_trailers_on_server_and_channel() {
    let [ours, theirs] = [(); 2].map(|()| builder().consecutive_failures(1).build().unwrap());
    let (incoming, channel) = grpc::listen().await;
    tokio::spawn(Server::builder().layer(theirs.clone()).serve_with_incoming(Echo, incoming));
    let channel = ours.for_client().layer(channel);
    for code in 1..=16 {
        for place in ["early", "late"] {
            assert_eq!(say(channel.clone(), &format!("{place} {code}")).await.unwrap_err().code(), Code::from(code));
            let state = if matches!(code, 2 | 4 | 13 | 14 | 15 | 17) { Open } else { Closed };
            assert_eq!([ours.state(), theirs.state()], [state; 2], "{place} {code}");
            ours.reset();
            theirs.reset();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_stream_fails_if_it_breaks_or_lacks_a_status_but_not_if_it_is_long_or_dropped() {
    for (ending, state) in [("breaks", Open), ("lacks a status", Open), ("is dropped", Closed)] {
        let breaker = builder().minimum_calls(1).slow_call(SECOND).build().unwrap();
        let backend = service_fn(async |_| {
            let data = if ending == "breaks" { Err(io::Error::other("reset")) } else { Ok("data") };
            Response::builder().header("content-type", "application/grpc").body(Body::from_stream(stream::iter([data])))
        });
        let response = breaker.layer(backend).oneshot(get(&[])).await.unwrap();
        advance(60 * SECOND).await;
        match ending {
            "is dropped" => drop(response),
            _ => _ = response.collect().await,
        }
        assert_eq!(breaker.state(), state, "{ending}");
    }
}

#[tokio::test(start_paused = true)]
async fn classifier_can_say_success_failure_or_ignore() {
    let rig = Rig::new(builder().count_window(4).classify(|reply| match reply.status().map(u16::from) {
        Some(429) => Outcome::Failure,
        Some(404) => Outcome::Ignore,
        _ => Outcome::Success,
    }));
    assert_eq!(rig.calls(10, "500").await, 10);
    rig.calls(1, "429").await;
    assert_eq!(rig.calls(10, "404").await, 10);
    assert_eq!(rig.calls(10, "429").await, 1);
}

#[tokio::test(start_paused = true)]
async fn classifier_sees_the_error_of_a_client() {
    let breaker = builder().consecutive_failures(1).classify(|reply| match reply.error::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::InvalidInput => Outcome::Ignore,
        _ => Outcome::Failure,
    });
    let breaker = breaker.build().unwrap().for_client();
    for (kind, state) in [(io::ErrorKind::InvalidInput, Closed), (io::ErrorKind::ConnectionRefused, Open)] {
        let client = service_fn(async |_| Err::<Response<String>, _>(io::Error::from(kind)));
        breaker.layer(client).oneshot(get(&[])).await.unwrap_err();
        assert_eq!(breaker.state(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn plain_service_fails_by_error_or_by_what_failure_if_says() {
    let breaker = CircuitBreakerLayer::builder_for::<&str, i32>().failure_if(|number| *number < 0);
    let breaker = breaker.consecutive_failures(2).build().unwrap();
    let service = breaker.layer(service_fn(async |text: &str| text.parse::<i32>()));
    for (text, state) in [("-1", Closed), ("1", Closed), ("x", Closed), ("-1", Open)] {
        _ = service.clone().oneshot(text).await;
        assert_eq!(breaker.state(), state, "{text}");
    }
}
