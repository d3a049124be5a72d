//! Who may read, who may change, and what a browser may do with a reply.

use axum::http::header::{self, HeaderName};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;

use crate::problem::Problem;
use crate::token::Token;

pub(crate) fn may_read(token: Option<&Token>, headers: &HeaderMap) -> Result<(), Problem> {
    match token {
        Some(token) if !bearer(headers).is_some_and(|offered| token.is(offered)) => Err(Problem::unauthorized()),
        _ => Ok(()),
    }
}

/// The token alone keeps other sites out, since a browser never adds it by itself. The other checks also hold where a
/// proxy adds it for whoever has signed in.
pub(crate) fn may_change(token: Option<&Token>, head: &Parts) -> Result<(), Problem> {
    may_read(Some(token.ok_or_else(Problem::read_only)?), &head.headers)?;
    if is_from_another_origin(head) {
        return Err(Problem::cross_origin());
    }
    let media_type = text(&head.headers, header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    match media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        true => Ok(()),
        false => Err(Problem::not_json()),
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().as_bytes())
}

fn is_from_another_origin(head: &Parts) -> bool {
    if let Some(site) = head.headers.get("sec-fetch-site") {
        return site != "same-origin";
    }
    // Browsers send that header only to HTTPS and loopback. A request with no origin either is not from a page.
    let Some(origin) = head.headers.get(header::ORIGIN) else { return false };
    let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
    let host = text(&head.headers, header::HOST).or(head.uri.authority().map(|authority| authority.as_str()));
    !origin.zip(host).is_some_and(|((_, origin), host)| origin.eq_ignore_ascii_case(host))
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        ("cache-control", "no-store"),
        // The page brings a policy of its own.
        ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
        ("cross-origin-resource-policy", "same-origin"),
        // With `no-referrer`, a browser may send the page's own changes with an origin of "null".
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
