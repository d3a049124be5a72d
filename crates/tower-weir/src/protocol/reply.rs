//! Judges how a request ended.

use std::any::Any;
use std::error::Error;

use http::{Extensions, HeaderMap, Response, StatusCode};

use super::{BoxError, Flavor, Protocol, grpc};
use crate::rejection::{Reason, Rejection};

/// How a request ended, as far as is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Success,
    Failure,
    /// A layer further in refused it, so it says nothing about the backend.
    Refused(Reason),
    /// A gRPC reply has begun, and its status will come in the trailers.
    StatusToCome,
}

impl Ending {
    fn of_rejection(rejection: &Rejection) -> Self {
        match rejection.reason() {
            // These two are the backend's doing, whichever layer noticed.
            Reason::TimedOut | Reason::NotReady => Self::Failure,
            reason => Self::Refused(reason),
        }
    }

    pub(crate) fn of_error(error: &(dyn Error + 'static)) -> Self {
        Rejection::find(error).map_or(Self::Failure, Self::of_rejection)
    }
}

/// What a permit hears. There is no reply when a stream is dropped or broken, or the inner service never answers.
pub struct Report<'a, P: Protocol> {
    pub(crate) ending: Ending,
    pub(crate) reply: Option<P::Reply<'a>>,
}

impl<P: Protocol> Report<'_, P> {
    pub(crate) fn bare(ending: Ending) -> Self {
        Self { ending, reply: None }
    }
}

/// What closures see of how an HTTP or gRPC request ended: a response's head, a gRPC stream's trailers, or an error.
#[derive(Clone, Copy, Debug)]
pub struct Reply<'a>(Kind<'a>);

#[derive(Clone, Copy, Debug)]
enum Kind<'a> {
    Head(StatusCode, &'a HeaderMap, &'a Extensions),
    Trailers(&'a HeaderMap),
    Error(&'a dyn Any),
}

impl<'a> Reply<'a> {
    #[inline]
    pub(crate) fn head<B>(response: &'a Response<B>) -> Self {
        Self(Kind::Head(response.status(), response.headers(), response.extensions()))
    }

    pub(crate) fn trailers(trailers: &'a HeaderMap) -> Self {
        Self(Kind::Trailers(trailers))
    }

    pub(super) fn failed(error: &'a dyn Any) -> Self {
        Self(Kind::Error(error))
    }

    /// The HTTP status, or `None` for an error.
    pub fn status(&self) -> Option<StatusCode> {
        match self.0 {
            Kind::Head(status, ..) => Some(status),
            Kind::Trailers(_) => Some(StatusCode::OK),
            Kind::Error(_) => None,
        }
    }

    /// The gRPC status code, if this is a gRPC reply.
    pub fn grpc_status(&self) -> Option<u16> {
        grpc::status(self.headers()?)
    }

    /// The response's headers, or the trailers when they hold the gRPC status.
    pub fn headers(&self) -> Option<&'a HeaderMap> {
        match self.0 {
            Kind::Head(_, headers, _) | Kind::Trailers(headers) => Some(headers),
            Kind::Error(_) => None,
        }
    }

    /// One of the response's extensions. They are gone by the time that gRPC trailers arrive.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&'a T> {
        let Kind::Head(_, _, extensions) = self.0 else { return None };
        extensions.get()
    }

    /// The inner service's error, if it is an `E` or a `BoxError` that holds one.
    pub fn error<E: Error + 'static>(&self) -> Option<&'a E> {
        let Kind::Error(error) = self.0 else { return None };
        error.downcast_ref().or_else(|| error.downcast_ref::<BoxError>()?.downcast_ref())
    }

    /// Whether this is a failure by default: an error, a 5xx, or a gRPC status of UNKNOWN, DEADLINE_EXCEEDED,
    /// INTERNAL, UNAVAILABLE or DATA_LOSS. A refusal by a layer further in is none, unless the backend timed out or
    /// never became ready.
    pub fn is_failure(&self) -> bool {
        self.ending() == Ending::Failure
    }

    #[inline(always)]
    pub(crate) fn ending(&self) -> Ending {
        let by_grpc_status = |status| if grpc::is_failure(status) { Ending::Failure } else { Ending::Success };
        match self.0 {
            Kind::Head(status, headers, extensions) => {
                if let Some(rejection) = extensions.get::<Rejection>() {
                    return Ending::of_rejection(rejection);
                }
                if status.is_server_error() {
                    return Ending::Failure;
                }
                match Flavor::of(headers) {
                    Flavor::Http => Ending::Success,
                    Flavor::Grpc => grpc::status(headers).map_or(Ending::StatusToCome, by_grpc_status),
                    // gRPC-Web hides its trailers in the body, so the head is all that can be judged.
                    _ => grpc::status(headers).map_or(Ending::Success, by_grpc_status),
                }
            }
            Kind::Trailers(trailers) => grpc::status(trailers).map_or(Ending::Failure, by_grpc_status),
            Kind::Error(error) => match error.downcast_ref::<BoxError>() {
                Some(error) => Ending::of_error(error.as_ref()),
                None => error.downcast_ref().map_or(Ending::Failure, Ending::of_rejection),
            },
        }
    }
}
