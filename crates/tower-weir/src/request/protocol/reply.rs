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
pub(crate) enum ReplyOutcome {
    Success,
    /// It was not served, and a [`Blame`] says why.
    Failure,
    /// A layer further in refused it, so it says nothing about the backend.
    Refused(Reason),
    /// A gRPC reply has begun, and its status will come in the trailers.
    StatusToCome,
}

/// An ending, with its blame if it is a failure.
#[derive(Clone, Copy)]
pub struct Judgement(pub(crate) ReplyOutcome, pub(crate) Option<Blame>);

impl Judgement {
    pub(crate) const SUCCESS: Self = Self(ReplyOutcome::Success, None);

    pub(crate) fn failure(blame: Blame) -> Self {
        Self(ReplyOutcome::Failure, Some(blame))
    }

    pub(crate) fn of_reason(reason: Reason) -> Self {
        match reason {
            // These two are the backend's doing, whichever layer noticed.
            Reason::TimedOut => Self::failure(Blame::Timeout),
            Reason::NotReady => Self::failure(Blame::Backend),
            reason => Self(ReplyOutcome::Refused(reason), None),
        }
    }

    pub(crate) fn of_error(error: &(dyn Error + 'static)) -> Self {
        match Rejection::find(error) {
            Some(rejection) => Self::of_reason(rejection.reason()),
            None => Self::failure(Blame::of_error(error)),
        }
    }

    fn of_grpc(headers: &HeaderMap) -> Option<Self> {
        Some(Blame::of_grpc(grpc::status(headers)?, headers).map_or(Self::SUCCESS, Self::failure))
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

    pub(crate) fn failed(error: &'a dyn Any) -> Self {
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

    /// Whether this is a fault of the backend: an error, a 5xx, or a gRPC status of UNKNOWN, DEADLINE_EXCEEDED,
    /// INTERNAL, UNAVAILABLE or DATA_LOSS.
    ///
    /// These are none: a refusal that says when to come back, a reply or error that blames the request, and a refusal
    /// by a layer further in, unless the backend timed out or never became ready.
    pub fn is_failure(&self) -> bool {
        self.judge().1.is_some_and(Blame::is_backends)
    }

    #[inline(always)]
    pub(crate) fn judge(&self) -> Judgement {
        match self.0 {
            Kind::Head(status, headers, extensions) => {
                if let Some(rejection) = extensions.get::<Rejection>() {
                    return Judgement::of_reason(rejection.reason());
                }
                if let Some(blame) = Blame::of_http(status, headers) {
                    return Judgement::failure(blame);
                }
                match Flavor::of(headers) {
                    Flavor::Http => Judgement::SUCCESS,
                    #[cfg(feature = "tonic")]
                    _ if let Some(rejection) = extensions.get::<tonic::Status>().and_then(|it| Rejection::find(it)) => {
                        Judgement::of_reason(rejection.reason())
                    }
                    Flavor::Grpc if status == StatusCode::OK => {
                        Judgement::of_grpc(headers).unwrap_or(Judgement(ReplyOutcome::StatusToCome, None))
                    }
                    // gRPC-Web hides its trailers in the body, and a 4xx has none, so only the head can be judged.
                    _ => Judgement::of_grpc(headers).unwrap_or(Judgement::SUCCESS),
                }
            }
            Kind::Trailers(trailers) => Judgement::of_grpc(trailers).unwrap_or(Judgement::failure(Blame::Backend)),
            Kind::Error(error) => match (error.downcast_ref::<BoxError>(), error.downcast_ref::<Rejection>()) {
                (Some(error), _) => Judgement::of_error(error.as_ref()),
                (_, Some(rejection)) => Judgement::of_reason(rejection.reason()),
                _ => Judgement::failure(Blame::Backend),
            },
        }
    }
}
