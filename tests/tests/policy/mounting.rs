//! A stack on each kind of service.

use std::io;
use std::task::{Context, Poll, Waker};

use axum::Router;
use axum::handler::Handler;
use axum::routing::get;
use http::{Request, Response};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tonic::Code;
use tonic::transport::Server;
use tower::limit::ConcurrencyLimit;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_weir::Rejection;
use tower_weir_policy::Stack;
use weir_tests::grpc::{self, Echo, say};
use weir_tests::loopback::{self, client, fetch, listen, request};
use weir_tests::{Backend, send, text};

use crate::rig::{api, daily, serve};

fn allowing(count: usize) -> Stack {
    serve(&format!("rate_limit = {{ {} }}", daily(count))).0.stack("api").unwrap()
}

#[tokio::test]
async fn every_way_of_mounting_on_axum_draws_on_one_budget() {
    let stack = allowing(6);
    let hello = || async { "hello" };
    let app = Router::new()
        .route("/handler", get(hello.layer(stack.clone())))
        .route("/method", get(hello).layer(stack.clone()))
        .route("/method-route", get(hello).route_layer(stack.clone()))
        .nest("/router", Router::new().route("/", get(hello)).layer(stack.clone()))
        .nest("/route", Router::new().route("/", get(hello)).route_layer(stack.clone()))
        .nest_service("/around", stack.layer(Router::new().route("/", get(hello))));
    let server = loopback::serve(app).await;
    for expected in [200, 429] {
        for path in ["/handler", "/method", "/method-route", "/router", "/route", "/around"] {
            assert_eq!(fetch(server, path).await.status(), expected, "{path}");
        }
    }
}

#[tokio::test]
async fn hyper_server_sends_whole_bodies_with_their_length() {
    let (listener, server) = listen().await;
    let service = TowerToHyperService::new(allowing(1).layer(Backend::default()));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let http1 = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http1.serve_connection(TokioIo::new(socket), service.clone()));
        }
    });
    assert_eq!(fetch(server, "/").await.headers()["content-length"], "2");
    assert!(text(fetch(server, "/").await).await.contains("rate_exceeded"));
}

#[tokio::test]
async fn tonic_servers_services_and_channels_share_a_breaker_that_reads_trailers() {
    let stack = serve("circuit_breaker.consecutive_failures = 3").0.stack("api").unwrap();
    let ((whole, to_whole), (one, to_one)) = (grpc::listen().await, grpc::listen().await);
    tokio::spawn(Server::builder().layer(stack.clone()).add_service(Echo).serve_with_incoming(whole));
    tokio::spawn(Server::builder().add_service(stack.layer(Echo)).serve_with_incoming(one));
    let guarded = stack.for_client().layer(grpc::echo_server().await);
    for expected in [Code::Internal, Code::Unavailable] {
        assert_eq!(say(to_whole.clone(), "late 13").await.unwrap_err().code(), expected);
        assert_eq!(say(to_one.clone(), "late 13").await.unwrap_err().code(), expected);
        assert_eq!(say(guarded.clone(), "late 13").await.unwrap_err().code(), expected);
    }
}

#[tokio::test]
async fn client_follows_reloads_and_is_refused_with_an_error() {
    let (policy, _) = serve("");
    let server = loopback::serve(Backend::default()).await;
    let client = policy.stack("api").unwrap().for_client().layer(client());
    assert_eq!(text(client.clone().oneshot(request(server, "/")).await.unwrap()).await, "ok");
    policy.reload(&api(&format!("rate_limit = [{{ {} }}, {{ name = 'shut', {} }}]", daily(1), daily(0)))).unwrap();
    let error = client.oneshot(request(server, "/")).await.unwrap_err();
    assert_eq!(Rejection::find(error.as_ref()).unwrap().layer(), "shut");
}

#[tokio::test]
async fn inner_error_keeps_its_type() {
    let broken = service_fn(|_: Request<()>| async { Err::<Response<String>, _>(io::Error::other("broken")) });
    let error: io::Error = allowing(1).layer(broken).oneshot(weir_tests::get(&[])).await.unwrap_err();
    assert_eq!(error.to_string(), "broken");
}

#[tokio::test(start_paused = true)]
async fn stack_is_always_ready_and_waits_for_a_busy_inner_service() {
    let two_limits = format!("rate_limit = [{{ {0} }}, {{ name = 'second', {0} }}]", daily(9));
    for (lines, expected) in [("", 200), (&two_limits, 200), ("circuit_breaker.ready_timeout = '10ms'", 503)] {
        let mut service = serve(lines).0.stack("api").unwrap().layer(ConcurrencyLimit::new(Backend::default(), 1));
        let _running = send(&service, weir_tests::get(&[("x-takes-ms", "1000")]));
        weir_tests::settle().await;
        let readiness = Service::<Request<()>>::poll_ready(&mut service, &mut Context::from_waker(Waker::noop()));
        assert_eq!(readiness, Poll::Ready(Ok(())));
        assert_eq!(service.call(weir_tests::get(&[])).await.unwrap().status(), expected, "{lines}");
    }
}
