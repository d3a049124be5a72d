//! How to read a request, refuse it and judge a reply, for HTTP, gRPC and plain services.

#![allow(missing_debug_implementations, reason = "only sealed traits can name the types that lack it")]

mod blame;
mod caller;
pub(crate) mod grpc;
mod head;
mod refusal;
mod reply;
mod upload;

use std::any::Any;
use std::error::Error;
use std::marker::PhantomData;

use bytes::Bytes;
use http::{Extensions, Request, Response};

pub(crate) use blame::Blame;
pub(crate) use caller::{Caller, FAIR_TIME};
pub use head::Head;
pub(crate) use refusal::{Flavor, Refusal, Style};
pub use reply::Reply;
pub(crate) use reply::{Judgement, ReplyOutcome, Report};
pub use upload::{Upload, watch_upload};

use crate::request::rejection::Rejection;

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// A user's closure that looks at a request.
pub(crate) type HeadFn<P, T> = Box<dyn Fn(&<P as Protocol>::Head<'_>) -> T + Send + Sync>;

/// For servers: a refusal is a response, HTTP or gRPC by the request's content type, and the error type is unchanged.
#[derive(Debug)]
pub enum HttpServer {}

/// For clients: a refusal is an error that holds a [`Rejection`]. A gRPC call gets a response instead, since tonic
/// reports any other error as `Unknown`.
#[derive(Debug)]
pub enum HttpClient {}

/// For any other service: a refusal is an error that holds a [`Rejection`].
#[derive(Debug)]
pub struct Plain<Req, Res>(PhantomData<fn(Req) -> Res>);

/// The kind of service that a layer wraps: [`HttpServer`], [`HttpClient`] or [`Plain`]. It is sealed.
pub trait Protocol: Sealed {
    /// What closures see of a request: a [`Head`], or the `Req` of a plain service.
    type Head<'a>;
    /// What closures see of a reply: a [`Reply`], or a `Result<&Res, &BoxError>` for a plain service.
    type Reply<'a>;

    /// The protocol whose builder made the layer. A client's layer shares its state with a server's.
    #[doc(hidden)]
    type Built: Protocol<Built = Self::Built>;

    #[doc(hidden)]
    fn as_http<'a>(head: &Self::Head<'a>) -> Option<Head<'a>>;
}

pub trait Sealed: Sized + 'static {
    /// A refusal that is ready to hand to the caller.
    type Refused;

    fn render(rejection: Rejection, refusal: Refusal, flavor: Flavor, style: &Style) -> Self::Refused;
}

/// A protocol whose requests are `Req`.
pub trait Reads<Req>: Protocol {
    fn read<T>(request: &Req, reader: impl FnOnce(&<Self::Built as Protocol>::Head<'_>) -> T) -> T;
    fn extensions_mut(request: &mut Req) -> Option<&mut Extensions>;
    fn flavor(request: &Req) -> Flavor;
}

/// An HTTP protocol over a service whose errors are `E`.
pub trait Http<E>: Protocol<Built = HttpServer> {
    type Error;

    fn convert(error: E) -> Self::Error;
    fn inspect(error: &Self::Error) -> Reply<'_>;
    fn deliver(refused: Self::Refused) -> Result<Response<Bytes>, Self::Error>;
}

macro_rules! http_protocol {
    ($protocol:ty) => {
        impl Protocol for $protocol {
            type Head<'a> = Head<'a>;
            type Reply<'a> = Reply<'a>;
            type Built = HttpServer;

            #[inline]
            fn as_http<'a>(head: &Self::Head<'a>) -> Option<Head<'a>> {
                Some(*head)
            }
        }

        impl<B> Reads<Request<B>> for $protocol {
            #[inline]
            fn read<T>(request: &Request<B>, reader: impl FnOnce(&Head<'_>) -> T) -> T {
                reader(&request.into())
            }

            #[inline]
            fn extensions_mut(request: &mut Request<B>) -> Option<&mut Extensions> {
                Some(request.extensions_mut())
            }

            fn flavor(request: &Request<B>) -> Flavor {
                Flavor::of(request.headers())
            }
        }
    };
}

http_protocol!(HttpServer);
http_protocol!(HttpClient);

impl Sealed for HttpServer {
    type Refused = Response<Bytes>;

    fn render(rejection: Rejection, refusal: Refusal, flavor: Flavor, style: &Style) -> Self::Refused {
        style.respond(rejection, refusal, flavor)
    }
}

impl<E: 'static> Http<E> for HttpServer {
    type Error = E;

    #[inline]
    fn convert(error: E) -> E {
        error
    }

    fn inspect(error: &E) -> Reply<'_> {
        Reply::failed(error as &dyn Any)
    }

    fn deliver(refused: Self::Refused) -> Result<Response<Bytes>, E> {
        Ok(refused)
    }
}

impl Sealed for HttpClient {
    type Refused = Result<Response<Bytes>, Rejection>;

    fn render(rejection: Rejection, refusal: Refusal, flavor: Flavor, style: &Style) -> Self::Refused {
        if flavor == Flavor::Http { Err(rejection) } else { Ok(style.respond(rejection, refusal, flavor)) }
    }
}

impl<E: Into<BoxError>> Http<E> for HttpClient {
    type Error = BoxError;

    fn convert(error: E) -> BoxError {
        error.into()
    }

    fn inspect(error: &BoxError) -> Reply<'_> {
        Reply::failed(error as &dyn Any)
    }

    fn deliver(refused: Self::Refused) -> Result<Response<Bytes>, BoxError> {
        Ok(refused?)
    }
}

impl<Req: 'static, Res: 'static> Protocol for Plain<Req, Res> {
    type Head<'a> = Req;
    type Reply<'a> = Result<&'a Res, &'a BoxError>;
    type Built = Self;

    fn as_http<'a>(_: &Self::Head<'a>) -> Option<Head<'a>> {
        None
    }
}

impl<Req: 'static, Res: 'static> Sealed for Plain<Req, Res> {
    type Refused = Rejection;

    fn render(rejection: Rejection, _: Refusal, _: Flavor, _: &Style) -> Rejection {
        rejection
    }
}

impl<Req: 'static, Res: 'static> Reads<Req> for Plain<Req, Res> {
    fn read<T>(request: &Req, reader: impl FnOnce(&Req) -> T) -> T {
        reader(request)
    }

    fn extensions_mut(_: &mut Req) -> Option<&mut Extensions> {
        None
    }

    fn flavor(_: &Req) -> Flavor {
        Flavor::Http
    }
}
