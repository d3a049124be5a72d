//! gRPC requests that tonic cannot read.

use std::convert::Infallible;
use std::io;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use futures_util::{StreamExt, stream};
use http::Response;
use http_body_util::BodyExt;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::circuit_breaker::CircuitState::Closed;
use weir_tests::loopback::{client, serve, until};
use weir_tests::{get, grpc};

use crate::rig::{BACKENDS_FAULT, CALLERS_FAULT, Judges, builder};

/// A Protobuf method that fails whenever it is reached.
async fn failing(request: Request) -> Result<Response<tonic::body::Body>, Infallible> {
    let method = service_fn(async |_| Err::<tonic::Response<String>, _>(Status::internal("the database is gone")));
    Ok(Grpc::new(ProstCodec::<String, String>::default()).unary(method, request).await)
}

fn call(body: Body) -> http::Request<tonic::body::Body> {
    Request::post(grpc::PATH).header("content-type", "application/grpc").body(tonic::body::Body::new(body)).unwrap()
}

#[tokio::test]
async fn unreadable_request_moves_no_layer_on_server_or_channel() {
    for (case, body, status, verdicts) in [
        ("no message", &b""[..], "13", CALLERS_FAULT),
        ("two messages", b"\0\0\0\0\0\0\0\0\0\0", "13", CALLERS_FAULT),
        ("half a prefix", b"\0\0", "13", CALLERS_FAULT),
        ("half a message", b"\0\0\0\0\x09ab", "13", CALLERS_FAULT),
        ("not Protobuf", b"\0\0\0\0\x02\xff\xff", "13", CALLERS_FAULT),
        ("compressed without an encoding", b"\x01\0\0\0\0", "13", CALLERS_FAULT),
        ("unknown flag", b"\x07\0\0\0\0", "13", CALLERS_FAULT),
        ("oversized", b"\0\x7f\0\0\0", "11", CALLERS_FAULT),
        ("sound", b"\0\0\0\0\0", "0", BACKENDS_FAULT),
    ] {
        for is_on_server in [true, false] {
            let judges = Judges::new();
            let response = if is_on_server {
                let server = serve(judges.server().layer(service_fn(failing))).await;
                grpc::channel(server).oneshot(call(body.into())).await.unwrap().map(Body::new)
            } else {
                let channel = grpc::channel(serve(service_fn(failing)).await);
                judges.client().layer(channel).oneshot(call(body.into())).await.unwrap().map(Body::new)
            };
            let (head, body) = response.into_parts();
            let body = body.collect().await.unwrap();
            assert_eq!(body.trailers().unwrap_or(&head.headers)["grpc-status"], status, "{case}");
            assert_eq!(judges.verdicts(), verdicts, "{case}");
        }
    }
}

#[tokio::test]
async fn caller_who_resets_its_request_stream_moves_no_layer() {
    let (judges, (ended, mut endings)) = (Judges::new(), mpsc::unbounded_channel());
    let (_, breaker, _) = judges.server();
    let guarded = judges.server().layer(service_fn(failing));
    let server = serve(Router::new().fallback(move |request: Request| async move {
        // In a task, so that the call is not just cancelled by the reset.
        tokio::spawn(async move { ended.send(guarded.oneshot(request).await.unwrap()).unwrap() }).await.unwrap();
    }))
    .await;
    let (reset, is_reset) = oneshot::channel::<()>();
    let body = Body::from_stream(stream::once(is_reset).map(|_| Err::<String, _>(io::Error::other("gone"))));
    tokio::spawn(grpc::channel(server).oneshot(call(body)));
    until(|| breaker.stats().admitted == 1).await;
    drop(reset);
    assert_eq!(endings.recv().await.unwrap().headers()["grpc-status"], "13");
    assert_eq!(judges.verdicts(), CALLERS_FAULT);
}

#[tokio::test]
async fn grpc_reply_to_a_proxied_head_needs_no_status() {
    let (judges, server) = (Judges::new(), serve(grpc::Echo).await);
    let request = Request::head(format!("http://{server}{}", grpc::PATH)).header("content-type", "application/grpc");
    let request = request.body(Body::from(&b"\0\0\0\0\x02hi"[..])).unwrap();
    let response = judges.client().layer(client()).oneshot(request).await.unwrap();
    assert_eq!(response.headers()["content-type"], "application/grpc");
    assert!(!response.headers().contains_key("grpc-status"));
    assert!(response.collect().await.unwrap().trailers().is_none());
    assert_eq!(judges.verdicts(), CALLERS_FAULT);
}

#[tokio::test(start_paused = true)]
async fn grpc_reply_with_a_4xx_needs_no_status() {
    let breaker = builder().consecutive_failures(1).build().unwrap();
    let backend = service_fn(async |_| {
        Response::builder().status(415).header("content-type", "application/grpc").body(String::new())
    });
    breaker.layer(backend).oneshot(get(&[])).await.unwrap();
    assert_eq!(breaker.state(), Closed);
}
