//! Tells a browser from a program.

use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method};
use tower_weir::Head;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Json,
    Grpc,
    Html {
        /// The request is a POST without a body, so a page can make it again.
        can_repost: bool,
    },
}

impl Format {
    pub(crate) fn of(head: &Head<'_>) -> Self {
        let headers = head.headers();
        if headers.get(CONTENT_TYPE).is_some_and(|kind| starts_with(kind.as_bytes(), "application/grpc")) {
            return Self::Grpc;
        }
        // A browser that opens a page names HTML first.
        if !headers.get(ACCEPT).map(HeaderValue::as_bytes).is_some_and(|kinds| starts_with(kinds, "text/html")) {
            return Self::Json;
        }
        let is_empty = headers.get(CONTENT_LENGTH).is_some_and(|length| length == "0");
        Self::Html { can_repost: head.method() == Method::POST && is_empty }
    }
}

fn starts_with(value: &[u8], prefix: &str) -> bool {
    value.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}
