//! Turns a refusal into an HTTP or gRPC response.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::grpc;
use crate::base::clock::{Nanos, whole_seconds};
use crate::request::rejection::{Reason, Rejection};

/// A layer's "no", before it is put in the caller's protocol.
pub struct Refusal {
    pub(crate) reason: Reason,
    pub(crate) retry_after: Option<Nanos>,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
}

impl Refusal {
    pub(crate) fn retry_after(reason: Reason, wait: Nanos) -> Self {
        Self { retry_after: Some(wait), ..reason.into() }
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        Self { reason, retry_after: None, headers: Vec::new() }
    }
}

/// What a message's content type says that it speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Http,
    Grpc,
    GrpcWeb,
    GrpcWebText,
}

impl Flavor {
    #[inline]
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        if headers.is_empty() {
            Self::Http
        } else {
            headers.get(CONTENT_TYPE).map_or(Self::Http, Self::of_content_type)
        }
    }

    fn of_content_type(content_type: &HeaderValue) -> Self {
        let Some((prefix, rest)) = content_type.as_bytes().split_at_checked(16) else { return Self::Http };
        if !prefix.eq_ignore_ascii_case(b"application/grpc") {
            return Self::Http;
        }
        match rest.split(|byte| matches!(byte, b'+' | b';' | b' ')).next().unwrap_or_default() {
            b"" => Self::Grpc,
            web if web.eq_ignore_ascii_case(b"-web") => Self::GrpcWeb,
            text if text.eq_ignore_ascii_case(b"-web-text") => Self::GrpcWebText,
            _ => Self::Http,
        }
    }

    /// The content type of a reply that a layer writes itself.
    pub(crate) fn content_type(self) -> HeaderValue {
        match self {
            Self::Http => const { HeaderValue::from_static("application/problem+json") },
            Self::Grpc => const { HeaderValue::from_static("application/grpc") },
            Self::GrpcWeb => const { HeaderValue::from_static("application/grpc-web") },
            Self::GrpcWebText => const { HeaderValue::from_static("application/grpc-web-text") },
        }
    }
}

type Editor<T> = Box<dyn Fn(&Rejection, &mut T) + Send + Sync>;

/// The user's changes to refusing responses.
#[derive(Default)]
pub struct Style {
    pub(crate) http: Option<Editor<Response<Bytes>>>,
    pub(crate) grpc: Option<Editor<HeaderMap>>,
}

impl Style {
    pub(super) fn respond(&self, rejection: Rejection, refusal: Refusal, flavor: Flavor) -> Response<Bytes> {
        let mut response = Response::new(Bytes::new());
        let headers = response.headers_mut();
        headers.reserve(4 + refusal.headers.len());
        headers.insert(CONTENT_TYPE, flavor.content_type());
        headers.extend(refusal.headers);
        if flavor == Flavor::Http {
            self.write_problem(&rejection, &mut response);
        } else {
            self.write_trailers_only(&rejection, headers);
        }
        response.extensions_mut().insert(rejection);
        response
    }

    fn write_problem(&self, rejection: &Rejection, response: &mut Response<Bytes>) {
        *response.status_mut() = rejection.reason().status();
        *response.body_mut() = Bytes::from_static(rejection.reason().problem_json().as_bytes());
        if let Some(wait) = rejection.retry_after() {
            response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).max(1).into());
        }
        if let Some(edit) = &self.http {
            edit(rejection, response);
        }
    }

    fn write_trailers_only(&self, rejection: &Rejection, headers: &mut HeaderMap) {
        let reason = rejection.reason();
        headers.insert(&grpc::STATUS, grpc::twin(reason.status()).into());
        headers.insert(&grpc::MESSAGE, HeaderValue::from_static(reason.detail()));
        headers.insert(&grpc::PUSHBACK, pushback_millis(rejection).into());
        if let Some(edit) = &self.grpc {
            edit(rejection, headers);
        }
    }
}

/// A negative pushback tells the client not to retry.
fn pushback_millis(rejection: &Rejection) -> i32 {
    let Some(wait) = rejection.retry_after() else { return -1 };
    let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX).max(1);
    // Clients obey to the millisecond. An overload refuses them all together, so spread their return.
    let overloaded = rejection.reason().status() == StatusCode::SERVICE_UNAVAILABLE;
    if overloaded { millis.saturating_add(fastrand::i32(0..=millis / 5)) } else { millis }
}
