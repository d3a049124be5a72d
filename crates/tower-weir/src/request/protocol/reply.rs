//! Judges how a request ended.

use std::any::Any;
use std::error::Error;

use http::{Extensions, HeaderMap, Response, StatusCode};

use super::blame::Blame;
use super::flavor::Flavor;
use super::grpc;
use crate::request::rejection::{Reason, Rejection};

pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

/// How a request ended, as far as is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyOutcome {
    Success,
    Failure(Blame),
    /// A layer further in refused it, so it says nothing about the backend.
    Refused(Reason),
    /// A gRPC reply has begun, and its status will come in the trailers.
    StatusToCome,
}

impl ReplyOutcome {
    pub(crate) fn of_reason(reason: Reason) -> Self {
        match reason {
            // These two are the backend's doing, whichever layer noticed.
            Reason::TimedOut => Self::Failure(Blame::Timeout),
            Reason::NotReady => Self::Failure(Blame::Backend),
            reason => Self::Refused(reason),
        }
    }

    pub(crate) fn of_error(error: &(dyn Error + 'static)) -> Self {
        match Rejection::find(error) {
            Some(rejection) => Self::of_reason(rejection.reason()),
            None => Self::Failure(Blame::of_error(error)),
        }
    }

    fn of_grpc(headers: &HeaderMap) -> Option<Self> {
        Some(Blame::of_grpc(grpc::status(headers)?, headers).map_or(Self::Success, Self::Failure))
    }

    #[inline]
    pub(crate) fn blames_backend(self) -> bool {
        matches!(self, Self::Failure(Blame::Backend | Blame::Timeout | Blame::Deadline))
    }
}

/// A borrowed view of how an HTTP or gRPC request ended, for closures such as a circuit breaker's `classify`.
///
/// It holds a response's head, the trailers of a gRPC stream, or the inner service's error.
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

    pub(crate) fn failed(error: &'a dyn Any) -> Self {
        Self(Kind::Error(error))
    }

    /// Returns the HTTP status, or `None` if the inner service returned an error.
    pub fn status(&self) -> Option<StatusCode> {
        match self.0 {
            Kind::Head(status, ..) => Some(status),
            Kind::Trailers(_) => Some(StatusCode::OK),
            Kind::Error(_) => None,
        }
    }

    /// Returns the gRPC status code, if this is a gRPC response.
    pub fn grpc_status(&self) -> Option<u16> {
        grpc::status(self.headers()?)
    }

    /// Returns the response's headers, or its trailers if the gRPC status came in those. It is `None` for an error.
    pub fn headers(&self) -> Option<&'a HeaderMap> {
        match self.0 {
            Kind::Head(_, headers, _) | Kind::Trailers(headers) => Some(headers),
            Kind::Error(_) => None,
        }
    }

    /// Returns the response's extension of type `T`. Extensions are not available when the gRPC status came in
    /// trailers.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&'a T> {
        let Kind::Head(_, _, extensions) = self.0 else { return None };
        extensions.get()
    }

    /// Returns the inner service's error, if it is an `E` or a `BoxError` that holds an `E`.
    pub fn error<E: Error + 'static>(&self) -> Option<&'a E> {
        let Kind::Error(error) = self.0 else { return None };
        error.downcast_ref().or_else(|| error.downcast_ref::<BoxError>()?.downcast_ref())
    }

    /// Returns whether the backend is at fault.
    ///
    /// An error, a 5xx, and the gRPC statuses UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE and DATA_LOSS are
    /// failures, with these exceptions:
    ///
    /// - The backend refused the request and said when to retry, as in a 503 with `Retry-After`.
    /// - The response or error shows that the request was at fault, as with a 501 or a 505.
    /// - A layer further in refused the request. That is still a failure if the backend timed out or never became
    ///   ready.
    pub fn is_failure(&self) -> bool {
        self.judge().blames_backend()
    }

    #[inline(always)]
    pub(crate) fn judge(&self) -> ReplyOutcome {
        match self.0 {
            Kind::Head(status, headers, extensions) => {
                if let Some(rejection) = extensions.get::<Rejection>() {
                    return ReplyOutcome::of_reason(rejection.reason());
                }
                if let Some(blame) = Blame::of_http(status, headers) {
                    return ReplyOutcome::Failure(blame);
                }
                match Flavor::of(headers) {
                    Flavor::Http => ReplyOutcome::Success,
                    #[cfg(feature = "tonic")]
                    _ if let Some(rejection) = extensions.get::<tonic::Status>().and_then(|it| Rejection::find(it)) => {
                        ReplyOutcome::of_reason(rejection.reason())
                    }
                    Flavor::Grpc if status == StatusCode::OK => {
                        ReplyOutcome::of_grpc(headers).unwrap_or(ReplyOutcome::StatusToCome)
                    }
                    // gRPC-Web hides its trailers in the body, and a 4xx has none, so only the head can be judged.
                    _ => ReplyOutcome::of_grpc(headers).unwrap_or(ReplyOutcome::Success),
                }
            }
            Kind::Trailers(trailers) => {
                ReplyOutcome::of_grpc(trailers).unwrap_or(ReplyOutcome::Failure(Blame::Backend))
            }
            Kind::Error(error) => match (error.downcast_ref::<BoxError>(), error.downcast_ref::<Rejection>()) {
                (Some(error), _) => ReplyOutcome::of_error(error.as_ref()),
                (_, Some(rejection)) => ReplyOutcome::of_reason(rejection.reason()),
                _ => ReplyOutcome::Failure(Blame::Backend),
            },
        }
    }
}
