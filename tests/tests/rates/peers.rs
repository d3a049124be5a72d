//! The peer's address under each server, over loopback sockets.

use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::ServiceBuilder;
use tower_weir::key::{self, WhenMissing};
use tower_weir::{Quota, RateLimitLayer};
use weir_tests::loopback::listen;
use weir_tests::{Backend, get};

use crate::support::{Front, HOUR};

fn once_for_each_address() -> RateLimitLayer {
    let builder = RateLimitLayer::builder().key(key::address()).when_key_missing(WhenMissing::Skip);
    builder.quota(Quota::exact(1, HOUR)).build().unwrap()
}

/// One HTTP/2 request on a connection of its own, which claims to come from elsewhere.
async fn call(server: SocketAddr, content_type: &str) -> Response<Incoming> {
    let socket = TokioIo::new(TcpStream::connect(server).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    let request = Request::post(format!("http://{server}/")).header("content-type", content_type);
    sender.send_request(request.header("x-forwarded-for", "192.0.2.7").body(String::new()).unwrap()).await.unwrap()
}

async fn assert_second_connection_is_refused(server: SocketAddr, layer: &RateLimitLayer) {
    assert_eq!(call(server, "text/plain").await.status(), 200);
    assert_eq!(call(server, "text/plain").await.status(), 429);
    assert_eq!(layer.limiter().status(Ipv4Addr::LOCALHOST)[0].remaining, 0);
}

fn app(layer: &RateLimitLayer) -> Router {
    Router::new().route("/", axum::routing::post("ok")).layer(layer.clone())
}

#[tokio::test]
async fn axum_gives_the_peer() {
    let ((listener, server), layer) = (listen().await, once_for_each_address());
    tokio::spawn(axum::serve(listener, app(&layer).into_make_service_with_connect_info::<SocketAddr>()).into_future());
    assert_second_connection_is_refused(server, &layer).await;
}

#[tokio::test]
async fn hyper_gives_the_peer_through_an_extension() {
    let ((listener, server), layer) = (listen().await, once_for_each_address());
    let limited = ServiceBuilder::new().layer(layer.clone()).service(Backend::default());
    tokio::spawn(async move {
        while let Ok((socket, peer)) = listener.accept().await {
            let with_peer = ServiceBuilder::new().map_request(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                request
            });
            let service = TowerToHyperService::new(with_peer.service(limited.clone()));
            tokio::spawn(async {
                auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await
            });
        }
    });
    assert_second_connection_is_refused(server, &layer).await;
}

#[tokio::test]
async fn tonic_gives_the_peer() {
    let ((listener, server), layer) = (listen().await, once_for_each_address());
    let router = Server::builder().layer(layer.clone()).add_routes(Routes::default());
    tokio::spawn(router.serve_with_incoming(TcpIncoming::from(listener)));
    for expected in [tonic::Code::Unimplemented, tonic::Code::ResourceExhausted] {
        let status = tonic::Status::from_header_map(call(server, "application/grpc").await.headers());
        assert_eq!(status.unwrap().code(), expected);
    }
    assert_eq!(layer.limiter().status(Ipv4Addr::LOCALHOST)[0].remaining, 0);
}

#[tokio::test]
async fn a_server_without_peer_addresses_answers_500_and_logs_the_mend_once() {
    weir_tests::log::start();
    let (layer, (listener, server)) = (once_for_each_address(), listen().await);
    tokio::spawn(axum::serve(listener, app(&layer)).into_future());
    assert_eq!(call(server, "text/plain").await.status(), 500);
    assert_eq!(layer.statuses([get(&[]), get(&[])]).await, [500, 500]);
    let log = weir_tests::log::take().join("\n");
    assert!(log.lines().count() == 1 && log.contains("into_make_service_with_connect_info"), "{log}");
}
