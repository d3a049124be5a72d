//! Sets, clears and lists a fleet's overrides.

use std::collections::HashMap;
use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::applied::MAX_OVERRIDES;
use super::follower::{Follower, MAX_PAGES, too_many_pages};
use super::value::Override;
use crate::base::config::{ConfigError, Subject};
use crate::request::key::{Key, Shape};
use crate::store::{OverrideEntry, StoreError};

/// Bans, exemptions and per-key quotas that all instances of a limit share through its store.
///
/// Get this handle from [`RateLimiter::shared_overrides`](crate::RateLimiter::shared_overrides).
///
/// ```
/// use std::time::Duration;
/// use tower_weir::rate_limit::{Override, OverrideError, SharedOverrides};
///
/// async fn ban_for_a_day(fleet: &SharedOverrides, user: &str) -> Result<(), OverrideError> {
///     fleet.set(user, Override::deny().lasting(Duration::from_secs(86_400))).await
/// }
/// ```
///
/// Each instance polls for changes twice a second, and keeps the overrides that it knows while the store is down. Each
/// call to the store times out after 2 s.
///
/// If a key has several sets of quotas, the first of these applies:
///
/// 1. An override set at run time on this process's [`RateLimiter`](crate::RateLimiter).
/// 2. A shared override.
/// 3. An override from the builder.
/// 4. Quotas read from the request by [`quotas_fn`](crate::rate_limit::RateLimitBuilder::quotas_fn).
#[derive(Clone)]
pub struct SharedOverrides {
    follower: Arc<Follower>,
    shape: Shape,
    kind: &'static str,
}

/// Why a method of [`SharedOverrides`] failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum OverrideError {
    /// The key or the override is invalid. Nothing has changed.
    Invalid(ConfigError),
    /// The limit already has the maximum of 100,000 shared overrides. Nothing has changed.
    Full,
    /// The store failed. The change may still have been made, and it is safe to try again.
    Store(StoreError),
}

impl SharedOverrides {
    pub(crate) fn new(follower: Arc<Follower>, shape: Shape, kind: &'static str) -> Self {
        Self { follower, shape, kind }
    }

    /// Sets a key's shared override, replacing any earlier one. A [range](crate::key::range) can only be denied or
    /// allowed.
    ///
    /// The change applies in this process by the time the method returns, and in the others after their next poll.
    pub async fn set(&self, key: impl Into<Key>, to: Override) -> Result<(), OverrideError> {
        let (key, subject) =
            (self.shape.key(key.into()), Subject { kind: self.kind, name: self.follower.name.as_str() });
        let checked = match to.expires_in() {
            Some(Duration::ZERO) => Err("lasts for no time; give a time above zero".to_owned()),
            _ => key.matchable().and_then(|key| self.follower.plan_for(&key, &to)),
        };
        checked.map_err(|problem| OverrideError::Invalid(subject.error("override", problem)))?;
        self.write(to.to_entry(&key)).await
    }

    /// Removes a key's shared override, if it has one.
    pub async fn clear(&self, key: impl Into<Key>) -> Result<(), OverrideError> {
        let key = self.shape.key(key.into()).encoded().to_vec();
        self.write(OverrideEntry { key, value: None, expires_in: None }).await
    }

    /// Returns the overrides in the store, in no particular order, each with its remaining time.
    ///
    /// Overrides in a format that this release cannot read are left out.
    pub async fn list(&self) -> Result<Vec<(Key, Override)>, OverrideError> {
        let (mut found, mut cursor) = (HashMap::new(), String::new());
        for _ in 0..MAX_PAGES {
            let page = self.follower.page(&cursor).await.map_err(OverrideError::Store)?;
            if page.starts_over {
                found.clear();
            }
            for entry in page.entries {
                match Override::from_entry(&entry) {
                    Some(its) => found.insert(entry.key, its),
                    None => found.remove(&entry.key),
                };
            }
            if !page.has_more {
                return Ok(found.into_values().collect());
            }
            cursor = page.cursor;
        }
        Err(OverrideError::Store(too_many_pages()))
    }

    /// Reads the latest changes from the store now.
    ///
    /// Await this at startup, so that the process does not serve requests before it knows the overrides.
    pub async fn refresh(&self) -> Result<(), OverrideError> {
        self.follower.catch_up().await.map_err(OverrideError::Store)
    }

    async fn write(&self, entry: OverrideEntry) -> Result<(), OverrideError> {
        match self.follower.write(entry).await.map_err(OverrideError::Store)? {
            true => self.refresh().await,
            false => Err(OverrideError::Full),
        }
    }
}

impl fmt::Debug for SharedOverrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedOverrides").field("name", &self.follower.name).finish_non_exhaustive()
    }
}

impl fmt::Display for OverrideError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => error.fmt(f),
            Self::Full => {
                write!(f, "the limit has {MAX_OVERRIDES} shared overrides already; clear some, or let them expire")
            }
            Self::Store(error) => write!(f, "the store of shared overrides failed: {error}"),
        }
    }
}

impl Error for OverrideError {}
