//! Turns a rejection into an HTTP or gRPC response.

use std::fmt::Write;
use std::sync::LazyLock;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::flavor::Flavor;
use super::grpc;
use crate::base::clock::whole_seconds;
use crate::request::rejection::{Body, Reason, Rejection};

impl Rejection {
    /// Builds the response that a layer would send for this refusal.
    ///
    /// It is a gRPC response if the content type in `request_headers` is gRPC, and an HTTP response otherwise.
    ///
    /// ```
    /// use tower_weir::{Reason, Rejection};
    ///
    /// let request = http::Request::post("/shop.Shop/Buy").header("content-type", "application/grpc").body(())?;
    /// let response = Rejection::new(Reason::Shed).into_response_to(request.headers());
    /// assert_eq!(response.headers()["grpc-status"], "14");
    /// # Ok::<(), http::Error>(())
    /// ```
    pub fn into_response_to(mut self, request_headers: &HeaderMap) -> Response<Bytes> {
        match self.take_responder() {
            Some(layer) => layer.respond(self),
            None => Style::default().respond(self, Vec::new(), Flavor::of(request_headers)),
        }
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for Rejection {
    fn into_response(self) -> axum::response::Response {
        self.into_response_to(&HeaderMap::new()).map(Into::into)
    }
}

#[cfg(feature = "tonic")]
impl From<Rejection> for tonic::Status {
    fn from(rejection: Rejection) -> Self {
        let code = i32::from(grpc::twin(rejection.reason().status()));
        let headers = HeaderMap::from_iter([(grpc::PUSHBACK.clone(), pushback_millis(&rejection).into())]);
        let metadata = tonic::metadata::MetadataMap::from_headers(headers);
        let mut status = Self::with_metadata(code.into(), rejection.detail(), metadata);
        status.set_source(std::sync::Arc::new(rejection));
        status
    }
}

type Editor<T> = Box<dyn Fn(&Rejection, &mut T) + Send + Sync>;

/// The user's changes to refusing responses.
#[derive(Default)]
pub(crate) struct Style {
    pub(crate) http: Option<Editor<Response<Bytes>>>,
    pub(crate) grpc: Option<Editor<HeaderMap>>,
}

impl Style {
    pub(crate) fn respond(
        &self,
        mut rejection: Rejection,
        extra: Vec<(HeaderName, HeaderValue)>,
        flavor: Flavor,
    ) -> Response<Bytes> {
        let mut response = Response::new(Bytes::new());
        let headers = response.headers_mut();
        headers.reserve(4 + extra.len());
        headers.insert(CONTENT_TYPE, flavor.content_type());
        headers.extend(extra);
        let body = rejection.take_body();
        if flavor == Flavor::Http {
            self.write_http(&rejection, body, &mut response);
        } else {
            self.write_trailers_only(&rejection, headers);
        }
        response.extensions_mut().insert(rejection);
        response
    }

    fn write_http(&self, rejection: &Rejection, body: Option<Body>, response: &mut Response<Bytes>) {
        let mut wait = rejection.retry_after();
        if let Some(Body { status, content_type, bytes }) = body {
            (*response.status_mut(), *response.body_mut()) = (status, bytes);
            response.headers_mut().insert(CONTENT_TYPE, content_type);
            wait = wait.filter(|_| matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE));
        } else {
            (*response.status_mut(), *response.body_mut()) = (rejection.reason().status(), problem_document(rejection));
        }
        if let Some(wait) = wait {
            response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).max(1).into());
        }
        if let Some(edit) = &self.http {
            edit(rejection, response);
        }
    }

    fn write_trailers_only(&self, rejection: &Rejection, headers: &mut HeaderMap) {
        headers.insert(&grpc::STATUS, grpc::twin(rejection.reason().status()).into());
        headers.insert(&grpc::MESSAGE, grpc::encode_message(rejection.detail()));
        headers.insert(&grpc::PUSHBACK, pushback_millis(rejection).into());
        if let Some(edit) = &self.grpc {
            edit(rejection, headers);
        }
    }
}

/// As in RFC 9457. Those in the reasons' own words are written once.
fn problem_document(rejection: &Rejection) -> Bytes {
    static USUAL: LazyLock<Vec<String>> =
        LazyLock::new(|| Reason::ALL.iter().map(|&reason| json(reason, reason.as_str(), reason.detail())).collect());
    match rejection.own_problem() {
        Some((label, detail)) => json(rejection.reason(), label, detail).into(),
        None => Bytes::from_static(USUAL[rejection.reason() as usize].as_bytes()),
    }
}

fn json(reason: Reason, label: &str, detail: &str) -> String {
    let (status, label, detail) = (reason.status(), escaped(label), escaped(detail));
    let (title, status) = (status.canonical_reason().unwrap_or_default(), status.as_u16());
    format!(r#"{{"title":"{title}","status":{status},"reason":"{label}","detail":"{detail}"}}"#)
}

fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut json, letter| {
        match letter {
            '"' | '\\' | ..' ' => _ = write!(json, "\\u{:04x}", u32::from(letter)),
            _ => json.push(letter),
        }
        json
    })
}

/// A negative pushback tells the client not to retry.
fn pushback_millis(rejection: &Rejection) -> i32 {
    let Some(wait) = rejection.retry_after() else { return -1 };
    let millis = i32::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX).max(1);
    // Clients obey to the millisecond. An overload refuses them all together, so spread their return.
    let overloaded = rejection.reason().status() == StatusCode::SERVICE_UNAVAILABLE;
    if overloaded { millis.saturating_add(fastrand::i32(0..=millis / 5)) } else { millis }
}
