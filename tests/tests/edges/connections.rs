//! The cap on open connections.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::ServiceExt;
use tower_weir::connections::{ConnectionLimit, ConnectionPermit};
use tower_weir::{Enforcement, Reason, key};
use weir_tests::grpc;
use weir_tests::loopback::{listen, until};

fn limit(total: usize, per_address: usize) -> ConnectionLimit {
    ConnectionLimit::builder().limit(total).limit_per_address(per_address).build().unwrap()
}

fn admit(limit: &ConnectionLimit, address: &str) -> Result<ConnectionPermit, Reason> {
    limit.admit(address.parse().unwrap()).map_err(|rejection| rejection.reason())
}

fn peer_of<B>(request: &http::Request<B>) -> String {
    format!("peer={:?}", key::address().of(request))
}

/// The raw reply, which is empty if the server closes the connection first.
async fn fetch(server: SocketAddr) -> String {
    let mut stream = TcpStream::connect(server).await.unwrap();
    let mut reply = String::new();
    _ = stream.write_all(b"GET / HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n").await;
    _ = stream.read_to_string(&mut reply).await;
    reply
}

async fn one_silent_connection_fills_the_cap(limit: &ConnectionLimit, server: SocketAddr) {
    let silent = TcpStream::connect(server).await.unwrap();
    until(|| limit.stats().in_flight == 1).await;
    assert_eq!(fetch(server).await, "");
    assert_eq!(limit.stats().refused, 1);
    drop(silent);
    until(|| limit.stats().in_flight == 0).await;
}

#[tokio::test]
async fn axum_is_capped_and_still_knows_the_peer() {
    let limit = limit(10, 1);
    let listener = limit.listener(listen().await.0);
    let server = listener.local_addr().unwrap();
    let app = axum::Router::new().fallback(async |request: axum::extract::Request| peer_of(&request));
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener.into_axum(), app).into_future());

    one_silent_connection_fills_the_cap(&limit, server).await;
    assert!(fetch(server).await.ends_with("peer=Some(127.0.0.1)"));
}

#[tokio::test]
async fn hyper_is_capped_and_still_knows_the_peer() {
    let limit = limit(1, 10);
    let mut listener = limit.listener(listen().await.0);
    let server = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let (connection, peer) = listener.accept().await;
            let service = hyper::service::service_fn(move |mut request| async move {
                request.extensions_mut().insert(peer);
                Ok::<_, Infallible>(http::Response::new(peer_of(&request)))
            });
            tokio::spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(connection), service),
            );
        }
    });

    one_silent_connection_fills_the_cap(&limit, server).await;
    assert!(fetch(server).await.ends_with("peer=Some(127.0.0.1)"));
}

#[tokio::test]
async fn tonic_is_capped_and_still_knows_the_peer() {
    let limit = limit(10, 1);
    let listener = limit.listener(listen().await.0);
    let server = listener.local_addr().unwrap();
    let service = grpc::Echo.map_request(|request: http::Request<tonic::body::Body>| {
        assert_eq!(peer_of(&request), "peer=Some(127.0.0.1)");
        request
    });
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, listener));

    one_silent_connection_fills_the_cap(&limit, server).await;
    assert_eq!(grpc::say(grpc::channel(server), "hello").await.unwrap().into_inner(), "hello");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn accept_errors_neither_spin_nor_end_the_listener() {
    use std::os::fd::AsFd;

    let (limit, socket) = (limit(1, 1), listen().await.0);
    let same_socket = std::net::TcpStream::from(socket.as_fd().try_clone_to_owned().unwrap());
    let mut listener = limit.listener(socket);
    // On Linux this stops the listening, and every `accept` fails at once.
    same_socket.shutdown(std::net::Shutdown::Read).unwrap();
    let start = std::time::Instant::now();
    let accepting = tokio::spawn(async move { listener.accept().await.1 });
    until(|| limit.accept_errors() >= 6).await;
    assert!(start.elapsed() >= weir_tests::MILLISECOND * (5 + 10 + 20 + 40 + 80));

    let revived = tokio::net::TcpSocket::from_std_stream(same_socket).listen(8).unwrap();
    let client = TcpStream::connect(revived.local_addr().unwrap()).await.unwrap();
    assert_eq!(accepting.await.unwrap(), client.local_addr().unwrap());
}

#[test]
fn one_address_cannot_take_the_places_of_others() {
    let limit = limit(3, 2);
    let _held = ["192.0.2.1", "192.0.2.1", "192.0.2.2"].map(|address| admit(&limit, address).unwrap());
    assert_eq!(admit(&limit, "192.0.2.1").unwrap_err(), Reason::KeyConcurrencyExceeded);
    assert_eq!(admit(&limit, "192.0.2.3").unwrap_err(), Reason::OverConcurrency);
    let stats = limit.stats();
    assert_eq!((stats.admitted, stats.refused, stats.in_flight, stats.keys), (3, 2, 3, 2));
    assert_eq!(limit.pressure().level(), 1.0);
}

#[test]
fn ipv6_is_grouped_by_prefix_and_a_mapped_address_is_its_ipv4() {
    let limit = limit(10, 1);
    let _held =
        ["2001:db8::1", "2001:db8:0:1::1", "192.0.2.1", "::ffff:192.0.2.2"].map(|ip| admit(&limit, ip).unwrap());
    assert!(admit(&limit, "2001:db8::2").is_err());
    assert!(admit(&limit, "::ffff:192.0.2.1").is_err());

    let wide = ConnectionLimit::builder().limit(10).limit_per_address(1).ipv6_prefix(48).build().unwrap();
    let _held = admit(&wide, "2001:db8::1").unwrap();
    assert!(admit(&wide, "2001:db8:0:1::1").is_err());
}

#[test]
fn addresses_are_tracked_only_while_they_hold_a_connection() {
    let limit = limit(5000, 1);
    let held: Vec<_> = (0..20_000_u32).filter_map(|n| limit.admit(IpAddr::from(n.to_be_bytes())).ok()).collect();
    assert_eq!((held.len(), limit.stats().keys), (5000, 5000));
    drop(held);
    assert_eq!((limit.stats().in_flight, limit.stats().keys), (0, 0));
}

#[test]
fn setters_count_the_connections_that_are_open() {
    let limit = ConnectionLimit::builder().limit(2).build().unwrap();
    let _held = [admit(&limit, "192.0.2.1").unwrap(), admit(&limit, "192.0.2.1").unwrap()];
    limit.clone().set_limit(3);
    limit.set_limit_per_address(2);
    assert_eq!(admit(&limit, "192.0.2.1").unwrap_err(), Reason::KeyConcurrencyExceeded);
    assert!(admit(&limit, "192.0.2.2").is_ok());
    limit.set_limit(0);
    assert_eq!(admit(&limit, "192.0.2.2").unwrap_err(), Reason::OverConcurrency);
}

#[test]
fn shadow_counts_and_off_does_not() {
    let limit = ConnectionLimit::builder().limit(0).enforcement(Enforcement::Shadow).build().unwrap();
    assert!(admit(&limit, "192.0.2.1").is_ok());
    limit.set_enforcement(Enforcement::Off);
    assert!(admit(&limit, "192.0.2.1").is_ok());
    let stats = limit.stats();
    assert_eq!((stats.admitted, stats.would_refuse, stats.refused), (2, 1, 0));
}

#[test]
fn wrong_settings_are_named() {
    assert_eq!(ConnectionLimit::builder().build().unwrap_err().setting(), "limit");
    assert_eq!(ConnectionLimit::builder().limit(1).ipv6_prefix(129).build().unwrap_err().setting(), "ipv6_prefix");
}

#[test]
fn ipv4_clients_behind_a_translator_or_tunnel_have_one_cap_each() {
    let limit = limit(10, 1);
    let _held = ["64:ff9b::192.0.2.7", "64:ff9b::192.0.2.8"].map(|peer| admit(&limit, peer).unwrap());
    for peer in ["192.0.2.7", "2002:c000:207:1::1", "2002:c000:208:2::1", "2001:0:c633:6401:8000:63bf:3fff:fdf8"] {
        assert_eq!(admit(&limit, peer).unwrap_err(), Reason::KeyConcurrencyExceeded, "{peer}");
    }
}
