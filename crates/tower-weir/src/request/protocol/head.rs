//! A borrowed view of a request without its body.

use http::request::Parts;
use http::{Extensions, HeaderMap, Method, Request, Uri, Version};

use super::grpc;
use crate::request::deadline::Deadline;
use crate::request::priority::{Guaranteed, Priority};

/// A borrowed view of an HTTP or gRPC request without its body. The closures that you give to a builder receive this.
#[derive(Clone, Copy, Debug)]
pub struct Head<'a> {
    method: &'a Method,
    uri: &'a Uri,
    version: Version,
    headers: &'a HeaderMap,
    extensions: &'a Extensions,
}

impl<'a> Head<'a> {
    /// The request's method.
    pub fn method(&self) -> &'a Method {
        self.method
    }

    /// The request's URI.
    pub fn uri(&self) -> &'a Uri {
        self.uri
    }

    /// The request's headers.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers
    }

    /// The request's extensions.
    pub fn extensions(&self) -> &'a Extensions {
        self.extensions
    }

    pub(crate) fn version(&self) -> Version {
        self.version
    }

    pub(crate) fn to_parts(self) -> Parts {
        let (mut parts, ()) = Request::new(()).into_parts();
        (parts.method, parts.uri, parts.version) = (self.method.clone(), self.uri.clone(), self.version);
        (parts.headers, parts.extensions) = (self.headers.clone(), self.extensions.clone());
        parts
    }

    #[inline]
    pub(crate) fn priority(&self) -> Priority {
        self.extensions.get().copied().unwrap_or_default()
    }

    pub(crate) fn is_guaranteed(&self) -> bool {
        self.extensions.get::<Guaranteed>().is_some()
    }

    #[inline(always)]
    pub(crate) fn deadline(&self) -> Option<Deadline> {
        let stated = self.extensions.get::<Deadline>().copied();
        if self.headers.is_empty() {
            return stated;
        }
        match grpc::timeout(self.headers).map(Deadline::after) {
            Some(deadline) => Some(stated.map_or(deadline, |stated| stated.min(deadline))),
            None => stated,
        }
    }
}

impl<'a, B> From<&'a Request<B>> for Head<'a> {
    #[inline]
    fn from(request: &'a Request<B>) -> Self {
        let (method, uri, version) = (request.method(), request.uri(), request.version());
        Self { method, uri, version, headers: request.headers(), extensions: request.extensions() }
    }
}

impl<'a> From<&'a Parts> for Head<'a> {
    fn from(parts: &'a Parts) -> Self {
        let Parts { method, uri, version, headers, extensions, .. } = parts;
        Self { method, uri, version: *version, headers, extensions }
    }
}
