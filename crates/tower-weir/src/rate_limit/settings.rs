//! The settings of the limiter itself, which the layer's builder shares.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::RateLimiter;
use super::fleet::{Remote, StoreSettings};
use super::limiter::Engine;
use crate::admission::CommonSettings;
use crate::clock::{Clock, Moment};
use crate::config::{ConfigError, Subject};
use crate::key::Key;
use crate::name::Name;
use crate::quota::Quota;
use crate::stats::Meter;
use crate::store::{DEFAULT_MAX_KEYS, Layout, Memory, Overrides, Plan};

pub(super) const KIND: &str = "rate limit";
const DEFAULT_PLAN: &str = "default";
const MAX_PLANS: usize = 64;

/// What a new key meets when the table is full of keys that are all still limited. Either way it is counted in
/// [`Stats::table_full`](crate::Stats::table_full).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// It is refused with a 503.
    #[default]
    Refuse,
    /// It passes, and nothing is recorded for it.
    Allow,
}

#[derive(Default)]
pub(super) struct LimiterSettings {
    pub(super) quotas: Vec<Quota>,
    pub(super) plans: Vec<(String, Vec<Quota>)>,
    /// `None` denies the key.
    pub(super) overrides: Vec<(Key, Option<Vec<Quota>>)>,
    pub(super) max_keys: Option<usize>,
    pub(super) when_full: WhenFull,
    pub(super) store: StoreSettings,
    pub(super) wall_clock: Option<SystemTime>,
    #[cfg(feature = "quanta")]
    pub(super) cpu_clock: bool,
}

/// A plan that limits. An empty list is more likely a mistake than a wish for no limit.
pub(super) fn limited(
    subject: Subject<'_>,
    setting: &'static str,
    quotas: impl IntoIterator<Item = Quota>,
) -> Result<Plan, ConfigError> {
    let plan = Plan::new(quotas).map_err(|problem| subject.error(setting, problem))?;
    match plan.quotas() {
        [] => Err(subject.error(setting, "is missing; give at least one, such as Quota::token_bucket(count, period)")),
        _ => Ok(plan),
    }
}

impl LimiterSettings {
    /// Checks every setting, so that `start` cannot fail halfway.
    pub(super) fn layout(&self, subject: Subject<'_>, is_keyed: bool) -> Result<Layout, ConfigError> {
        subject.not_zero("store_timeout", self.store.timeout)?;
        let max_keys = is_keyed.then_some(self.max_keys.unwrap_or(DEFAULT_MAX_KEYS));
        Ok(Layout { plans: self.checked_plans(subject)?, overrides: self.checked_overrides(subject)?, max_keys })
    }

    fn checked_plans(&self, subject: Subject<'_>) -> Result<Vec<(Name, Plan)>, ConfigError> {
        if self.plans.len() > MAX_PLANS {
            return Err(subject.error("plan", format_args!("is given over {MAX_PLANS} times; use quotas_for instead")));
        }
        let default = ("quota", DEFAULT_PLAN, Ok(limited(subject, "quota", self.quotas.iter().copied())?));
        let others = self.plans.iter().map(|(name, quotas)| ("plan", &**name, Plan::new(quotas.iter().copied())));
        let mut plans = Vec::new();
        for (setting, name, plan) in std::iter::once(default).chain(others) {
            let error = |problem: String| subject.error(setting, problem);
            let checked = Name::new(name).map_err(error)?;
            if plans.iter().any(|(known, _)| *known == checked) {
                return Err(error(format!("({name:?}) exists already; give it another name")));
            }
            plans.push((checked, plan.and_then(|plan| self.store.storable(plan)).map_err(error)?));
        }
        Ok(plans)
    }

    fn checked_overrides(&self, subject: Subject<'_>) -> Result<Overrides, ConfigError> {
        let mut overrides = Overrides::default();
        for (key, quotas) in &self.overrides {
            let (setting, plan) = match quotas {
                Some(quotas) => ("quotas_for", Plan::new(quotas.iter().copied())),
                None => ("deny", Ok(Plan::denying())),
            };
            plan.and_then(|plan| overrides.insert(*key, Arc::new(self.store.storable(plan)?)))
                .map_err(|problem| subject.error(setting, problem))?;
        }
        Ok(overrides)
    }

    pub(super) fn start(self, name: Name, meter: &Meter, layout: Layout, previous: Option<&Engine>) -> RateLimiter {
        let clock = match previous {
            // What has been spent is dated by this clock.
            Some(previous) => previous.clock.clone(),
            None => Clock::starting_at(self.wall_clock.unwrap_or_else(SystemTime::now)),
        };
        #[cfg(feature = "quanta")]
        let clock = clock.on_cpu(self.cpu_clock);
        let memory = previous.map_or_else(|| Arc::new(Memory::new(&layout, clock.start())), |its| its.memory.clone());
        let remote = Remote::new(self.store, name, meter, &clock, previous.and_then(|its| its.remote.as_deref()));
        match &remote {
            Some(remote) => clear_unstorable_overrides(&memory, remote, &name, clock.now()),
            None => memory.spent_in_store.note(0.0, Moment::ZERO),
        }
        let plans = memory.configure(layout, clock.now());
        RateLimiter::new(Engine { clock, memory, remote: remote.map(Arc::new), name, plans, when_full: self.when_full })
    }
}

/// An override that was set by hand may be older than the store.
fn clear_unstorable_overrides(memory: &Memory, remote: &Remote, layer: &Name, now: Moment) {
    for (key, plan) in memory.overrides_by_hand() {
        if let Err(problem) = remote.check(&plan) {
            memory.clear_override(&key, now);
            tracing::warn!(layer = layer.as_str(), ?key, problem, "the store cannot keep a key's own quotas");
        }
    }
}

/// The methods of a builder with a field `limiter`.
macro_rules! limiter_settings {
    () => {
        /// Adds a quota to the default plan. A request must fit all of them, and is charged to all or none. At most 8.
        pub fn quota(mut self, quota: $crate::Quota) -> Self {
            self.limiter.quotas.push(quota);
            self
        }

        /// Adds a plan beside the one named `default`. With no quotas it is unlimited. At most 64.
        ///
        /// A key has a separate budget on each plan.
        pub fn plan(mut self, name: impl Into<String>, quotas: impl IntoIterator<Item = $crate::Quota>) -> Self {
            self.limiter.plans.push((name.into(), quotas.into_iter().collect()));
            self
        }

        /// Gives one key quotas of its own, whatever its plan. At most 100,000 keys, with those allowed and denied.
        pub fn quotas_for(
            mut self,
            key: impl Into<$crate::Key>,
            quotas: impl IntoIterator<Item = $crate::Quota>,
        ) -> Self {
            self.limiter.overrides.push((key.into(), Some(quotas.into_iter().collect())));
            self
        }

        /// Never limits this key.
        pub fn allow(self, key: impl Into<$crate::Key>) -> Self {
            self.quotas_for(key, [])
        }

        /// Always refuses this key, with a 403.
        pub fn deny(mut self, key: impl Into<$crate::Key>) -> Self {
            self.limiter.overrides.push((key.into(), None));
            self
        }

        /// The most keys to track. The default is 1,000,000.
        ///
        /// Memory is taken only for live keys. A key is forgotten once it has regained all its quota, never before.
        pub fn max_keys(mut self, keys: usize) -> Self {
            self.limiter.max_keys = Some(keys);
            self
        }

        /// What a new key meets when there are `max_keys` already. By default it is refused.
        pub fn when_full(mut self, choice: $crate::rate_limit::WhenFull) -> Self {
            self.limiter.when_full = choice;
            self
        }

        /// Keeps the budgets in a [`Store`](crate::store::Store), where every limit of this [`name`](Self::name) shares
        /// them. `build` refuses a quota that the store cannot keep, and does not need the store to be up.
        pub fn store(mut self, store: impl $crate::store::Store) -> Self {
            self.limiter.store.store = Some(Box::new(store));
            self
        }

        /// How long a call to the store may take before it counts as failed. The default is 250 ms.
        pub fn store_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.limiter.store.timeout = timeout;
            self
        }

        /// What a request meets when the store fails. By default this process limits it on its own.
        pub fn when_store_down(mut self, choice: $crate::rate_limit::WhenStoreDown) -> Self {
            self.limiter.store.when_down = choice;
            self
        }

        /// For how long, at most, a refusal by the store is repeated without asking it again. The default is 1 s, and 0
        /// always asks. A refund or reset by another process can go unseen for this long. It covers 10,000 keys.
        pub fn remember_refusals(mut self, longest: std::time::Duration) -> Self {
            self.limiter.store.remember_refusals = longest;
            self
        }

        /// Says what the date and time are at `build`, for tests of calendar windows in paused time.
        ///
        /// Either way the limiter reads the date once, and follows a monotonic clock from there, also through a
        /// `rebuild`.
        pub fn starting_at(mut self, time: std::time::SystemTime) -> Self {
            self.limiter.wall_clock = Some(time);
            self
        }

        /// Reads the CPU's counter, which is faster than tokio's clock but does not stop in paused time.
        #[cfg(feature = "quanta")]
        pub fn cpu_clock(mut self) -> Self {
            self.limiter.cpu_clock = true;
            self
        }
    };
}

pub(super) use limiter_settings;

/// Builds a [`RateLimiter`].
#[must_use]
pub struct RateLimiterBuilder {
    common: CommonSettings,
    limiter: LimiterSettings,
}

impl RateLimiterBuilder {
    pub(super) fn new() -> Self {
        Self { common: CommonSettings::new(KIND), limiter: LimiterSettings::default() }
    }

    /// Names the limiter in its refusals: up to 63 printable ASCII characters, without quotes or backslashes.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.common.name = name.into();
        self
    }

    limiter_settings!();

    /// Checks the settings and makes the limiter.
    pub fn build(self) -> Result<RateLimiter, ConfigError> {
        let (name, layout) = (self.common.checked_name()?, self.limiter.layout(self.common.subject(), true)?);
        Ok(self.limiter.start(name, &Meter::new(KIND, name, None), layout, None))
    }
}

impl fmt::Debug for RateLimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimiterBuilder").field("name", &self.common.name).finish_non_exhaustive()
    }
}
