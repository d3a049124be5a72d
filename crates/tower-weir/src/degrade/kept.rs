//! What is kept of a request once the inner service has taken it.

use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Extensions, HeaderMap, Method, Request, Uri, Version};

/// The fields of [`Parts`], which itself can only be made empty and then overwritten. Most requests never need one.
#[derive(Clone)]
pub(super) struct Kept {
    pub(super) method: Method,
    pub(super) uri: KeptUri,
    pub(super) version: Version,
    pub(super) headers: HeaderMap,
    pub(super) extensions: Extensions,
}

/// Cloning a whole `Uri` pays also for the parts that it lacks, and an HTTP/1 server's has only a path.
#[derive(Clone)]
pub(super) struct KeptUri(Option<Scheme>, Option<Authority>, Option<PathAndQuery>);

impl From<&Uri> for KeptUri {
    #[inline]
    fn from(uri: &Uri) -> Self {
        Self(uri.scheme().cloned(), uri.authority().cloned(), uri.path_and_query().cloned())
    }
}

impl From<KeptUri> for Uri {
    fn from(KeptUri(scheme, authority, path): KeptUri) -> Self {
        let mut parts = http::uri::Parts::default();
        (parts.scheme, parts.authority, parts.path_and_query) = (scheme, authority, path);
        // The parts came from a valid URI.
        Self::from_parts(parts).unwrap_or_default()
    }
}

impl From<Parts> for Kept {
    fn from(Parts { method, uri, version, headers, extensions, .. }: Parts) -> Self {
        Self { method, uri: (&uri).into(), version, headers, extensions }
    }
}

impl From<Kept> for Parts {
    fn from(kept: Kept) -> Self {
        let (mut parts, ()) = Request::new(()).into_parts();
        (parts.method, parts.uri, parts.version) = (kept.method, kept.uri.into(), kept.version);
        (parts.headers, parts.extensions) = (kept.headers, kept.extensions);
        parts
    }
}
