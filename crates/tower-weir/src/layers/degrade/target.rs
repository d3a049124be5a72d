//! Names the resource that a request reads or writes.
//!
//! A write drops the replies for every spelling of its URI. A reply is replayed only for the very path that it
//! answered, because a router may send `/%61` or `/b/../a` to another handler than `/a`.

use http::header::{CONTENT_LOCATION, FORWARDED, HOST, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use sha2::{Digest, Sha256};

use super::uri::{Reference, normal_authority, normal_path, site};
use crate::request::key::{Key, Origin};
use crate::request::protocol::Head;

static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// A SHA-256, so that no request can be made to collide with another's.
pub(super) type EntryId = [u8; 32];

#[derive(Clone)]
pub(super) struct IdWriter(Sha256);

impl IdWriter {
    /// Ids with different labels never collide.
    pub(super) fn new(label: &str) -> Self {
        Self(Sha256::new()).part(label.as_bytes())
    }

    pub(super) fn part(mut self, part: &[u8]) -> Self {
        self.0.update((part.len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    /// No parts differ from one empty part.
    fn list(self, parts: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let mut id = parts.into_iter().fold(self, |id, part| id.part(part.as_ref()));
        id.0.update(u64::MAX.to_le_bytes());
        id
    }

    /// All the lines of one header.
    pub(super) fn field(self, headers: &HeaderMap, name: &HeaderName) -> Self {
        self.list(headers.get_all(name))
    }

    pub(super) fn finish(self) -> EntryId {
        self.0.finalize().into()
    }
}

/// The URI as the caller sent it. A nested axum router takes its prefix off, and a proxy rewrites it.
fn original_uri<'a>(head: &Head<'a>) -> &'a Uri {
    #[cfg(feature = "axum")]
    if let Some(original) = head.extensions().get::<axum::extract::OriginalUri>() {
        return &original.0;
    }
    head.uri()
}

/// HTTP/1 names the host in a header, and HTTP/2 in the URI.
fn authorities<'a>(head: &Head<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let in_uris = [head.uri(), original_uri(head)].into_iter().filter_map(Uri::authority);
    let in_headers = head.headers().get_all(HOST).into_iter().map(HeaderValue::as_bytes);
    in_headers.chain(in_uris.map(|authority| authority.as_str().as_bytes()))
}

fn forwarded_hosts(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(&X_FORWARDED_HOST).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// What `Forwarded` says of the URI, without what it says of the caller.
fn forwarded_origin(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(FORWARDED).into_iter();
    let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| b",;".contains(byte))).map(<[u8]>::trim_ascii);
    pairs.filter(|pair| {
        let name = pair.split(|&byte| byte == b'=').next().unwrap_or_default();
        name.eq_ignore_ascii_case(b"host") || name.eq_ignore_ascii_case(b"proto")
    })
}

/// The start of the id of every resource on a request's site.
fn site_id(head: &Head<'_>) -> IdWriter {
    IdWriter::new("resource").list(authorities(head).next().map(site)).list(forwarded_hosts(head.headers()).map(site))
}

fn resource_id(site: IdWriter, uri: &Uri) -> EntryId {
    site.part(&normal_path(uri.path().as_bytes(), uri.query().map(str::as_bytes))).finish()
}

/// Where the reply to a GET or HEAD belongs.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// What a write drops.
    pub(super) resource: EntryId,
    /// One user's view of one spelling of the resource.
    pub(super) view: EntryId,
}

impl Target {
    /// `rules` are the settings that decide whose reply it is. One that was kept under others must not be replayed.
    pub(super) fn new(head: &Head<'_>, user: &Key, rules: Origin) -> Self {
        let (headers, original) = (head.headers(), original_uri(head));
        let resource = resource_id(site_id(head), original);
        let scheme = head.uri().scheme_str().unwrap_or("http");
        let mut hosts: Vec<_> = authorities(head).map(|authority| normal_authority(authority, scheme)).collect();
        hosts.dedup();
        let view = IdWriter::new("view").part(&resource).part(&rules.0.to_le_bytes()).part(user.encoded()).list(hosts);
        let view = [head.uri(), original].into_iter().fold(view, |view, uri| {
            view.part(uri.scheme_str().unwrap_or("http").as_bytes()).part(uri.path().as_bytes()).list(uri.query())
        });
        let view = view.field(headers, &X_FORWARDED_HOST).field(headers, &X_FORWARDED_PROTO);
        Self { resource, view: view.list(forwarded_origin(headers)).finish() }
    }
}

/// A request with an unsafe method.
pub(super) struct Write {
    site: IdWriter,
    uri: Uri,
    /// Every name that the request has for its site.
    hosts: Vec<Vec<u8>>,
    /// Behind a proxy, the URI's scheme need not be the caller's.
    knows_scheme: bool,
}

impl Write {
    pub(super) fn new(head: &Head<'_>) -> Self {
        let hosts = authorities(head).map(site).chain(forwarded_hosts(head.headers()).map(site)).collect();
        let knows_scheme = !head.headers().contains_key(&X_FORWARDED_PROTO);
        Self { site: site_id(head), uri: original_uri(head).clone(), hosts, knows_scheme }
    }

    /// Its own resource, and those of the same origin that its reply points to (RFC 9111, section 4.4).
    pub(super) fn changed_resources(&self, reply: &HeaderMap) -> impl Iterator<Item = EntryId> {
        let named = [LOCATION, CONTENT_LOCATION].map(|name| {
            let reference = Reference::parse(str::from_utf8(reply.get(name)?.as_bytes()).ok()?);
            self.is_same_origin(&reference).then(|| self.site.clone().part(&reference.resolve(&self.uri)).finish())
        });
        named.into_iter().flatten().chain([resource_id(self.site.clone(), &self.uri)])
    }

    fn is_same_origin(&self, reference: &Reference<'_>) -> bool {
        let schemes = reference.scheme.zip(self.uri.scheme_str()).filter(|_| self.knows_scheme);
        schemes.is_none_or(|(theirs, ours)| theirs.eq_ignore_ascii_case(ours))
            && reference.authority.is_none_or(|authority| self.hosts.contains(&site(authority.as_bytes())))
    }
}
