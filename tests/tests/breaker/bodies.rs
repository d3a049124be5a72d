//! HTTP bodies that break after a good head.

use std::io;

use axum::body::Body;
use futures_util::stream;
use http::Response;
use http_body_util::BodyExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::advance;
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::circuit_breaker::CircuitState::{Closed, Open};
use tower_weir_policy::Policy;
use weir_tests::loopback::{client, listen, request};
use weir_tests::{SECOND, get};

use crate::rig::builder;

fn stream_that(breaks: bool) -> io::Result<Response<Body>> {
    let last = if breaks { Err(io::Error::other("cut")) } else { Ok("end") };
    Ok(Response::new(Body::from_stream(stream::iter([Ok("start"), last]))))
}

#[tokio::test]
async fn upstream_that_cuts_every_stream_opens_a_breaker_that_judges_bodies() {
    let (listener, upstream) = listen().await;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\nfour").await.unwrap();
        }
    });
    for (settings, admitted) in [(builder(), 30), (builder().judge_body(), 20)] {
        let breaker = settings.open_for(3600 * SECOND).build().unwrap();
        for _ in 0..30 {
            if let Ok(response) = breaker.for_client().layer(client()).oneshot(request(upstream, "/")).await {
                assert!(response.collect().await.is_err());
            }
        }
        assert_eq!(breaker.stats().admitted, admitted);
    }
}

#[tokio::test(start_paused = true)]
async fn body_that_is_whole_long_or_dropped_is_a_success() {
    for is_read in [true, false] {
        let breaker = builder().judge_body().slow_call(SECOND).minimum_calls(3).failure_rate(0.3).build().unwrap();
        let call = async |breaks| breaker.layer(service_fn(async |_| stream_that(breaks))).oneshot(get(&[])).await;
        for _ in 0..3 {
            let response = call(false).await.unwrap();
            advance(60 * SECOND).await;
            if is_read {
                response.collect().await.unwrap();
            }
        }
        // One failure in four calls, and then two in five.
        for state in [Closed, Open] {
            assert!(call(true).await.unwrap().collect().await.is_err());
            assert_eq!(breaker.state(), state);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn policy_can_judge_bodies() {
    let text = "version = 1\n[stacks.api]\ncircuit_breaker = { consecutive_failures = 1, judge_body = true }";
    let policy = Policy::builder().load(text).unwrap();
    let service = policy.stack("api").unwrap().layer(service_fn(|_| std::future::ready(stream_that(true))));
    assert!(service.clone().oneshot(get(&[])).await.unwrap().collect().await.is_err());
    assert_eq!(service.oneshot(get(&[])).await.unwrap().status(), 503);
}
