//! Recognises the headers that make a request or a reply one caller's own.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE, USER_AGENT};
use http::{HeaderMap, HeaderName};

use crate::base::config::{ConfigError, Subject};
use crate::base::name::Name;
use crate::request::key::Origin;

/// A header whose name holds one of these is taken to say who is asking.
const CREDENTIAL_WORDS: &[&str] = &[
    "account",
    "assertion",
    "auth",
    "bearer",
    "cert",
    "client-id",
    "consumer",
    "cookie",
    "credential",
    "customer",
    "email",
    "identity",
    "jwt",
    "key",
    "login",
    "oidc",
    "passw",
    "principal",
    "secret",
    "session",
    "signature",
    "tenant",
    "token",
    "-uid",
    "user",
];

/// A reply's header whose name holds one of these is taken to hand its caller a credential.
const ISSUING_WORDS: &[&str] =
    &["access-token", "auth-token", "authorization", "csrf", "jwt", "refresh-token", "session", "set-cookie", "xsrf"];

/// Callers choose header names, so the log must not take any number of them.
const MOST_WARNINGS: usize = 32;

/// The user's corrections to what a header's name suggests.
#[derive(Default)]
pub(super) struct Credentials {
    pub(super) named: Vec<HeaderName>,
    pub(super) exempt: Vec<HeaderName>,
}

impl Credentials {
    pub(super) fn check(&self, subject: Subject<'_>) -> Result<(), ConfigError> {
        for name in &self.exempt {
            let problem = if [AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE].contains(name) {
                "is always a credential; remove it, and give a key to keep replies for each user"
            } else if self.named.contains(name) {
                "is also a credential_header; remove it from one of the two"
            } else {
                continue;
            };
            return Err(subject.error("non_credential_header", format_args!("({name}) {problem}")));
        }
        Ok(())
    }

    pub(super) fn origin(&self) -> Origin {
        let lists = [&self.named, &self.exempt];
        Origin::of(lists.map(|names| names.iter().map(HeaderName::as_str).collect::<BTreeSet<_>>()))
    }

    fn among<'a>(&'a self, headers: &'a HeaderMap, words: &'a [&str]) -> impl Iterator<Item = &'a HeaderName> {
        headers.iter().filter_map(move |(name, value)| {
            let is_harmless = name == USER_AGENT || name == "sec-fetch-user";
            let is_suspect = value.is_sensitive()
                || self.named.contains(name)
                || (!is_harmless && words.iter().any(|word| name.as_str().contains(word)));
            (is_suspect && !self.exempt.contains(name)).then_some(name)
        })
    }

    pub(super) fn in_request<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a HeaderName> {
        self.among(headers, CREDENTIAL_WORDS)
    }

    pub(super) fn in_reply<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a HeaderName> {
        self.among(headers, ISSUING_WORDS)
    }
}

/// The headers that the log has named. One that a proxy adds to every message would otherwise empty the cache unseen.
#[derive(Default)]
pub(super) struct Warnings([OnceLock<HeaderName>; MOST_WARNINGS]);

impl Warnings {
    /// Whether there are any `credentials`. It warns of those that are new.
    pub(super) fn note<'a>(&self, layer: &Name, credentials: impl Iterator<Item = &'a HeaderName>) -> bool {
        let mut credentials = credentials.peekable();
        let has_any = credentials.peek().is_some();
        let new: Vec<_> = credentials.filter(|name| self.is_new(name)).map(HeaderName::as_str).collect();
        if !new.is_empty() {
            tracing::warn!(
                target: "tower_weir::degrade", layer = layer.as_str(),
                headers = new.join(", "),
                "last_good keeps nothing from a request or reply with a credential; name a header that is not one in \
                 non_credential_header, or give a key to keep replies for each user"
            );
        }
        has_any
    }

    fn is_new(&self, name: &HeaderName) -> bool {
        let mut is_new = false;
        for slot in &self.0 {
            let named = slot.get_or_init(|| {
                is_new = true;
                name.clone()
            });
            if named == name {
                break;
            }
        }
        is_new
    }
}
