//! The API's errors, as `application/problem+json`.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tower_weir::ConfigError;

pub(crate) struct Problem {
    status: StatusCode,
    reason: &'static str,
    detail: String,
}

impl Problem {
    fn new(status: StatusCode, reason: &'static str, detail: impl Display) -> Self {
        Self { status, reason, detail: detail.to_string() }
    }

    pub(crate) fn invalid(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", detail)
    }

    pub(crate) fn unauthorized() -> Self {
        let detail = "the token is missing or wrong; send it as `Authorization: Bearer TOKEN`";
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
    }

    pub(crate) fn read_only() -> Self {
        Self::new(StatusCode::FORBIDDEN, "read_only", "this console was built without a token, so it changes nothing")
    }

    pub(crate) fn cross_origin() -> Self {
        let detail = "another site's page may change nothing; behind a proxy, pass the Host header on or use HTTPS";
        Self::new(StatusCode::FORBIDDEN, "cross_origin", detail)
    }

    pub(crate) fn not_found(detail: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub(crate) fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "read with GET, and change with POST")
    }

    /// The request describes a layer that has changed since.
    pub(crate) fn conflict(detail: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", detail)
    }

    pub(crate) fn too_large(max_bytes: usize) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", format_args!("send at most {max_bytes} bytes"))
    }

    pub(crate) fn not_json() -> Self {
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "not_json", "send `Content-Type: application/json`")
    }

    pub(crate) fn interrupted() -> Self {
        let detail = "the change was cut short; read the status to see whether it was made";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "interrupted", detail)
    }

    pub(crate) fn store_down(consequence: &str) -> Self {
        let detail = format_args!("the limit's store did not answer, so {consequence}; try again");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_down", detail)
    }
}

impl From<ConfigError> for Problem {
    fn from(error: ConfigError) -> Self {
        Self::invalid(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, reason, detail } = self;
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        let body = json!({ "title": status.canonical_reason(), "status": status.as_u16(), "reason": reason, "detail": detail });
        (status, challenge, [(CONTENT_TYPE, "application/problem+json")], Json(body)).into_response()
    }
}
