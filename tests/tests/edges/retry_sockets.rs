//! Retries with hyper's client and tonic's channel, whose bodies cannot be cloned.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_weir::retry::{ReplayBody, RetryPolicy};
use tower_weir::{Quota, RateLimitLayer};
use weir_tests::loopback::{listen, until};
use weir_tests::{MILLISECOND, SECOND, grpc, text};

#[derive(Clone, Copy)]
enum FirstRequest {
    Served,
    RefusedUnread,
    RefusedOnceRead,
}

/// Echoes each request's body, apart from the first.
fn serve(listener: TcpListener, first: FirstRequest) -> SocketAddr {
    let (address, is_first) = (listener.local_addr().unwrap(), Arc::new(AtomicBool::new(true)));
    let app = axum::Router::new().fallback(async move |body: Body| {
        let read = async || body.collect().await.unwrap().to_bytes();
        match (is_first.swap(false, SeqCst), first) {
            (true, FirstRequest::RefusedUnread) => (StatusCode::SERVICE_UNAVAILABLE, Bytes::new()),
            (true, FirstRequest::RefusedOnceRead) => (StatusCode::SERVICE_UNAVAILABLE, read().await),
            _ => (StatusCode::OK, read().await),
        }
    });
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

async fn send(policy: RetryPolicy, http2: bool, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
    policy.layer(Client::builder(TokioExecutor::new()).http2_only(http2).build_http()).oneshot(request).await
}

fn put(server: SocketAddr, body: Body) -> Request<Body> {
    Request::put(format!("http://{server}/")).body(body).unwrap()
}

fn chunks(chunks: &'static [&'static str]) -> Body {
    Body::from_stream(stream::iter(chunks).map(|chunk| Ok::<_, Infallible>(*chunk)))
}

fn policy() -> RetryPolicy {
    RetryPolicy::builder().backoff(10 * MILLISECOND).build().unwrap()
}

#[tokio::test]
async fn hyper_sends_the_same_body_again() {
    for http2 in [false, true] {
        for body in [Body::from("one two"), chunks(&["one", " ", "two"])] {
            let server = serve(listen().await.0, FirstRequest::RefusedOnceRead);
            let response = send(policy(), http2, put(server, body)).await.unwrap();
            assert_eq!((response.status(), text(response).await.as_str()), (StatusCode::OK, "one two"));
        }
    }
}

#[tokio::test]
async fn a_stream_refused_halfway_is_replayed_and_then_goes_on() {
    for http2 in [false, true] {
        let (server, policy) = (serve(listen().await.0, FirstRequest::RefusedUnread), policy());
        let (finish, rest) = oneshot::channel();
        let body = Body::from_stream(stream::iter([Ok("early ")]).chain(stream::once(rest)));
        let reply = tokio::spawn(send(policy.clone(), http2, put(server, body)));
        until(|| policy.stats().retries == 1).await;
        finish.send("late").unwrap();
        assert_eq!(text(reply.await.unwrap().unwrap()).await, "early late");
    }
}

#[tokio::test]
async fn a_body_over_the_limit_is_sent_whole_but_only_once() {
    let server = serve(listen().await.0, FirstRequest::RefusedOnceRead);
    let policy = RetryPolicy::builder().max_body_bytes(128).build().unwrap();
    let response = send(policy.clone(), false, put(server, chunks(&["a", "b", "c", "d", "e"]))).await.unwrap();
    assert_eq!((response.status().as_u16(), text(response).await.as_str()), (503, "abcde"));
    assert_eq!((policy.stats().retries, policy.stats().body_lost), (0, 1));
}

#[tokio::test]
async fn a_body_that_fails_is_not_sent_again_cut_short() {
    let (server, policy) = (serve(listen().await.0, FirstRequest::Served), policy());
    let body = Body::from_stream(stream::iter([Ok("half"), Err(std::io::Error::other("disk failed"))]));
    assert!(send(policy.clone(), false, put(server, body)).await.is_err());
    assert_eq!(policy.stats().retries, 0);
}

#[tokio::test(start_paused = true)]
async fn trailers_are_replayed() {
    let trailers = HeaderMap::from_iter([("checksum".parse().unwrap(), 7.into())]);
    let frames = [Frame::data(Bytes::from("data")), Frame::trailers(trailers)].map(Ok::<_, Infallible>);
    let server = service_fn(async |request: Request<ReplayBody<_>>| {
        assert_eq!(request.into_body().collect().await?.trailers().unwrap()["checksum"], "7");
        Ok::<_, BoxError>(Response::builder().status(503).body(())?)
    });
    let policy = policy();
    policy.layer(server).oneshot(Request::new(StreamBody::new(stream::iter(frames)))).await.unwrap();
    assert_eq!(policy.stats().retries, 2);
}

#[tokio::test]
async fn a_post_whose_connection_was_refused_is_sent_when_the_server_is_up() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    // Nothing of the body has been read, so its size does not matter.
    let policy = RetryPolicy::builder().max_attempts(10).max_body_bytes(0).build().unwrap();
    let order = Request::post(format!("http://{}/", socket.local_addr().unwrap())).body(Body::from("order")).unwrap();
    let reply = tokio::spawn(send(policy.clone(), false, order));
    until(|| policy.stats().retries > 0).await;
    serve(socket.listen(8).unwrap(), FirstRequest::Served);
    assert_eq!(text(reply.await.unwrap().unwrap()).await, "order");
}

/// Counts orders, and redirects each to a port that refuses connections for as long as the socket lives.
async fn shop() -> (SocketAddr, Arc<AtomicUsize>, TcpSocket) {
    let (closed, orders) = (TcpSocket::new_v4().unwrap(), Arc::new(AtomicUsize::new(0)));
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (receipt, count) = (format!("http://{}/", closed.local_addr().unwrap()), orders.clone());
    let app = axum::Router::new().fallback(async move |_: Bytes| {
        count.fetch_add(1, SeqCst);
        axum::response::Redirect::to(&receipt)
    });
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, app).into_future());
    (address, orders, closed)
}

/// Sends a request, and then a GET for the `Location` of its reply.
async fn follow<S, B>(client: S, request: Request<ReplayBody<Body>>) -> Result<Response<B>, BoxError>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>> + Clone,
{
    let response = client.clone().oneshot(request.map(Body::new)).await.map_err(Into::<BoxError>::into)?;
    let next = Request::get(response.headers()["location"].as_bytes()).body(Body::empty())?;
    client.oneshot(next).await.map_err(Into::into)
}

#[tokio::test]
async fn a_post_is_not_sent_again_when_the_target_of_its_redirect_refuses_the_connection() {
    for http2 in [false, true] {
        for (method, body, sent) in [("POST", "order", 1), ("POST", "", 1), ("PUT", "order", 3)] {
            let (server, orders, _closed) = shop().await;
            let client = Client::builder(TokioExecutor::new()).http2_only(http2).build_http::<Body>();
            let client = policy().layer(service_fn(move |request| follow(client.clone(), request)));
            let order = Request::builder().method(method).uri(format!("http://{server}/")).body(Body::from(body));
            assert!(client.oneshot(order.unwrap()).await.is_err());
            assert_eq!(orders.load(SeqCst), sent, "{method} {body:?}");
        }
    }
}

#[tokio::test]
async fn a_post_of_an_empty_stream_is_not_sent_again_after_a_redirect() {
    let (server, orders, _closed) = shop().await;
    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    let client = policy().layer(service_fn(move |request| follow(client.clone(), request)));
    let nothing = Body::from_stream(stream::empty::<Result<Bytes, Infallible>>());
    let order = Request::post(format!("http://{server}/")).header("content-length", 0).body(nothing).unwrap();
    assert!(client.oneshot(order).await.is_err());
    assert_eq!(orders.load(SeqCst), 1);
}

#[tokio::test]
async fn a_post_is_not_sent_again_when_a_local_limit_stops_its_redirect() {
    let (server, orders, _closed) = shop().await;
    let limit = RateLimitLayer::builder().quota(Quota::exact(1, 8 * SECOND)).build().unwrap();
    let client = limit.for_client().layer(Client::builder(TokioExecutor::new()).build_http::<Body>());
    let policy = policy();
    let client = policy.layer(service_fn(move |request| follow(client.clone(), request)));
    let order = Request::post(format!("http://{server}/")).body(Body::from("order")).unwrap();
    assert!(client.oneshot(order).await.is_err());
    assert_eq!((orders.load(SeqCst), policy.stats().retries), (1, 0));
}

#[tokio::test]
async fn an_empty_post_is_tried_again_while_its_connection_is_refused() {
    let (socket, policy) = (TcpSocket::new_v4().unwrap(), policy());
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let order = Request::post(format!("http://{}/", socket.local_addr().unwrap())).body(Body::empty()).unwrap();
    assert!(send(policy.clone(), false, order).await.is_err());
    assert_eq!(policy.stats().retries, 2);
}

#[tokio::test]
async fn a_post_whose_connection_broke_is_not_sent_again() {
    let (listener, policy) = (listen().await.0, policy());
    let order = Request::post(format!("http://{}/", listener.local_addr().unwrap())).body(Body::empty()).unwrap();
    let reply = tokio::spawn(send(policy.clone(), false, order));
    listener.accept().await.unwrap().0.readable().await.unwrap();
    assert!(reply.await.unwrap().is_err());
    assert_eq!(policy.stats().retries, 0);
}

#[tokio::test]
async fn tonic_waits_out_the_pushback_of_a_rate_limit() {
    let (incoming, channel) = grpc::listen().await;
    let limit = RateLimitLayer::builder().quota(Quota::exact(1, 100 * MILLISECOND)).build().unwrap();
    let service = limit.layer(grpc::Echo);
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));

    let policy = RetryPolicy::builder().repeatable_if(|head| head.uri().path() == grpc::PATH).build().unwrap();
    let transport = ServiceBuilder::new()
        .layer(policy.clone())
        .map_request(|request: Request<ReplayBody<tonic::body::Body>>| request.map(tonic::body::Body::new))
        .service(channel);
    // On a busy machine two calls may fall further apart than the period, so go on until one is refused.
    for _ in 0..100 {
        let reply = tokio::spawn(grpc::say(transport.clone(), "hello")).await.unwrap().unwrap();
        if policy.stats().retries > 0 {
            assert_eq!(reply.into_inner(), "hello");
            return assert_eq!(limit.stats().refused, 1);
        }
    }
    panic!("no call was refused");
}
