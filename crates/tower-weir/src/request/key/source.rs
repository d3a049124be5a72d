//! Where in an HTTP request its key is found.

use std::any::TypeId;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST};
use http::{HeaderMap, HeaderName};

use super::{Key, Shape, authority, token};
use crate::request::protocol::{Head, HttpServer, Protocol};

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

/// Tells a layer where to find each request's key. Create one with a function of [this module](crate::key).
///
/// Creating a source never fails. A mistake, such as an invalid header name, is reported by the layer's `build`.
#[derive(Clone)]
pub struct KeySource(pub(super) Result<(Extract, Origin), String>, pub(super) Shape);

impl KeySource {
    pub(super) fn new(
        shape: Shape,
        extract: impl Fn(&Head<'_>) -> Result<Key, KeyError> + Send + Sync + 'static,
    ) -> Self {
        let origin = Origin::of_closure(&extract);
        Self(Ok((Arc::new(extract), origin)), shape)
    }

    pub(super) fn mistaken(problem: String) -> Self {
        Self(Err(problem), Shape::Any)
    }

    /// Adds what the closure has captured to its origin.
    fn reading(self, what: impl Hash) -> Self {
        Self(self.0.map(|(extract, origin)| (extract, Origin::of((origin, what)))), self.1)
    }

    fn combine(
        self,
        other: Self,
        shape: Shape,
        extract: impl Fn(&Extract, &Extract, &Head<'_>) -> Result<Key, KeyError> + Send + Sync + 'static,
    ) -> Self {
        match (self.0, other.0) {
            (Ok((first, one)), Ok((second, other))) => {
                Self::new(shape, move |head| extract(&first, &second, head)).reading((one, other))
            }
            (Err(problem), _) | (_, Err(problem)) => Self::mistaken(problem),
        }
    }

    /// Combines two sources, such as user and route, so that each pair of values is a separate key.
    ///
    /// The resulting key equals `Key::from((first, second))`.
    #[must_use]
    pub fn and(self, other: impl Into<Self>) -> Self {
        let other: Self = other.into();
        let shape = Shape::Pair(Box::new([self.1.clone(), other.1.clone()]));
        self.combine(other, shape, |first, second, head| Ok(first(head)?.join(&second(head)?)))
    }

    /// Uses this source's key if the request has one, and otherwise the key from `other`.
    ///
    /// Keys from the two sources are kept apart, so that a caller cannot use one to pose as a caller of the other. To
    /// name a key from `other`, write `Key::from(((), value))`, and wrap it in one more `((), ..)` for each further
    /// `or`. Addresses and bearer tokens need no wrapping.
    #[must_use]
    pub fn or(self, other: impl Into<Self>) -> Self {
        let other: Self = other.into();
        let position = self.1.alternatives().len();
        let shape = Shape::FirstOf([self.1.alternatives(), other.1.alternatives()].concat());
        self.combine(other, shape, move |first, second, head| match first(head) {
            Err(KeyError::Missing) => second(head).map(|key| key.in_position(position)),
            found => found,
        })
    }

    /// Returns the key that a layer would read from this request, or `None` if it is missing or malformed.
    ///
    /// A handler can use it to look up its caller's remaining quota.
    pub fn key_of<'a>(&self, head: impl Into<Head<'a>>) -> Option<Key> {
        self.0.as_ref().ok()?.0(&head.into()).ok()
    }

    /// Converts a caller's name, such as an address, a host or a bearer token, to the key that this source produces for
    /// that caller.
    ///
    /// Layers do this for every name that you pass them, so you rarely need it. The exception is a pair with more than
    /// 40 bytes of text. Such a pair is hashed as soon as it is created, so convert each part with this method first.
    pub fn key(&self, name: impl Into<Key>) -> Key {
        let key = self.1.key(name.into());
        if matches!(self.1, Shape::Text) { key.only_text() } else { key }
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

/// Uses the value of a request header as the key.
///
/// An empty header counts as missing. If the header is repeated or is not UTF-8, the request is refused with a 400.
pub fn header(name: impl AsRef<str>) -> KeySource {
    match header_name(name.as_ref()) {
        Ok(name) => {
            let origin = Origin::of(name.as_str());
            KeySource::new(Shape::Text, move |head| only_value(head.headers(), &name).map(Key::from)).reading(origin)
        }
        Err(problem) => KeySource::mistaken(problem),
    }
}

/// Uses the token in `Authorization: Bearer TOKEN` as the key.
///
/// A client can invent tokens, and each one gets a fresh budget, so verify tokens before the request reaches the layer.
///
/// The key is a hash, so the token never appears in a store, a log or the console. Methods that name a caller, such as
/// `deny` and `reset`, take the token itself.
///
/// The case of `Bearer` and the number of spaces after it do not matter. A request with another scheme has no key. A
/// request with a space inside its token is refused with a 400.
pub fn bearer() -> KeySource {
    KeySource::new(Shape::Bearer, |head| {
        let token = token::in_credentials(only_value(head.headers(), &AUTHORIZATION)?).ok_or(KeyError::Missing)?;
        // A handler might read only the first word, and the rest would buy new budgets.
        if token.contains(char::is_whitespace) { Err(KeyError::Malformed) } else { Ok(Key::token(token)) }
    })
}

/// Uses the host that the request is addressed to as the key, such as `payments.example:8443`.
///
/// The port is left out if it is the scheme's default. If the request has no scheme, as with a `Host` header, both 80
/// and 443 count as the default. Different spellings of a host give the same key: case, a final dot, needless
/// percent-encoding and the form of an IPv6 address are ignored.
pub fn host() -> KeySource {
    KeySource::new(Shape::Host, |head| match head.uri().authority() {
        Some(authority) => Ok(authority::key(authority.as_str(), head.uri().scheme_str())),
        None => Ok(authority::key(only_value(head.headers(), &HOST)?, None)),
    })
}

/// Takes the key from one of the request's extensions, such as the user that your authentication layer put there.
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

/// Takes the key from a closure, which returns `None` for a request without one.
///
/// To use text borrowed from the request without allocating, return `Key::from(text)`.
pub fn from_fn<K: Into<Key>>(key: impl Fn(&Head<'_>) -> Option<K> + Send + Sync + 'static) -> KeySource {
    KeySource::new(Shape::Any, move |head| key(head).map(Into::into).ok_or(KeyError::Missing))
}
