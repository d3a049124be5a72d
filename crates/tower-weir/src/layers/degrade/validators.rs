//! Compares a kept reply with later replies and with a request's conditions (RFC 9111, section 4.3).

use http::header::{
    CONTENT_ENCODING, DATE, ETAG, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_UNMODIFIED_SINCE, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::cache_rules::{content_length, date, members};

/// What a reply without a whole body says of the kept one.
#[derive(PartialEq, Eq)]
pub(super) enum Validation {
    Current,
    Changed,
    Unknown,
}

fn etag(headers: &HeaderMap) -> Option<&[u8]> {
    headers.get(ETAG).map(HeaderValue::as_bytes)
}

fn opaque(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}

/// By the entity tag, or else the time of the last change. `None` if `later` has neither.
fn compare(kept: &HeaderMap, later: &HeaderMap) -> Option<Validation> {
    Some(match (etag(kept), etag(later), kept.get(LAST_MODIFIED), later.get(LAST_MODIFIED)) {
        (_, None, _, None) => return None,
        (Some(ours), Some(theirs), ..) if opaque(ours) != opaque(theirs) => Validation::Changed,
        // A strong tag vouches only for a reply that has that very tag.
        (Some(ours), Some(theirs), ..) if ours == theirs || theirs.starts_with(b"W/") => Validation::Current,
        (.., Some(ours), Some(theirs)) if ours != theirs => Validation::Changed,
        (_, None, Some(_), Some(_)) => Validation::Current,
        _ => Validation::Unknown,
    })
}

/// A 206 renews nothing, but may show that the resource has changed.
pub(super) fn of_partial(kept: &HeaderMap, later: &HeaderMap) -> Validation {
    compare(kept, later).filter(|validation| *validation == Validation::Changed).unwrap_or(Validation::Unknown)
}

/// Section 4.3.4. A 304 that names no version confirms the one that its request asked about.
pub(super) fn of_not_modified(kept: &HeaderMap, later: &HeaderMap, request: &HeaderMap) -> Validation {
    compare(kept, later).unwrap_or_else(|| {
        let is_ours = match (request.get(IF_NONE_MATCH), request.get(IF_MODIFIED_SINCE)) {
            _ if !kept.contains_key(ETAG) && !kept.contains_key(LAST_MODIFIED) => true,
            (Some(tag), _) => kept.get(ETAG) == Some(tag),
            (None, since) => since.is_some() && kept.get(LAST_MODIFIED) == since,
        };
        if is_ours { Validation::Current } else { Validation::Unknown }
    })
}

/// Section 4.3.5.
pub(super) fn of_head(kept: &HeaderMap, body_bytes: usize, later: &HeaderMap) -> Validation {
    // A compression layer may leave a reply to HEAD alone, which then describes other bytes.
    if kept.get(CONTENT_ENCODING) != later.get(CONTENT_ENCODING) {
        return of_partial(kept, later);
    }
    let agrees = |name: HeaderName| later.get(&name).is_none_or(|theirs| kept.get(&name) == Some(theirs));
    let is_same =
        agrees(ETAG) && agrees(LAST_MODIFIED) && content_length(later).is_none_or(|length| length == body_bytes);
    if is_same { Validation::Current } else { Validation::Changed }
}

/// Whether the request may want another version than the kept one. Only the backend can refuse it for that.
pub(super) fn wants_other(kept: &HeaderMap, request: &HeaderMap) -> bool {
    if request.contains_key(IF_MATCH) {
        let strong = etag(kept).filter(|tag| !tag.starts_with(b"W/"));
        return !members(request, &IF_MATCH).any(|tag| tag == b"*" || Some(tag) == strong);
    }
    date(request, IF_UNMODIFIED_SINCE)
        .is_some_and(|since| date(kept, LAST_MODIFIED).is_none_or(|changed| changed > since))
}

/// Whether the caller already has the kept version (section 4.3.2).
pub(super) fn is_not_modified(kept: &HeaderMap, request: &HeaderMap) -> bool {
    if request.contains_key(IF_NONE_MATCH) {
        return members(request, &IF_NONE_MATCH).any(|tag| tag == b"*" || Some(opaque(tag)) == etag(kept).map(opaque));
    }
    let changed = || date(kept, LAST_MODIFIED).or_else(|| date(kept, DATE));
    date(request, IF_MODIFIED_SINCE).is_some_and(|since| changed().is_some_and(|changed| changed <= since))
}
