//! A layer's choice of key, and of what a request without one gets.

use std::sync::Arc;

use super::source::{Extract, KeyError, Origin};
use super::{Key, KeySource, Shape};
use crate::base::atomic::Shared;
use crate::base::config::{ConfigError, Subject};
use crate::base::name::Name;
use crate::request::protocol::{HttpServer, Protocol};
use crate::request::reason::Reason;

/// What happens to a request that has no key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenMissing {
    /// The request is refused with a 400. This is the default.
    #[default]
    Refuse,
    /// The request is exempt from whatever the layer does per key.
    Skip,
    /// All requests without a key share the key `()`.
    Share,
}

pub(crate) struct Keying<P: Protocol> {
    extract: Option<Extract<P>>,
    pub(crate) origin: Origin,
    pub(crate) shape: Shape,
    problem: Option<String>,
    pub(crate) when_missing: WhenMissing,
    logged: Shared<bool>,
}

impl Keying<HttpServer> {
    pub(crate) fn read_from(&mut self, source: KeySource) {
        self.shape = source.1;
        self.problem = source.0.as_ref().err().cloned();
        (self.extract, self.origin) = source.0.map(|(extract, origin)| (Some(extract), origin)).unwrap_or_default();
    }
}

impl<P: Protocol> Keying<P> {
    pub(crate) fn new() -> Self {
        Self {
            extract: None,
            origin: Origin::default(),
            shape: Shape::Any,
            problem: None,
            when_missing: WhenMissing::Refuse,
            logged: Shared::default(),
        }
    }

    pub(crate) fn read_with<K: Into<Key>>(&mut self, key: impl Fn(&P::Head<'_>) -> Option<K> + Send + Sync + 'static) {
        (self.problem, self.origin, self.shape) = (None, Origin::of_closure(&key), Shape::Any);
        self.extract = Some(Arc::new(move |head| key(head).map(Into::into).ok_or(KeyError::Missing)));
    }

    pub(crate) fn check(&self, subject: Subject<'_>) -> Result<(), ConfigError> {
        self.problem.as_ref().map_or(Ok(()), |problem| Err(subject.error("key", problem)))
    }

    #[inline]
    pub(crate) fn is_keyed(&self) -> bool {
        self.extract.is_some()
    }

    /// The request's key, or `None` if it is to be skipped.
    #[inline]
    pub(crate) fn key(&self, head: &P::Head<'_>, layer: &Name) -> Result<Option<Key>, Reason> {
        Ok(self.key_in(&self.read(head), layer)?.copied())
    }

    /// With [`key_in`](Self::key_in), it gives the key without moving it.
    #[inline(always)]
    pub(crate) fn read(&self, head: &P::Head<'_>) -> Result<Key, KeyError> {
        match &self.extract {
            Some(extract) => extract(head),
            None => Ok(Key::NONE),
        }
    }

    #[inline(always)]
    pub(crate) fn key_in<'a>(&self, read: &'a Result<Key, KeyError>, layer: &Name) -> Result<Option<&'a Key>, Reason> {
        match read {
            Ok(key) => Ok(Some(key)),
            Err(error) => self.without_key(*error, layer),
        }
    }

    #[cold]
    fn without_key(&self, error: KeyError, layer: &Name) -> Result<Option<&'static Key>, Reason> {
        match (error, self.when_missing) {
            (KeyError::Missing, WhenMissing::Refuse) => Err(Reason::MissingKey),
            (KeyError::Missing, WhenMissing::Skip) => Ok(None),
            (KeyError::Missing, WhenMissing::Share) => Ok(Some(&Key::NONE)),
            (KeyError::Malformed, _) => Err(Reason::MalformedKey),
            (KeyError::NoPeerAddress, _) => {
                if self.logged.change(false, true) {
                    tracing::error!(
                        target: "tower_weir::key", layer = layer.as_str(),
                        "the key is the client's address, but the server gives none. With axum, turn on tower-weir's \
                         `axum` feature and serve `into_make_service_with_connect_info::<SocketAddr>()`. With tonic, \
                         turn on the `tonic` feature. With hyper, put the peer's `SocketAddr` in each request's \
                         extensions. Behind a proxy on a Unix socket, set `trusted_hops`, and have the proxy forward the \
                         address"
                    );
                }
                Err(Reason::Misconfigured)
            }
        }
    }
}
