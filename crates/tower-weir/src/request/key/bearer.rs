//! A bearer token as a key.

use http::header::AUTHORIZATION;

use super::source::{KeyError, only_value};
use super::{Key, KeySource, Shape};

/// The token in `Authorization: Bearer TOKEN`, whatever the scheme's case and the spaces after it.
///
/// The key is a hash, so the token shows in no store, log or console. To name the caller, as in `deny` or `reset`, give
/// the token. A request with another scheme has no key, and one with a space inside its token is refused with a 400.
///
/// A client can invent tokens, and each gets a fresh budget, so check them before the layer.
pub fn bearer() -> KeySource {
    KeySource::new(Shape::Bearer, |head| {
        let token = token(only_value(head.headers(), &AUTHORIZATION)?).ok_or(KeyError::Missing)?;
        // A handler might read only the first word, and the rest would buy new budgets.
        if token.contains(char::is_whitespace) { Err(KeyError::Malformed) } else { Ok(Key::token(token)) }
    })
}

fn token(credentials: &str) -> Option<&str> {
    let (scheme, token) = credentials.split_once([' ', '\t'])?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_ascii())
}

pub(super) fn named(name: &str) -> Key {
    let name = name.trim_ascii();
    Key::token(token(name).unwrap_or(name))
}
