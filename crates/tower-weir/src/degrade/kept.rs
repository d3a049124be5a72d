//! What is kept of a request once the inner service has taken it.

use http::request::Parts;
use http::{Extensions, HeaderMap, Method, Request, Uri, Version};

/// The fields of [`Parts`], which itself can only be made empty and then overwritten. Most requests never need one.
#[derive(Clone)]
pub(super) struct Kept {
    pub(super) method: Method,
    pub(super) uri: Uri,
    pub(super) version: Version,
    pub(super) headers: HeaderMap,
    pub(super) extensions: Extensions,
}

impl From<Parts> for Kept {
    fn from(Parts { method, uri, version, headers, extensions, .. }: Parts) -> Self {
        Self { method, uri, version, headers, extensions }
    }
}

impl From<Kept> for Parts {
    fn from(kept: Kept) -> Self {
        let (mut parts, ()) = Request::new(()).into_parts();
        (parts.method, parts.uri, parts.version) = (kept.method, kept.uri, kept.version);
        (parts.headers, parts.extensions) = (kept.headers, kept.extensions);
        parts
    }
}
