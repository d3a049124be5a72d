//! A STAND-IN for real sign-in. It takes the bearer token for the caller's name, so anyone can be anyone. Replace it
//! with middleware that checks the token, and leaves the same [`Caller`] in the request.

use axum::Json;
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tower_weir::Head;

const MAX_NAME_BYTES: usize = 256;

#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) name: String,
    is_pro: bool,
}

pub(crate) fn plan_of(head: &Head<'_>) -> &'static str {
    if head.extensions().get::<Caller>().is_some_and(|caller| caller.is_pro) { "pro" } else { "default" }
}

pub(crate) async fn stand_in_sign_in(mut request: Request, next: Next) -> Response {
    let Some(name) = claimed_name(request.headers()) else {
        let detail =
            format!("send one header Authorization: Bearer NAME, with one word of up to {MAX_NAME_BYTES} bytes");
        let headers = [(CONTENT_TYPE, "application/problem+json"), (WWW_AUTHENTICATE, "Bearer")];
        return (StatusCode::UNAUTHORIZED, headers, Json(json!({ "reason": "no_name", "detail": detail })))
            .into_response();
    };
    request.extensions_mut().insert(Caller { is_pro: name.starts_with("pro-"), name });
    next.run(request).await
}

fn claimed_name(headers: &HeaderMap) -> Option<String> {
    let [value] = headers.get_all(AUTHORIZATION).iter().collect::<Vec<_>>()[..] else { return None };
    let [scheme, name] = str::from_utf8(value.as_bytes()).ok()?.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    (scheme.eq_ignore_ascii_case("bearer") && name.len() <= MAX_NAME_BYTES).then(|| name.to_owned())
}
