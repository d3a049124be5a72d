//! A tonic service and client whose messages are plain text, so that they need no generated code.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes};
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::uri::PathAndQuery;
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};
use tower::{BoxError, Service, service_fn};

/// The path of [`Echo`]'s one method.
pub const PATH: &str = "/test.Echo/Say";

#[derive(Clone, Copy)]
struct Text;

impl Codec for Text {
    type Encode = String;
    type Decode = String;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Text {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, text: String, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(text.as_bytes());
        Ok(())
    }
}

impl Decoder for Text {
    type Item = String;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<String>, Status> {
        Ok(Some(String::from_utf8_lossy(&buffer.copy_to_bytes(buffer.remaining())).into_owned()))
    }
}

/// Echoes a message. `early 14` fails with that code in the headers, and `late 14` in the trailers.
#[derive(Clone, Copy, Debug)]
pub struct Echo;

impl tonic::server::NamedService for Echo {
    const NAME: &'static str = "test.Echo";
}

impl<B: http_body::Body<Error: Into<BoxError> + Send> + Send + 'static> Service<http::Request<B>> for Echo {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let method = service_fn(|request: Request<String>| async move {
            let failure = |code: &str| Status::new(Code::from_bytes(code.as_bytes()), "as asked");
            let message = request.into_inner();
            let replies = match message.split_once(' ') {
                Some(("early", code)) => return Err(failure(code)),
                Some(("late", code)) => vec![Ok(message.clone()), Err(failure(code))],
                _ => vec![Ok(message)],
            };
            Ok(Response::new(stream::iter(replies)))
        });
        Box::pin(async move { Ok(tonic::server::Grpc::new(Text).server_streaming(method, request).await) })
    }
}

/// What a tonic server needs to listen on a free port, and a channel to it.
pub async fn listen() -> (TcpIncoming, Channel) {
    let (listener, address) = crate::loopback::listen().await;
    (TcpIncoming::from(listener).with_nodelay(Some(true)), channel(address))
}

/// A channel to a new tonic server of a bare [`Echo`].
pub async fn echo_server() -> Channel {
    let (incoming, channel) = listen().await;
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(Echo, incoming));
    channel
}

/// A channel that connects when it is first used.
pub fn channel(server: SocketAddr) -> Channel {
    Endpoint::from_shared(format!("http://{server}")).expect("a valid address").connect_lazy()
}

/// Makes a unary call, as a generated client does.
pub async fn say<T>(channel: T, message: &str) -> Result<Response<String>, Status>
where
    T: GrpcService<Body, ResponseBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static>,
{
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    client.unary(Request::new(message.to_owned()), PathAndQuery::from_static(PATH), Text).await
}
