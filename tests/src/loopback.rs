//! A real HTTP server on loopback, and hyper's client to call it.

use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tower::Service;

/// A listener on a free port, and its address.
pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let address = listener.local_addr().expect("a bound address");
    (listener, address)
}

/// Serves HTTP/1 and HTTP/2 until the test's runtime ends.
pub async fn serve<S>(service: S) -> SocketAddr
where
    S: Service<Request, Response: IntoResponse, Error = std::convert::Infallible, Future: Send + 'static>,
    S: Clone + Send + Sync + 'static,
{
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback_service(service)).into_future());
    address
}

/// An HTTP/1 client with connections of its own.
pub fn client() -> Client<HttpConnector, Body> {
    Client::builder(TokioExecutor::new()).build_http()
}

/// A GET of `path` on that server.
pub fn request(server: SocketAddr, path: &str) -> Request {
    Request::get(format!("http://{server}{path}")).body(Body::empty()).expect("a valid path")
}

/// Gets `path` over a new connection.
pub async fn fetch(server: SocketAddr, path: &str) -> http::Response<hyper::body::Incoming> {
    client().request(request(server, path)).await.expect("a response")
}

/// Waits in real time for what another task will bring about, and fails after 30 s.
pub async fn until(is_so: impl Fn() -> bool) {
    let wait = async {
        while !is_so() {
            tokio::time::sleep(crate::MILLISECOND).await;
        }
    };
    tokio::time::timeout(30 * crate::SECOND, wait).await.expect("it never came about");
}
