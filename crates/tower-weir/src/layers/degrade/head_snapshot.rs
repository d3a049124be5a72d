//! What is kept of a request once the inner service has taken it.
//!
//! Most copies are never read. So a copy is plain bytes in a buffer that the thread reuses, and is parsed only when it
//! is needed. Cloning the head would allocate twice, and count a reference for each header.

use std::cell::Cell;

use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, Version};

use crate::request::protocol::Head;

const LARGEST_SPARE_BYTES: usize = 8192;

thread_local! {
    static SPARE: Cell<Option<Box<HeadSnapshot>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct HeadSnapshot {
    method: Method,
    /// The URI's scheme, authority and path, and then each header's name and value, which follow their lengths.
    bytes: Vec<u8>,
    uri_lengths: [usize; 3],
    version: Version,
    pub(super) extensions: Extensions,
}

type Length = u64;
/// Set in the length of a header's value that is marked sensitive.
const SENSITIVE: Length = 1 << 63;

impl HeadSnapshot {
    /// Copies the headers that are named, or else all of them, and no extensions.
    #[inline(always)]
    pub(super) fn new(head: &Head<'_>, names: Option<&[HeaderName]>) -> Box<Self> {
        let (mut copy, uri) = (SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default(), head.uri());
        (copy.method, copy.version) = (head.method().clone(), head.version());
        let (authority, path) =
            (uri.authority().map(Authority::as_str), uri.path_and_query().map(PathAndQuery::as_str));
        let parts = [uri.scheme_str(), authority, path];
        copy.uri_lengths = parts.map(|part| part.map_or(0, str::len));
        parts.into_iter().flatten().for_each(|part| copy.bytes.extend_from_slice(part.as_bytes()));
        match names {
            Some(names) => {
                for name in names {
                    head.headers().get_all(name).iter().for_each(|value| copy.add_header(name, value));
                }
            }
            None if head.headers().is_empty() => {}
            None => head.headers().iter().for_each(|(name, value)| copy.add_header(name, value)),
        }
        copy
    }

    #[inline]
    fn add_header(&mut self, name: &HeaderName, value: &HeaderValue) {
        let (name, flag) = (name.as_str().as_bytes(), if value.is_sensitive() { SENSITIVE } else { 0 });
        let lengths = [name.len() as Length, value.len() as Length | flag];
        self.bytes.extend_from_slice(lengths.map(Length::to_ne_bytes).as_flattened());
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(value.as_bytes());
    }

    /// Leaves the buffer for this thread's next request.
    #[inline(always)]
    pub(super) fn recycle(mut self: Box<Self>) {
        if self.bytes.capacity() <= LARGEST_SPARE_BYTES {
            self.bytes.clear();
            self.extensions = Extensions::new();
            _ = SPARE.try_with(|spare| spare.set(Some(self)));
        }
    }

    /// Each header's name and value, and whether that is sensitive.
    fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8], bool)> {
        let mut rest = self.bytes.get(self.uri_lengths.iter().sum()..).unwrap_or_default();
        std::iter::from_fn(move || {
            let mut length = || Some(Length::from_ne_bytes(rest.split_off(..size_of::<Length>())?.try_into().ok()?));
            let (name, value) = (length()?, length()?);
            Some((
                rest.split_off(..name as usize)?,
                rest.split_off(..(value & !SENSITIVE) as usize)?,
                value & SENSITIVE != 0,
            ))
        })
    }

    /// The headers whose names are `wanted`.
    pub(super) fn headers(&self, wanted: impl Fn(&[u8]) -> bool) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value, is_sensitive) in self.fields() {
            if wanted(name)
                && let (Ok(name), Ok(mut value)) = (HeaderName::from_lowercase(name), HeaderValue::from_bytes(value))
            {
                value.set_sensitive(is_sensitive);
                _ = headers.try_append(name, value);
            }
        }
        headers
    }

    /// The head again. Every piece came from a valid one, and so parses.
    pub(super) fn to_parts(&self) -> Parts {
        let mut rest = self.bytes.as_slice();
        let [scheme, authority, path] = self.uri_lengths.map(|length| rest.split_off(..length).filter(|_| length > 0));
        let ((mut parts, ()), mut uri) = (Request::new(()).into_parts(), http::uri::Parts::default());
        uri.scheme = scheme.and_then(|scheme| Scheme::try_from(scheme).ok());
        uri.authority = authority.and_then(|authority| Authority::try_from(authority).ok());
        uri.path_and_query = path.and_then(|path| PathAndQuery::try_from(path).ok());
        parts.method = self.method.clone();
        (parts.uri, parts.version) = (Uri::from_parts(uri).unwrap_or_default(), self.version);
        (parts.headers, parts.extensions) = (self.headers(|_| true), self.extensions.clone());
        parts
    }
}
