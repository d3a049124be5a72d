//! What the reply to a GET or HEAD does to the cache: it is kept, or it renews or drops the reply that was.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Response, StatusCode};

use super::cache::{Found, LastGood};
use super::cache_rules;
use super::head_snapshot::HeadSnapshot;
use super::in_flight::Fetch;
use super::stored::Stored;
use super::substitute::X_DEGRADED;
use super::target::{EntryId, Target};
use super::validators::{self, Validation};
use crate::base::clock::Moment;
use crate::request::key::Origin;
use crate::request::protocol::Head;

/// A GET or HEAD, from when it arrives until its reply has been stored.
pub(super) struct Read {
    pub(super) cache: Arc<LastGood>,
    pub(super) fetch: Fetch,
    pub(super) began: Moment,
    is_head: bool,
    /// A hash of the key, if the reply is for one user.
    pub(super) user: Option<Origin>,
    may_store: bool,
}

impl Drop for Read {
    fn drop(&mut self) {
        self.cache.end_read(&self.fetch.target);
    }
}

impl Read {
    pub(super) fn begin(cache: &Arc<LastGood>, head: &Head<'_>, target: Target, user: Option<Origin>) -> Arc<Self> {
        Arc::new(Self {
            cache: cache.clone(),
            fetch: cache.begin_read(target),
            began: cache.clock.now(),
            is_head: head.method() == Method::HEAD,
            user,
            may_store: !cache_rules::forbids_storing(head.headers()),
        })
    }

    /// The same read, begun now.
    pub(super) fn again(&self) -> Arc<Self> {
        let cache = self.cache.clone();
        Arc::new(Self { fetch: cache.begin_read(self.fetch.target), began: cache.clock.now(), cache, ..*self })
    }

    pub(super) fn replay(&self, request: &HeaderMap) -> Option<Response<Bytes>> {
        let found = self.cache.find(&self.fetch.target, |_| request).filter(|_| self.may_store)?;
        let (stored, now) = (found.stored?, self.cache.clock.now());
        if stored.has_expired(now, self.cache.limits().max_age) {
            self.cache.expire(&self.fetch.target, &found.reply_id, &stored);
            return None;
        }
        stored.answer(request, self.is_head, now)
    }

    /// Gives the place and the head of a reply whose body is to be recorded.
    pub(super) fn learn(
        &self,
        request: Option<&HeadSnapshot>,
        (status, headers): (StatusCode, &HeaderMap),
        issues_credentials: impl FnOnce() -> bool,
    ) -> Option<(EntryId, Stored)> {
        let is_withdrawn = cache_rules::is_withdrawn(status);
        let is_usable = self.may_store && (cache_rules::is_good(status) || matches!(status.as_u16(), 206 | 304));
        if !(is_withdrawn || is_usable) || headers.contains_key(X_DEGRADED) {
            return None;
        }
        let found = self.cache.find(&self.fetch.target, |vary| varying(request, vary));
        let kept = found.as_ref().and_then(|found| found.stored.as_deref());
        if kept.is_some_and(|kept| kept.serial > self.fetch.serial) {
            return None;
        }
        if !is_withdrawn {
            let request = request?;
            if cache_rules::is_good(status) && !self.is_head {
                let length = cache_rules::content_length(headers);
                let fits = length.is_none_or(|length| length <= self.cache.limits().max_body_bytes);
                if let Some((stored, vary)) = self.admit(status, headers).filter(|_| fits && !issues_credentials()) {
                    return Some((self.place(&stored, kept, vary, request)?, stored));
                }
            } else {
                let kept = kept?;
                match self.validation(kept, status, headers, request)? {
                    Validation::Unknown => return None,
                    Validation::Current if !issues_credentials() && self.renew(kept, headers, request) => return None,
                    Validation::Current | Validation::Changed => {}
                }
            }
        }
        self.cache.forget(&self.fetch, found.map(|found| superseded(&found, headers)));
        None
    }

    /// The reply without its body, and what it varies on, if it may be kept.
    pub(super) fn admit(&self, status: StatusCode, headers: &HeaderMap) -> Option<(Stored, Vec<HeaderName>)> {
        let arrived = self.cache.clock.now();
        let freshness = cache_rules::freshness(headers, self.user.is_some(), arrived - self.began)?;
        let (vary, fields) = (cache_rules::vary(headers)?, cache_rules::stored_fields(headers));
        Some((Stored { status, fields, body: Bytes::new(), serial: self.fetch.serial, arrived, freshness }, vary))
    }

    /// Checked before the body comes, because a change of `Vary` puts the kept reply out of reach at once.
    fn place(
        &self,
        stored: &Stored,
        kept: Option<&Stored>,
        vary: Vec<HeaderName>,
        request: &HeadSnapshot,
    ) -> Option<EntryId> {
        if kept.is_some_and(|kept| kept.is_newer_than(stored, self.cache.limits().max_age)) {
            return None;
        }
        let request = varying(Some(request), &vary);
        self.cache.place(&self.fetch, vary, &request)
    }

    fn validation(
        &self,
        kept: &Stored,
        status: StatusCode,
        later: &HeaderMap,
        request: &HeadSnapshot,
    ) -> Option<Validation> {
        let ours = kept.headers()?;
        Some(match status {
            StatusCode::PARTIAL_CONTENT => validators::of_partial(&ours, later),
            StatusCode::NOT_MODIFIED => {
                validators::of_not_modified(&ours, later, &request.headers(|name| name.starts_with(b"if-")))
            }
            _ if status == kept.status => validators::of_head(&ours, kept.body.len(), later),
            _ => Validation::Changed,
        })
    }

    /// False if the new headers forbid keeping it.
    fn renew(&self, kept: &Stored, later: &HeaderMap, request: &HeadSnapshot) -> bool {
        let renewed = kept.headers_renewed_by(later).and_then(|headers| self.admit(kept.status, &headers));
        let Some((renewed, vary)) = renewed else { return false };
        let renewed = Stored { body: kept.body.clone(), serial: kept.serial, ..renewed };
        if let Some(id) = self.place(&renewed, Some(kept), vary, request) {
            self.cache.store(&self.fetch, id, Arc::new(renewed));
        }
        true
    }
}

/// The headers of a request that its reply varies on.
pub(super) fn varying(request: Option<&HeadSnapshot>, vary: &[HeaderName]) -> HeaderMap {
    let is_wanted = |name: &[u8]| vary.iter().any(|varies| varies.as_str().as_bytes() == name);
    request.map(|request| request.headers(is_wanted)).unwrap_or_default()
}

/// A reply that does not vary as the kept ones do, as a 404 seldom does, is also the answer for the other variants.
fn superseded(found: &Found, reply: &HeaderMap) -> EntryId {
    let vary = cache_rules::vary(reply).unwrap_or_default();
    if found.view.vary.iter().all(|name| vary.contains(name)) { found.reply_id } else { found.view_id }
}
