//! What a rate limiter tells of its settings.

use std::time::Duration;

use super::limiter::RateLimiter;
use super::local::OverrideSource;
use super::shared::Override;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::Key;

/// An override that applies in this process, from [`RateLimiter::overrides`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActiveOverride {
    key: Key,
    value: Override,
    source: OverrideSource,
}

impl ActiveOverride {
    /// The key or the range that it is for.
    pub fn key(&self) -> Key {
        self.key
    }

    /// What it does, and for how much longer.
    pub fn value(&self) -> &Override {
        &self.value
    }

    /// Where it was set.
    pub fn source(&self) -> OverrideSource {
        self.source
    }
}

/// These read the settings, for a console or a status page. None of them asks the store.
impl RateLimiter {
    /// The name in this limiter's refusals.
    pub fn name(&self) -> &str {
        self.engine.name.as_str()
    }

    /// The names that [`plan`](Self::plan) takes, beginning with `default`.
    pub fn plan_names(&self) -> impl Iterator<Item = &str> {
        self.engine.plans.iter().map(|plan| plan.name.as_str())
    }

    /// For how long a key that goes over its quota is locked out, if it is.
    pub fn lockout(&self) -> Option<Duration> {
        self.engine.lockout.map(|lockout| lockout.length.into())
    }

    /// Whether what keys have spent is kept in a store.
    pub fn has_store(&self) -> bool {
        self.engine.remote.is_some()
    }

    /// Up to `most` of the overrides that apply. Those set on this process come first, then the fleet's, and then the
    /// builder's. An override that another one hides is left out.
    pub fn overrides(&self, most: usize) -> Vec<ActiveOverride> {
        let of_keys = self.engine.memory.overrides(most).into_iter();
        let of_ranges = self.engine.ranges.overrides(most).into_iter();
        let mut overrides: Vec<_> = of_keys
            .map(|(key, source, plan)| self.active(key, source, &plan))
            .chain(of_ranges.map(|(range, source, plan)| self.active_for_range(range, source, plan)))
            .collect();
        overrides.sort_unstable_by(|a, b| (a.source, a.key.encoded()).cmp(&(b.source, b.key.encoded())));
        overrides.truncate(most);
        overrides
    }

    /// The override that applies to a key: its own, or else that of the narrowest range around it.
    pub fn override_for(&self, key: impl Into<Key>) -> Option<ActiveOverride> {
        let key = self.key(key);
        if let Some((source, plan)) = self.engine.memory.override_for(&key) {
            return Some(self.active(key, source, &plan));
        }
        let (range, source, plan) = self.engine.ranges.override_for(&key)?;
        Some(self.active_for_range(range, source, plan))
    }

    fn active_for_range(&self, range: Key, source: OverrideSource, plan: PlanId) -> ActiveOverride {
        self.active(range, source, &self.engine.memory.plan(plan))
    }

    fn active(&self, key: Key, source: OverrideSource, plan: &Plan) -> ActiveOverride {
        let mut value = if plan.denies() { Override::deny() } else { Override::with_quotas(plan.quotas().to_vec()) };
        if source == OverrideSource::Shared
            && let Some(follower) = self.engine.remote.as_ref().and_then(|remote| remote.follower.as_ref())
            && let Some(end) = follower.applied.lock().end_of(&key)
        {
            value = value.lasting((end - self.engine.clock.now()).into());
        }
        ActiveOverride { key, value, source }
    }
}
