//! Tells HTTP from gRPC.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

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
