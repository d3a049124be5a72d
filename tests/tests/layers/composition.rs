//! Layers on real servers, however they are mounted.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::{any, get, post};
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::Request;
use http_body_util::BodyExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tower::Layer;
use tower_weir::ConcurrencyLimitLayer;
use weir_tests::loopback::{client, fetch, request, serve, until};
use weir_tests::{MILLISECOND, SECOND, text};

#[tokio::test]
async fn limit_of_one_runs_one_in_all_however_it_is_mounted() {
    for mount in ["layer", "route_layer", "method", "around"] {
        let limit = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
        let gate = Arc::new(Semaphore::new(0));
        let handler = {
            let gate = gate.clone();
            get(move || async move { _ = gate.acquire().await }).post("posted")
        };
        let routes =
            |handler: axum::routing::MethodRouter| Router::new().route("/a", handler.clone()).route("/b", handler);
        let server = match mount {
            "layer" => serve(routes(handler).layer(limit.clone())).await,
            "route_layer" => serve(routes(handler).route_layer(limit.clone())).await,
            "method" => serve(routes(handler.layer(limit.clone()))).await,
            _ => serve(limit.layer(routes(handler))).await,
        };
        let first = tokio::spawn(fetch(server, "/a"));
        until(|| limit.stats().in_flight == 1).await;
        for (method, path) in [("GET", "/a"), ("GET", "/b"), ("POST", "/a"), ("POST", "/b")] {
            let mut call = request(server, path);
            *call.method_mut() = method.parse().unwrap();
            assert_eq!(client().request(call).await.unwrap().status(), 503, "{mount}: {method} {path}");
        }
        gate.close();
        assert_eq!(first.await.unwrap().status(), 200);
        assert_eq!(fetch(server, "/b").await.status(), 200);
    }
}

/// A limit of 1 over `/stream`, which answers at once and streams until it is notified, and over `/`.
async fn streaming_server(hold: Option<Duration>) -> (SocketAddr, ConcurrencyLimitLayer, Arc<Notify>) {
    let builder = ConcurrencyLimitLayer::builder().limit(1);
    let limit = hold.into_iter().fold(builder, |builder, max| builder.hold_through_body(max)).build().unwrap();
    let finish = Arc::new(Notify::new());
    let finished = finish.clone();
    let streams = move || async move {
        let last = stream::once(async move { finished.notified().await }).map(|()| "last");
        Body::from_stream(stream::iter(["first "]).chain(last).map(Ok::<_, Infallible>))
    };
    (
        serve(Router::new().route("/stream", get(streams)).route("/", get("ok")).layer(limit.clone())).await,
        limit,
        finish,
    )
}

#[tokio::test]
async fn slot_returns_at_the_head_by_default() {
    let (server, ..) = streaming_server(None).await;
    let _stream = fetch(server, "/stream").await;
    assert_eq!(fetch(server, "/").await.status(), 200);
}

#[tokio::test]
async fn held_slot_returns_when_the_stream_ends_is_dropped_or_outlasts_the_bound() {
    for ending in ["ends", "is dropped", "outlasts"] {
        let (server, limit, finish) = streaming_server(Some(600 * SECOND)).await;
        let stream = fetch(server, "/stream").await;
        assert_eq!(fetch(server, "/").await.status(), 503, "{ending}");
        match ending {
            "ends" => {
                finish.notify_one();
                assert_eq!(text(stream).await, "first last");
            }
            "is dropped" => drop(stream),
            _ => {
                tokio::time::pause();
                tokio::time::advance(600 * SECOND).await;
                tokio::time::resume();
            }
        }
        until(|| limit.stats().in_flight == 0).await;
        assert_eq!(fetch(server, "/").await.status(), 200, "{ending}");
    }
}

#[tokio::test]
async fn handler_that_panics_gives_its_slot_back() {
    async fn broken() {
        panic!("as the test intends");
    }
    let limit = ConcurrencyLimitLayer::builder().limit(1).build().unwrap();
    let server = serve(Router::new().route("/broken", any(broken)).route("/", get("ok")).layer(limit.clone())).await;
    assert!(client().request(request(server, "/broken")).await.is_err());
    until(|| limit.stats().in_flight == 0).await;
    assert_eq!(fetch(server, "/").await.status(), 200);
}

#[tokio::test]
async fn large_uploads_on_one_http2_connection_each_end_in_a_reply_or_a_refusal() {
    const SIZE: usize = 1 << 20;
    // A waiter's unread body fills the connection's window, so only the bound on its wait frees the others.
    for queue in [0, 100] {
        let limit = ConcurrencyLimitLayer::builder().limit(2).queue(queue, 200 * MILLISECOND).build().unwrap();
        let upload = post(async |body: Bytes| body.len().to_string());
        let server = serve(Router::new().route("/", upload).layer(limit.clone())).await;
        let socket = TokioIo::new(TcpStream::connect(server).await.unwrap());
        let (sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);

        let data = Bytes::from(vec![0; SIZE]);
        let uploads = (0..100).map(async |_| {
            let upload = Request::post(format!("http://{server}/")).body(Body::from(data.clone())).unwrap();
            let response = sender.clone().send_request(upload).await.unwrap();
            if response.status() == 503 {
                return 0;
            }
            assert_eq!(response.collect().await.unwrap().to_bytes(), SIZE.to_string());
            1
        });
        let served: u64 = tokio::time::timeout(60 * SECOND, join_all(uploads)).await.unwrap().iter().sum();
        let stats = limit.stats();
        assert!(served >= 2);
        assert_eq!((stats.admitted, stats.refused, stats.in_flight), (served, 100 - served, 0));
    }
}
