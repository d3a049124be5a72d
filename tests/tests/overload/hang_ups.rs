//! HTTP/1 callers who hang up while they wait, over real sockets.

use std::time::Duration;

use axum::Router;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tower_weir::ConcurrencyLimitLayer;
use weir_tests::SECOND;
use weir_tests::loopback::{serve, until};

/// Queues a POST of which `sent` of `length` bytes have come, and hangs up. The only slot is taken for good.
async fn hang_up_while_queued(max_wait: Duration, sent: usize, length: usize) -> ConcurrencyLimitLayer {
    let layer = ConcurrencyLimitLayer::builder().limit(1).queue(10, max_wait).build().unwrap();
    let server = serve(Router::new().fallback(std::future::pending::<()>).layer(layer.clone())).await;
    let post = async |sent, length| {
        let request = format!("POST / HTTP/1.1\r\nhost: shop\r\ncontent-length: {length}\r\n\r\n{}", "x".repeat(sent));
        let mut stream = TcpStream::connect(server).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    };
    let _running = post(0, 0).await;
    until(|| layer.stats().in_flight == 1).await;
    let waiting = post(sent, length).await;
    until(|| layer.stats().waiting == 1).await;
    drop(waiting);
    until(|| layer.stats().waiting == 0).await;
    layer
}

#[tokio::test]
async fn a_caller_whose_whole_request_was_read_loses_its_place_at_once() {
    for length in [0, 100] {
        assert_eq!(hang_up_while_queued(3600 * SECOND, length, length).await.stats().refused, 0);
    }
}

#[tokio::test]
async fn a_caller_whose_body_is_unread_keeps_its_place_until_the_longest_wait() {
    let layer = hang_up_while_queued(2 * SECOND, 30_000, 60_000).await;
    until(|| layer.stats().refused == 1).await;
}
