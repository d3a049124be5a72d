//! The three kinds of service that a layer can wrap.

use std::marker::PhantomData;

use http::{Extensions, HeaderMap, Request};

use super::flavor::Flavor;
use super::head::Head;
use super::reply::{BoxError, Reply, ReplyOutcome};

/// A user's closure that looks at a request.
pub(crate) type HeadFn<P, T> = Box<dyn Fn(&<P as Protocol>::Head<'_>) -> T + Send + Sync>;

/// The [`Protocol`] of a layer on an HTTP or gRPC server.
///
/// A refusal is a response, so the service's error type does not change. The request's content type decides whether it
/// is an HTTP or a gRPC response.
#[derive(Debug)]
pub enum HttpServer {}

/// The [`Protocol`] of a layer on an HTTP or gRPC client.
///
/// A refused HTTP call returns an error that holds a [`Rejection`](crate::Rejection). A refused gRPC call returns a
/// response with a gRPC status instead, because tonic would report the error as `Unknown`.
#[derive(Debug)]
pub enum HttpClient {}

/// The [`Protocol`] of a layer on any other service, with requests `Req` and responses `Res`.
///
/// A refusal is an error that holds a [`Rejection`](crate::Rejection).
#[derive(Debug)]
pub struct Plain<Req, Res>(PhantomData<fn(Req) -> Res>);

/// The kind of service that a layer wraps: [`HttpServer`], [`HttpClient`] or [`Plain`]. You cannot implement this
/// trait.
pub trait Protocol: Sealed {
    /// The view of a request that your closures receive: a [`Head`], or the `Req` of a plain service.
    type Head<'a>;
    /// The view of a result that your closures receive: a [`Reply`], or a `Result<&Res, &BoxError>` for a plain
    /// service.
    type Reply<'a>;

    /// The protocol whose builder made the layer. A client's layer shares its state with a server's.
    #[doc(hidden)]
    type Built: Protocol<Built = Self::Built>;

    /// Only a `Built` protocol is asked.
    #[doc(hidden)]
    fn as_http<'a>(_head: &Self::Head<'a>) -> Option<Head<'a>> {
        None
    }

    #[doc(hidden)]
    fn as_http_reply<'a>(_reply: &Self::Reply<'a>) -> Option<Reply<'a>> {
        None
    }
}

pub trait Sealed: Sized + 'static {
    /// Whether a refusal is a response, rather than an error.
    fn responds(flavor: Flavor) -> bool;
}

/// A protocol whose requests are `Req`.
pub trait Reads<Req>: Protocol {
    fn read<T>(request: &Req, reader: impl FnOnce(&<Self::Built as Protocol>::Head<'_>) -> T) -> T;
    fn extensions_mut(request: &mut Req) -> Option<&mut Extensions>;

    fn headers_mut(_request: &mut Req) -> Option<&mut HeaderMap> {
        None
    }

    fn read_http<T>(request: &Req, reader: impl FnOnce(Head<'_>) -> T) -> Option<T> {
        Self::read(request, |head| Self::Built::as_http(head).map(reader))
    }
}

/// Either side of HTTP.
pub trait Http: Protocol<Built = HttpServer> {}

/// What a permit hears. There is no reply when a stream is dropped or broken, or the inner service never answers.
pub struct Report<'a, P: Protocol> {
    pub(crate) outcome: ReplyOutcome,
    pub(crate) reply: Option<P::Reply<'a>>,
}

impl Protocol for HttpServer {
    type Head<'a> = Head<'a>;
    type Reply<'a> = Reply<'a>;
    type Built = HttpServer;

    #[inline]
    fn as_http<'a>(head: &Self::Head<'a>) -> Option<Head<'a>> {
        Some(*head)
    }

    #[inline]
    fn as_http_reply<'a>(reply: &Self::Reply<'a>) -> Option<Reply<'a>> {
        Some(*reply)
    }
}

impl Protocol for HttpClient {
    type Head<'a> = Head<'a>;
    type Reply<'a> = Reply<'a>;
    type Built = HttpServer;
}

impl<Req: 'static, Res: 'static> Protocol for Plain<Req, Res> {
    type Head<'a> = Req;
    type Reply<'a> = Result<&'a Res, &'a BoxError>;
    type Built = Self;
}

impl Sealed for HttpServer {
    fn responds(_: Flavor) -> bool {
        true
    }
}

impl Sealed for HttpClient {
    fn responds(flavor: Flavor) -> bool {
        flavor != Flavor::Http
    }
}

impl<Req: 'static, Res: 'static> Sealed for Plain<Req, Res> {
    fn responds(_: Flavor) -> bool {
        false
    }
}

impl Http for HttpServer {}
impl Http for HttpClient {}

impl<P: Http, B> Reads<Request<B>> for P {
    #[inline(always)]
    fn read<T>(request: &Request<B>, reader: impl FnOnce(&Head<'_>) -> T) -> T {
        reader(&request.into())
    }

    #[inline]
    fn extensions_mut(request: &mut Request<B>) -> Option<&mut Extensions> {
        Some(request.extensions_mut())
    }

    #[inline]
    fn headers_mut(request: &mut Request<B>) -> Option<&mut HeaderMap> {
        Some(request.headers_mut())
    }
}

impl<Req: 'static, Res: 'static> Reads<Req> for Plain<Req, Res> {
    fn read<T>(request: &Req, reader: impl FnOnce(&Req) -> T) -> T {
        reader(request)
    }

    fn extensions_mut(_: &mut Req) -> Option<&mut Extensions> {
        None
    }
}
