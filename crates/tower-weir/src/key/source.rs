//! Where in an HTTP request its key is found.

use std::any::TypeId;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use http::header::HOST;
use http::{HeaderMap, HeaderName};

use super::Key;
use crate::protocol::{Head, HttpServer, Protocol};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyError {
    Missing,
    Malformed,
    NoPeerAddress,
}

pub(super) type Extract<P = HttpServer> =
    Arc<dyn Fn(&<P as Protocol>::Head<'_>) -> Result<Key, KeyError> + Send + Sync>;

/// Tells sources apart, by their code and the headers that they name. Equal values from two can mean two users.
#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct Origin(pub(crate) u64);

impl Origin {
    pub(crate) fn of(parts: impl Hash) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(parts))
    }

    pub(super) fn of_closure<F: 'static>(_: &F) -> Self {
        Self::of(TypeId::of::<F>())
    }
}

/// Where in a request its key is found. A mistake in making one is reported by the layer's `build`.
#[derive(Clone)]
pub struct KeySource(pub(super) Result<(Extract, Origin), String>);

impl KeySource {
    pub(super) fn new(extract: impl Fn(&Head<'_>) -> Result<Key, KeyError> + Send + Sync + 'static) -> Self {
        let origin = Origin::of_closure(&extract);
        Self(Ok((Arc::new(extract), origin)))
    }

    /// Adds what the closure has captured to its origin.
    fn reading(self, what: impl Hash) -> Self {
        Self(self.0.map(|(extract, origin)| (extract, Origin::of((origin, what)))))
    }

    fn combine(
        self,
        other: Self,
        extract: impl Fn(&Extract, &Extract, &Head<'_>) -> Result<Key, KeyError> + Send + Sync + 'static,
    ) -> Self {
        match (self.0, other.0) {
            (Ok((first, one)), Ok((second, other))) => {
                Self::new(move |head| extract(&first, &second, head)).reading((one, other))
            }
            (Err(problem), _) | (_, Err(problem)) => Self(Err(problem)),
        }
    }

    /// One key for each pair of values, such as user and route. It equals `Key::from((first, second))`.
    #[must_use]
    pub fn and(self, other: impl Into<Self>) -> Self {
        self.combine(other.into(), |first, second, head| Ok(first(head)?.join(&second(head)?)))
    }

    /// This key, or `other` for a request without it.
    ///
    /// So that neither can pose as the other, a key from `other` equals `Key::from(((), value))`, unless it is an
    /// address.
    #[must_use]
    pub fn or(self, other: impl Into<Self>) -> Self {
        self.combine(other.into(), |first, second, head| match first(head) {
            Err(KeyError::Missing) => second(head).map(|key| if key.is_address() { key } else { Key::NONE.join(&key) }),
            found => found,
        })
    }

    /// The key of a request, as a layer would read it. A handler can look up what its caller has left with this.
    pub fn key_of<'a>(&self, head: impl Into<Head<'a>>) -> Option<Key> {
        self.0.as_ref().ok()?.0(&head.into()).ok()
    }
}

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeySource").finish_non_exhaustive()
    }
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, String> {
    name.parse().map_err(|_| format!("names the header {name:?}, which HTTP does not allow; use a name like x-user-id"))
}

fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<&'a str, KeyError> {
    let mut values = headers.get_all(name).iter();
    let value = values.next().ok_or(KeyError::Missing)?.as_bytes().trim_ascii();
    // With two values, the limit and the handler might each believe another.
    if values.next().is_some() {
        return Err(KeyError::Malformed);
    }
    if value.is_empty() { Err(KeyError::Missing) } else { str::from_utf8(value).map_err(|_| KeyError::Malformed) }
}

/// The value of a header. An empty one is missing. One that is repeated, or is not UTF-8, is refused with a 400.
pub fn header(name: impl AsRef<str>) -> KeySource {
    match header_name(name.as_ref()) {
        Ok(name) => {
            let origin = Origin::of(name.as_str());
            KeySource::new(move |head| only_value(head.headers(), &name).map(Key::from)).reading(origin)
        }
        Err(problem) => KeySource(Err(problem)),
    }
}

/// A key taken from one of the request's extensions, such as the user that your sign-in put there.
///
/// ```
/// #[derive(Clone)]
/// struct User { id: u64 }
///
/// let by_user = tower_weir::key::extension(|user: &User| user.id);
/// ```
pub fn extension<T, K>(key: impl Fn(&T) -> K + Send + Sync + 'static) -> KeySource
where
    T: Send + Sync + 'static,
    K: Into<Key>,
{
    from_fn(move |head| head.extensions().get().map(&key))
}

/// A key from a closure. To key by borrowed text without copying it, return `Key::from(text)`.
pub fn from_fn<K: Into<Key>>(key: impl Fn(&Head<'_>) -> Option<K> + Send + Sync + 'static) -> KeySource {
    KeySource::new(move |head| key(head).map(Into::into).ok_or(KeyError::Missing))
}

/// The host that the request is for, in lower case and with any port, as in `payments.example:8443`.
pub fn host() -> KeySource {
    KeySource::new(|head| {
        let host = match head.uri().authority() {
            Some(authority) => authority.as_str().rsplit('@').next().unwrap_or_default(),
            None => only_value(head.headers(), &HOST)?,
        };
        let has_capitals = host.bytes().any(|byte| byte.is_ascii_uppercase());
        Ok(if has_capitals { host.to_ascii_lowercase().into() } else { host.into() })
    })
}

/// The route template that axum matched, such as `/users/{id}`. Unmatched paths share one key.
///
/// Mount the layer inside the router, with `layer` or `route_layer`. Around the router, nothing has matched yet.
#[cfg(feature = "axum")]
pub fn route() -> KeySource {
    from_fn(|head| {
        let matched = head.extensions().get::<axum::extract::MatchedPath>();
        Some(Key::from(matched.map_or("unmatched", |route| route.as_str())))
    })
}
