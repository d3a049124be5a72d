//! Each layer on each kind of service.

use std::io;

use axum::Router;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tonic::transport::Server;
use tonic::{Code, Status};
use tower::{Layer, ServiceExt, service_fn};
use tower_weir::{DegradeLayer, Reason, Rejection};
use weir_tests::grpc::{self, Echo, say};
use weir_tests::loopback::{client, fetch, listen, request, serve};
use weir_tests::{Backend, text};

fn assert_refused(status: Status, reason: Reason) {
    let code = if reason == Reason::RateExceeded { Code::ResourceExhausted } else { Code::Unavailable };
    assert_eq!(status.code(), code, "{reason}");
    assert!(status.metadata().contains_key("grpc-retry-pushback-ms"), "{reason}");
}

#[tokio::test]
async fn each_layer_guards_a_hyper_server() {
    each_layer!(|layer, shut, reason| {
        let (listener, server) = listen().await;
        let service = TowerToHyperService::new(layer.layer(Backend::default()));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let connections = hyper::server::conn::http1::Builder::new();
                tokio::spawn(connections.serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        assert_eq!(text(fetch(server, "/").await).await, "ok");
        shut();
        let refusal = fetch(server, "/").await;
        assert_eq!(refusal.status(), reason.status());
        assert!(text(refusal).await.contains(reason.as_str()), "{reason}");
    });
}

#[tokio::test]
async fn each_layer_refuses_a_hyper_client_with_an_error() {
    each_layer!(|layer, shut, reason| {
        let backend = Backend::default();
        let server = serve(backend.clone()).await;
        let client = layer.for_client().layer(client());
        assert_eq!(text(client.clone().oneshot(request(server, "/")).await.unwrap()).await, "ok");
        shut();
        let error = client.oneshot(request(server, "/")).await.unwrap_err();
        let rejection = Rejection::find(error.as_ref()).unwrap();
        assert_eq!((rejection.reason(), rejection.layer(), backend.calls()), (reason, layer.name(), 1));
    });
}

#[tokio::test]
async fn each_layer_guards_a_whole_tonic_server() {
    each_layer!(|layer, shut, reason| {
        let (incoming, channel) = grpc::listen().await;
        tokio::spawn(Server::builder().layer(layer.clone()).add_service(Echo).serve_with_incoming(incoming));
        assert_eq!(say(channel.clone(), "hello").await.unwrap().into_inner(), "hello");
        shut();
        assert_refused(say(channel, "hello").await.unwrap_err(), reason);
    });
}

#[tokio::test]
async fn each_layer_guards_one_tonic_service() {
    each_layer!(|layer, shut, reason| {
        let (incoming, channel) = grpc::listen().await;
        tokio::spawn(Server::builder().add_service(layer.layer(Echo)).serve_with_incoming(incoming));
        assert_eq!(say(channel.clone(), "late 5").await.unwrap_err().code(), Code::NotFound);
        shut();
        assert_refused(say(channel, "hello").await.unwrap_err(), reason);
    });
}

#[tokio::test]
async fn each_layer_refuses_on_a_tonic_channel_with_a_status() {
    each_layer!(|layer, shut, reason| {
        let channel = layer.for_client().layer(grpc::echo_server().await);
        assert_eq!(say(channel.clone(), "hello").await.unwrap().into_inner(), "hello");
        shut();
        assert_refused(say(channel, "hello").await.unwrap_err(), reason);
    });
}

#[tokio::test]
async fn refused_grpc_route_in_an_axum_router_gets_a_status_and_no_body() {
    each_layer!(|layer, shut, reason| {
        // The layer further out must pass on that the body is over before it starts.
        let outer = DegradeLayer::builder().build().unwrap();
        let server = serve(Router::new().route_service(grpc::PATH, Echo).layer(layer.clone()).layer(outer)).await;
        shut();
        assert_refused(say(grpc::channel(server), "hello").await.unwrap_err(), reason);

        let call = http::Request::post(grpc::PATH).header("content-type", "application/grpc");
        let response = grpc::channel(server).oneshot(call.body(Default::default()).unwrap()).await.unwrap();
        assert!(response.status() == 200 && response.headers().contains_key("grpc-status"));
        assert!(http_body::Body::is_end_stream(response.body()));
    });
}

#[tokio::test]
async fn each_admitting_layer_guards_a_service_that_is_not_http() {
    each_admitting_layer!([builder_for::<u32, u32>()], |layer, shut, reason| {
        let halve = service_fn(async |n: u32| if n == 7 { Err(io::Error::other("odd")) } else { Ok(n / 2) });
        let service = layer.layer(halve);
        assert_eq!(service.clone().oneshot(8).await.unwrap(), 4);
        assert!(service.clone().oneshot(7).await.unwrap_err().is::<io::Error>());
        shut();
        let error = service.oneshot(8).await.unwrap_err();
        assert_eq!(error.downcast_ref().map(Rejection::reason), Some(reason));
    });
}
