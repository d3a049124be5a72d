//! The last good reply for each resource.
//!
//! A resource has an index entry, which says what its replies vary on, and an entry for each variant and user. Those
//! are named after the index's serial number, so removing the index puts all of them out of reach at once.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::{AGE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Uri};
use quick_cache::Weighter;
use sha2::{Digest, Sha256};

use super::cache_rules::{self, Terms};
use super::entries::Entries;
use super::kept::Kept;
use super::recorder::Recorder;
use crate::atomic::Shared;
use crate::clock::{Clock, Moment, Nanos};
use crate::key::{Key, Origin};
use crate::protocol::{BoxError, Head};
use crate::sync::{AtomicU64, AtomicUsize};

/// What an entry takes beside its content, counted generously.
const ENTRY_OVERHEAD: usize = 256;
const FIELD_OVERHEAD: usize = 96;

static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// A SHA-256, so that no request can be made to collide with another's.
pub(super) type EntryId = [u8; 32];

#[derive(Default)]
struct IdWriter(Sha256);

impl IdWriter {
    fn part(mut self, part: &[u8]) -> Self {
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    fn uri(self, uri: &Uri) -> Self {
        self.part(uri.scheme_str().unwrap_or_default().as_bytes())
            .part(uri.authority().map_or(&[], |authority| authority.as_str().as_bytes()))
            .part(uri.path_and_query().map_or(&[], |path| path.as_str().as_bytes()))
    }

    /// All the lines of one header. An absent one differs from an empty one.
    fn field(self, headers: &HeaderMap, name: &HeaderName) -> Self {
        let values = headers.get_all(name);
        let id = self.part(&(values.iter().count() as u64).to_le_bytes());
        values.iter().fold(id, |id, value| id.part(value.as_bytes()))
    }

    fn finish(self) -> EntryId {
        self.0.finalize().into()
    }
}

/// Where a request's reply belongs.
#[derive(Clone, Copy)]
pub(super) struct Target {
    resource: EntryId,
    user: Key,
    /// The settings that decide whose reply it is. One that was kept under others must not be replayed.
    rules: Origin,
}

impl Target {
    pub(super) fn new(head: &Head<'_>, user: Key, rules: Origin) -> Self {
        let id = IdWriter::default().part(b"resource").uri(head.uri());
        // A nested axum router takes its prefix off the URI, and a proxy rewrites it. Both forms must match.
        #[cfg(feature = "axum")]
        let id = id.uri(head.extensions().get::<axum::extract::OriginalUri>().map_or(head.uri(), |original| original));
        let id = id.field(head.headers(), &HOST).field(head.headers(), &X_FORWARDED_HOST);
        Self { resource: id.finish(), user, rules }
    }
}

pub(super) struct Index {
    serial: u64,
    vary: Vec<HeaderName>,
}

impl Index {
    /// The headers of a request that its reply varies on.
    fn varying(&self, request: &Kept) -> HeaderMap {
        request.headers(|name| self.vary.iter().any(|varies| varies.as_str().as_bytes() == name))
    }

    fn variant(&self, Target { user, rules, .. }: &Target, request: &HeaderMap) -> EntryId {
        let id = IdWriter::default().part(&self.serial.to_le_bytes()).part(&rules.0.to_le_bytes()).part(user.encoded());
        self.vary.iter().fold(id, |id, name| id.field(request, name)).finish()
    }
}

pub(super) struct Stored {
    status: StatusCode,
    fields: Vec<(HeaderName, HeaderValue)>,
    pub(super) body: Bytes,
    arrived: Moment,
    age_on_arrival: Nanos,
    /// The most that its headers allow.
    max_age: Nanos,
}

impl Stored {
    fn size(&self) -> usize {
        let fields = self.fields.iter().map(|(name, value)| name.as_str().len() + value.len() + FIELD_OVERHEAD);
        ENTRY_OVERHEAD + fields.sum::<usize>() + self.body.len()
    }
}

#[derive(Clone)]
pub(super) enum Entry {
    Index(Arc<Index>),
    Reply(Arc<Stored>),
}

#[derive(Clone)]
pub(super) struct BySize;

impl Weighter<EntryId, Entry> for BySize {
    fn weight(&self, _: &EntryId, entry: &Entry) -> u64 {
        (match entry {
            Entry::Index(index) => {
                index.vary.iter().map(|name| name.as_str().len() + FIELD_OVERHEAD).sum::<usize>() + ENTRY_OVERHEAD
            }
            Entry::Reply(stored) => stored.size(),
        }) as u64
    }
}

#[derive(Clone, Copy)]
pub(super) struct CacheLimits {
    pub(super) max_age: Nanos,
    pub(super) max_bytes: usize,
    pub(super) max_body_bytes: usize,
}

pub(super) struct LastGood {
    entries: Entries,
    max_age: Shared<Nanos>,
    max_bytes: Shared<usize>,
    max_body_bytes: Shared<usize>,
    /// The bytes of replies that are still arriving. They have a bound of their own, equal to the cache's.
    pub(super) arriving: AtomicUsize,
    serials: AtomicU64,
    clock: Clock,
}

impl LastGood {
    pub(super) fn new(limits: CacheLimits) -> Result<Self, BoxError> {
        Ok(Self {
            entries: Entries::new(limits)?,
            max_age: Shared::new(limits.max_age),
            max_bytes: Shared::new(limits.max_bytes),
            max_body_bytes: Shared::new(limits.max_body_bytes),
            arriving: AtomicUsize::new(0),
            serials: AtomicU64::new(0),
            clock: Clock::new(),
        })
    }

    pub(super) fn limits(&self) -> CacheLimits {
        CacheLimits {
            max_age: self.max_age.get(),
            max_bytes: self.max_bytes.get(),
            max_body_bytes: self.max_body_bytes.get(),
        }
    }

    /// Takes on the limits of `empty`, also for the replies that it holds.
    pub(super) fn limit_as(&self, empty: Self) {
        let (before, CacheLimits { max_age, max_bytes, max_body_bytes }) = (self.limits(), empty.limits());
        self.max_age.set(max_age);
        self.max_bytes.set(max_bytes);
        self.max_body_bytes.set(max_body_bytes);
        if max_body_bytes < before.max_body_bytes {
            let is_too_large =
                |entry: &Entry| matches!(entry, Entry::Reply(stored) if stored.body.len() > max_body_bytes);
            self.entries.current().retain(|_, entry| !is_too_large(entry));
        }
        self.entries.resize_as(empty.entries);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.entries.current().weight()
    }

    fn index(&self, target: &Target) -> Option<Arc<Index>> {
        match self.entries.current().get(&target.resource)? {
            Entry::Index(index) => Some(index),
            Entry::Reply(_) => None,
        }
    }

    pub(super) fn replay(&self, target: &Target, request: &HeaderMap) -> Option<Response<Bytes>> {
        let id = self.index(target).filter(|_| !cache_rules::forbids_replay(request))?.variant(target, request);
        let (Entry::Reply(stored), now) = (self.entries.current().get(&id)?, self.clock.now()) else { return None };
        if now + stored.age_on_arrival >= stored.arrived + stored.max_age.min(self.max_age.get()) {
            self.entries.remove(&id);
            return None;
        }
        let mut response = Response::new(stored.body.clone());
        *response.status_mut() = stored.status;
        response.headers_mut().try_reserve(stored.fields.len() + 2).ok()?;
        response.headers_mut().extend(stored.fields.iter().cloned());
        response.headers_mut().insert(AGE, ((now + stored.age_on_arrival - stored.arrived).0 / Nanos::SECOND.0).into());
        Some(response)
    }

    /// Starts to keep a response, if it may be kept.
    pub(super) fn record<B>(
        self: &Arc<Self>,
        target: &Target,
        request: &Kept,
        response: &Response<B>,
        credential_headers: &[HeaderName],
    ) -> Option<Box<Recorder>> {
        let (status, headers) = (response.status(), response.headers());
        let index = self.index(target);
        let terms = cache_rules::terms(status, headers, !target.user.is_none());
        let Some(Terms { age, max_age, vary }) =
            terms.filter(|_| !cache_rules::issues_credentials(headers, credential_headers))
        else {
            if let Some(index) = index.filter(|_| cache_rules::supersedes(status, headers)) {
                self.entries.remove(&index.variant(target, &index.varying(request)));
            }
            return None;
        };
        let index = index.filter(|index| index.vary == vary).unwrap_or_else(|| {
            let index = Arc::new(Index { serial: self.serials.fetch_add(1, Relaxed), vary });
            self.entries.current().insert(target.resource, Entry::Index(index.clone()));
            index
        });
        let (fields, arrived) = (cache_rules::stored_fields(headers), self.clock.now());
        let stored = Stored { status, fields, body: Bytes::new(), arrived, age_on_arrival: age, max_age };
        let id = index.variant(target, &index.varying(request));
        Recorder::new(self.clone(), id, stored, cache_rules::content_length(headers))
    }

    pub(super) fn store(&self, id: EntryId, stored: Stored) {
        self.entries.current().insert(id, Entry::Reply(Arc::new(stored)));
    }

    /// Forgets every reply for a resource, whoever it was for.
    pub(super) fn invalidate(&self, target: &Target) {
        self.entries.remove(&target.resource);
    }
}
