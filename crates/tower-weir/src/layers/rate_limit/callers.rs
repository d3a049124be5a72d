//! From the name that a caller is given to the key and the plan of that caller's requests.

use std::borrow::Cow;

use super::RateLimiter;
use super::ranges::Ranges;
use crate::request::key::{Key, Shape};

pub(super) struct Callers {
    pub(super) shape: Shape,
    pub(super) ranges: Ranges,
}

impl Callers {
    /// Whether every name is its own key, on the plan that was asked for.
    #[inline]
    pub(super) fn is_literal(&self) -> bool {
        self.shape.is_literal() && self.ranges.is_empty()
    }
}

/// The key, if an override for it can ever apply. The error is the rest of a sentence.
pub(super) fn matchable(key: Key) -> Result<Key, String> {
    match key.is_unmatchable() {
        true => Err(format!(
            "({key}) matches no caller; where the key is a pair, name both parts; write a range like 10.0.0.0/8, in a \
             pair with under 40 bytes of text; and name a token with key::bearer().key(token)"
        )),
        false => Ok(key),
    }
}

impl RateLimiter {
    /// The key of the caller with this name, as the layer's [source](crate::key::KeySource::key) gives it. Every method
    /// does this with the key that it is given. Use it to show a key, since a bearer token does not show in it.
    pub fn key(&self, name: impl Into<Key>) -> Key {
        self.engine.callers.shape.key(name.into())
    }

    /// The caller's key, and this limiter on the plan that applies to it.
    pub(super) fn caller(&self, name: impl Into<Key>) -> (Cow<'_, Self>, Key) {
        let key = self.key(name);
        match self.engine.callers.ranges.plan_of(&key) {
            Some(plan) => (Cow::Owned(Self { engine: self.engine.clone(), plan }), key),
            None => (Cow::Borrowed(self), key),
        }
    }
}
