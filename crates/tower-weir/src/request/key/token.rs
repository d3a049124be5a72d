//! Finds a bearer token in a header, or in the name that a person gives.

use super::Key;

pub(super) fn in_credentials(credentials: &str) -> Option<&str> {
    let (scheme, token) = credentials.split_once([' ', '\t'])?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim_ascii())
}

pub(super) fn named(name: &str) -> Key {
    let name = name.trim_ascii();
    Key::token(in_credentials(name).unwrap_or(name))
}
