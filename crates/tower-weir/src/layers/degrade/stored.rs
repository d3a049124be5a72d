//! One kept reply: its age, how it is renewed, and the response that it makes.

use bytes::Bytes;
use http::header::{AGE, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, DATE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};

use super::cache_rules::{self, Freshness};
use super::in_flight::Serial;
use super::validators;
use crate::base::clock::{Moment, Nanos};

pub(super) struct Stored {
    pub(super) status: StatusCode,
    pub(super) fields: Vec<(HeaderName, HeaderValue)>,
    pub(super) body: Bytes,
    /// That of the request which fetched the body.
    pub(super) serial: Serial,
    pub(super) arrived: Moment,
    pub(super) freshness: Freshness,
}

impl Stored {
    fn age(&self, now: Moment) -> Nanos {
        now + self.freshness.age - self.arrived
    }

    pub(super) fn has_expired(&self, now: Moment, max_age: Nanos) -> bool {
        self.age(now) >= self.freshness.max_age.min(max_age)
    }

    /// Whether it was asked for later, or is dated later (RFC 9111, section 4). A date counts only until the reply
    /// expires, so a wrong one cannot keep out its successors for good.
    pub(super) fn is_newer_than(&self, other: &Self, max_age: Nanos) -> bool {
        let is_dated_later = self.freshness.date.zip(other.freshness.date).is_some_and(|(ours, theirs)| ours > theirs);
        self.serial > other.serial || (is_dated_later && !self.has_expired(other.arrived, max_age))
    }

    /// With room for the fields that a replay adds. `None` if a map cannot hold that many.
    pub(super) fn headers(&self) -> Option<HeaderMap> {
        let mut headers = HeaderMap::try_with_capacity(self.fields.len() + 3).ok()?;
        for (name, value) in &self.fields {
            headers.try_append(name, value.clone()).ok()?;
        }
        Some(headers)
    }

    /// Its headers, updated by those of a reply that confirms it (section 3.2).
    pub(super) fn headers_renewed_by(&self, later: &HeaderMap) -> Option<HeaderMap> {
        let describes_body = |name: &HeaderName| [CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE].contains(name);
        // The old date would keep it old, even where the later reply has none.
        let stays = |name: &HeaderName| describes_body(name) || (name != DATE && !later.contains_key(name));
        // The body still varies as it did, though a reply without a body may name fewer headers.
        let still_varies = |name, value| name == VARY && later.get_all(VARY).iter().all(|its| its != value);
        let old = self.fields.iter().map(|(name, value)| (name, value));
        let old = old.filter(|&(name, value)| stays(name) || still_varies(name, value));
        let mut headers = HeaderMap::new();
        for (name, value) in old.chain(later.iter().filter(|(name, _)| !describes_body(name))) {
            headers.try_append(name, value.clone()).ok()?;
        }
        Some(headers)
    }

    /// `None` if the request does not take it. A `Range` is ignored, as any server may.
    pub(super) fn answer(&self, request: &HeaderMap, is_head: bool, now: Moment) -> Option<Response<Bytes>> {
        let (mut headers, age) = (self.headers()?, self.age(now));
        if !cache_rules::accepts(request, age, self.freshness.fresh_for) || validators::wants_other(&headers, request) {
            return None;
        }
        let (mut status, mut body) = (self.status, Bytes::new());
        if validators::is_not_modified(&headers, request) {
            status = StatusCode::NOT_MODIFIED;
            for name in [CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE] {
                headers.remove(name);
            }
        } else if !is_head {
            body = self.body.clone();
        } else if status != StatusCode::NO_CONTENT {
            headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        headers.insert(AGE, (age.0 / Nanos::SECOND.0).into());
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Some(response)
    }
}
