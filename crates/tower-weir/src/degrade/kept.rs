//! What is kept of a request once the inner service has taken it.
//!
//! Most copies are never read. So a copy is plain bytes in a buffer that the thread reuses, and is parsed only when it
//! is needed. Cloning the head would allocate twice, and count a reference for each header.

use std::cell::Cell;

use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Uri, Version};

const LARGEST_SPARE_BYTES: usize = 8192;

thread_local! {
    static SPARE: Cell<Option<Box<Kept>>> = const { Cell::new(None) };
}

#[derive(Default)]
pub(super) struct Kept {
    /// Each piece follows its length: the method, the URI's three parts, and then each header's name and value.
    pieces: Vec<u8>,
    version: Version,
    pub(super) extensions: Extensions,
}

type Length = u64;
/// Set in the length of a header's value that is marked sensitive.
const SENSITIVE: Length = 1 << 63;

impl Kept {
    /// A copy with no headers or extensions yet.
    #[inline]
    pub(super) fn new(method: &Method, uri: &Uri, version: Version) -> Box<Self> {
        let mut kept = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        kept.version = version;
        kept.push(method.as_str().as_bytes(), 0);
        kept.push(uri.scheme_str().unwrap_or_default().as_bytes(), 0);
        kept.push(uri.authority().map_or("", Authority::as_str).as_bytes(), 0);
        kept.push(uri.path_and_query().map_or("", PathAndQuery::as_str).as_bytes(), 0);
        kept
    }

    #[inline]
    pub(super) fn add_header(&mut self, name: &HeaderName, value: &HeaderValue) {
        self.push(name.as_ref(), 0);
        self.push(value.as_bytes(), if value.is_sensitive() { SENSITIVE } else { 0 });
    }

    #[inline(always)]
    fn push(&mut self, piece: &[u8], flag: Length) {
        self.pieces.extend_from_slice(&(piece.len() as Length | flag).to_ne_bytes());
        if !piece.is_empty() {
            self.pieces.extend_from_slice(piece);
        }
    }

    /// Leaves the buffer for this thread's next request.
    #[inline]
    pub(super) fn recycle(mut self: Box<Self>) {
        if self.pieces.capacity() <= LARGEST_SPARE_BYTES {
            self.pieces.clear();
            self.extensions = Extensions::new();
            _ = SPARE.try_with(|spare| spare.set(Some(self)));
        }
    }

    /// Each piece, and whether it is sensitive.
    fn pieces(&self) -> impl Iterator<Item = (&[u8], bool)> {
        let mut rest = self.pieces.as_slice();
        std::iter::from_fn(move || {
            let (length, tail) = rest.split_first_chunk()?;
            let length = Length::from_ne_bytes(*length);
            let piece;
            (piece, rest) = tail.split_at_checked((length & !SENSITIVE) as usize)?;
            Some((piece, length & SENSITIVE != 0))
        })
    }

    /// The headers whose names are `wanted`.
    pub(super) fn headers(&self, wanted: impl Fn(&[u8]) -> bool) -> HeaderMap {
        let (mut headers, mut pieces) = (HeaderMap::new(), self.pieces().skip(4));
        while let Some(((name, _), (value, is_sensitive))) = pieces.next().zip(pieces.next()) {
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
        let mut pieces = self.pieces().map(|(piece, _)| Some(piece).filter(|piece| !piece.is_empty()));
        let mut next = || pieces.next().flatten();
        let ((mut parts, ()), mut uri) = (Request::new(()).into_parts(), http::uri::Parts::default());
        parts.method = next().and_then(|method| Method::from_bytes(method).ok()).unwrap_or_default();
        uri.scheme = next().and_then(|scheme| Scheme::try_from(scheme).ok());
        uri.authority = next().and_then(|authority| Authority::try_from(authority).ok());
        uri.path_and_query = next().and_then(|path| PathAndQuery::try_from(path).ok());
        (parts.uri, parts.version) = (Uri::from_parts(uri).unwrap_or_default(), self.version);
        (parts.headers, parts.extensions) = (self.headers(|_| true), self.extensions.clone());
        parts
    }
}
