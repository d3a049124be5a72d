//! The gRPC fallback.

use bytes::Bytes;
use tonic::Code;
use tonic::transport::Server;
use tower::Layer;
use tower_weir::DegradeLayer;
use tower_weir::degrade::Switch;
use weir_tests::grpc::{self, Echo, say};
use weir_tests::{Backend, get, send};

fn with_fallback() -> DegradeLayer {
    let builder = DegradeLayer::builder().fallback(|_, _| http::Response::new("for HTTP only".into()));
    builder.grpc_fallback(|_, cause| Bytes::from(format!("{cause:?}"))).build().unwrap()
}

#[tokio::test]
async fn tonic_client_reads_the_fallback_of_a_server_or_of_its_own_channel() {
    for is_on_server in [true, false] {
        let (layer, idle) = (with_fallback(), DegradeLayer::builder().build().unwrap());
        let (ours, theirs) = if is_on_server { (&idle, &layer) } else { (&layer, &idle) };
        let (incoming, channel) = grpc::listen().await;
        tokio::spawn(Server::builder().layer(theirs.clone()).serve_with_incoming(Echo, incoming));
        let channel = ours.for_client().layer(channel);

        let covered = say(channel.clone(), "early 14").await.unwrap();
        assert_eq!(covered.metadata().get("x-degraded").unwrap(), "fallback");
        assert_eq!(covered.into_inner(), "Failure");
        assert_eq!(say(channel.clone(), "early 5").await.unwrap_err().code(), Code::NotFound);
        assert_eq!(say(channel.clone(), "late 14").await.unwrap_err().code(), Code::Unavailable);
        layer.set_switch(Switch::Off);
        assert_eq!(say(channel, "hello").await.unwrap().into_inner(), "SwitchedOff");
    }
}

#[tokio::test(start_paused = true)]
async fn grpc_web_gets_its_trailers_in_the_body_and_its_text_form_a_refusal() {
    use http_body_util::BodyExt;

    let layer = with_fallback();
    layer.set_switch(Switch::Off);
    let call = |content_type| send(&layer.layer(Backend::default()), get(&[("content-type", content_type)]));
    let body = call("application/grpc-web+proto").await.unwrap().collect().await.unwrap();
    assert!(body.trailers().is_none());
    assert_eq!(body.to_bytes(), &b"\0\0\0\0\x0bSwitchedOff\x80\0\0\0\x0fgrpc-status:0\r\n"[..]);
    assert_eq!(call("application/grpc-web-text").await.unwrap().headers()["grpc-status"], "14");
}
