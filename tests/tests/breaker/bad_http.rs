//! HTTP requests that fail by their caller's doing, through hyper's own client.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use futures_util::stream;
use http::{StatusCode, Version};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::{Layer, ServiceExt};
use tower_weir::circuit_breaker::CircuitState::Closed;
use weir_tests::loopback::{client, fetch, listen, request, serve, until};

use crate::rig::{BACKENDS_FAULT, CALLERS_FAULT, Judges, builder};

/// It answers only once it has the whole body.
async fn upstream() -> SocketAddr {
    serve(Router::new().fallback(async |body: String| body)).await
}

#[tokio::test]
async fn callers_who_hang_up_in_their_upload_do_not_open_a_proxys_breaker() {
    let (upstream, breaker) = (upstream().await, builder().build().unwrap());
    let (client, errors) = (breaker.for_client().layer(client()), Arc::new(AtomicUsize::new(0)));
    let seen = errors.clone();
    let forward = move |mut request: Request| async move {
        *request.uri_mut() = format!("http://{upstream}/").parse().unwrap();
        // In a task, so that the call is not just cancelled when its caller leaves.
        let call = async move { client.oneshot(request).await.inspect_err(|_| _ = seen.fetch_add(1, SeqCst)) };
        tokio::spawn(call).await.unwrap().map_or(StatusCode::BAD_GATEWAY, |response| response.status())
    };
    let proxy = serve(Router::new().fallback(forward)).await;
    for caller in 1..=20 {
        let mut socket = TcpStream::connect(proxy).await.unwrap();
        socket.write_all(b"POST / HTTP/1.1\r\nhost: shop\r\ncontent-length: 1000\r\n\r\nfour").await.unwrap();
        until(|| breaker.stats().admitted == caller).await;
        drop(socket);
        until(|| errors.load(SeqCst) as u64 == caller).await;
    }
    assert_eq!((breaker.state(), fetch(proxy, "/").await.status()), (Closed, StatusCode::OK));
}

#[tokio::test]
async fn request_that_cannot_be_sent_is_the_callers_fault() {
    let upstream = upstream().await;
    let post = || Request::post(format!("http://{upstream}/"));
    let broken = || Body::from_stream(stream::iter([Ok("four"), Err(io::Error::other("gone"))]));
    let short = Body::from_stream(stream::iter([Ok::<_, io::Error>("four")]));
    for (case, is_http2, request) in [
        ("broken body", false, post().body(broken())),
        ("broken body over HTTP/2", true, post().body(broken())),
        ("short body", false, post().header("content-length", 1000).body(short)),
        ("relative URI", false, Request::get("/").body(Body::empty())),
        ("other scheme", false, Request::get(format!("ftp://{upstream}/")).body(Body::empty())),
        ("other version", false, post().version(Version::HTTP_2).body(Body::empty())),
    ] {
        let (judges, client) = (Judges::new(), Client::builder(TokioExecutor::new()).http2_only(is_http2).build_http());
        let result = judges.client().layer(client).oneshot(request.unwrap()).await;
        assert_eq!((result.is_err(), judges.verdicts()), (true, CALLERS_FAULT), "{case}: {result:?}");
    }
}

#[tokio::test]
async fn upstream_that_hangs_up_or_speaks_nonsense_is_at_fault() {
    for answer in ["", "nonsense\r\n\r\n"] {
        let (listener, upstream) = listen().await;
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
            socket.write_all(answer.as_bytes()).await.unwrap();
        });
        let judges = Judges::new();
        judges.client().layer(client()).oneshot(request(upstream, "/")).await.unwrap();
        assert_eq!(judges.verdicts(), BACKENDS_FAULT, "{answer:?}");
    }
}
