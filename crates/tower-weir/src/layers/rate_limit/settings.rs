//! Checks the settings of the limiter itself, and starts it from them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::engine::{Engine, WhenFull};
use super::local::{Layout, Local, Overrides};
use super::ranges::{RangeLayout, Ranges};
use super::remote::{Remote, StoreSettings};
use super::shared::{Applied, Follower};
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::config::{ConfigError, Subject};
use crate::base::name::Name;
use crate::keyed::DEFAULT_MAX_KEYS;
use crate::rate::algorithm::Lockout;
use crate::rate::plan::Plan;
use crate::request::key::{Key, Shape};
use crate::request::quota::Quota;
use crate::stats::Meter;
use crate::store::OverrideStore;

pub(super) const KIND: &str = "rate limit";
const DEFAULT_PLAN: &str = "default";
const MAX_PLANS: usize = 64;

#[derive(Default)]
pub(super) struct LimiterSettings {
    pub(super) quotas: Vec<Quota>,
    pub(super) plans: Vec<(String, Vec<Quota>)>,
    /// `None` denies the key.
    pub(super) overrides: Vec<(Key, Option<Vec<Quota>>)>,
    pub(super) lockout: Option<Duration>,
    /// The layer's, within which a refusal starts no lockout.
    pub(super) max_wait: Nanos,
    pub(super) max_keys: Option<usize>,
    pub(super) when_full: WhenFull,
    pub(super) store: StoreSettings,
    pub(super) shares_overrides: bool,
    pub(super) wall_clock: Option<SystemTime>,
    #[cfg(feature = "quanta")]
    pub(super) cpu_clock: bool,
}

/// Settings that have been checked.
pub(super) struct Checked {
    /// Its plans are the user's, and then those of `ranges`.
    layout: Layout,
    ranges: RangeLayout,
    shape: Shape,
    shared: Option<Arc<dyn OverrideStore>>,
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
    /// Checks every setting, so that `start` cannot fail halfway. A limit without keys has no `shape`.
    pub(super) fn layout(&self, subject: Subject<'_>, shape: Option<&Shape>) -> Result<Checked, ConfigError> {
        subject.not_zero("store_timeout", self.store.timeout)?;
        if let Some(length) = self.lockout {
            subject.not_zero("lockout", length)?;
        }
        match self.store.prepay {
            Some(size @ ..2) => return Err(subject.error("prepay", format_args!("is {size}; give 2 or more"))),
            Some(_) if self.lockout.is_some() => {
                let problem = "lets a key spend without asking the store, also during a lockout; leave out one of them";
                return Err(subject.error("prepay", problem));
            }
            _ => {}
        }
        let shared = self.shares_overrides.then(|| self.override_store(shape.is_some())).transpose();
        let shared = shared.map_err(|problem| subject.error("share_overrides", problem))?;
        let lockout = self.lockout.map(|length| Lockout { length: length.into(), max_wait: self.max_wait });
        let max_keys = shape.map(|_| self.max_keys.unwrap_or(DEFAULT_MAX_KEYS));
        let (mut plans, shape) = (self.checked_plans(subject)?, shape.cloned().unwrap_or(Shape::Text));
        let (overrides, ranges) = self.checked_overrides(subject, &shape)?;
        plans.extend(ranges.plans().map_err(|problem| subject.error("quotas_for", problem))?);
        Ok(Checked {
            layout: Layout { plans, first_variant: 1 + self.plans.len(), overrides, max_keys, lockout },
            ranges,
            shape,
            shared,
        })
    }

    /// The error is the rest of a sentence.
    fn override_store(&self, is_keyed: bool) -> Result<Arc<dyn OverrideStore>, String> {
        match &self.store.store {
            None => Err("needs a store to keep them in; give one".into()),
            Some(_) if !is_keyed => Err("needs keys to match; give the limit a key".into()),
            Some(store) => store.overrides().map_err(|reason| format!("is not supported: {reason}")),
        }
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

    fn checked_overrides(&self, subject: Subject<'_>, shape: &Shape) -> Result<(Overrides, RangeLayout), ConfigError> {
        let ranges = if shape.may_hold_address() { RangeLayout::for_addresses() } else { Ok(RangeLayout::default()) };
        let (mut overrides, mut ranges) =
            (Overrides::default(), ranges.map_err(|problem| subject.error("key", problem))?);
        for (name, quotas) in &self.overrides {
            for key in shape.keys_in_setting(*name) {
                let (setting, plan) = match quotas {
                    Some(quotas) => ("quotas_for", Plan::new(quotas.iter().copied())),
                    None => ("deny", Ok(Plan::denying())),
                };
                let insert = |plan| match key.matchable()?.range_prefix() {
                    Some(_) => ranges.insert(key, quotas),
                    None => overrides.insert(key, Arc::new(plan)),
                };
                plan.and_then(|plan| self.store.storable(plan))
                    .and_then(insert)
                    .map_err(|problem| subject.error(setting, problem))?;
            }
        }
        Ok((overrides, ranges))
    }

    pub(super) fn start(
        mut self,
        name: Name,
        meter: &Meter,
        checked: Checked,
        previous: Option<&Engine>,
    ) -> Arc<Engine> {
        let Checked { layout, ranges, shape, shared } = checked;
        let lockout = layout.lockout;
        let clock = match previous {
            // What has been spent is dated by this clock.
            Some(previous) => previous.clock.clone(),
            None => Clock::starting_at(self.wall_clock.unwrap_or_else(SystemTime::now)),
        };
        #[cfg(feature = "quanta")]
        let clock = clock.on_cpu(self.cpu_clock);
        let memory = previous.map_or_else(|| Arc::new(Local::new(&layout, clock.start())), |its| its.memory.clone());
        memory.table.set_layer(name);
        match &self.store.store {
            Some(_) if name.as_str() == KIND.replace(' ', "_") => {
                tracing::warn!(target: "tower_weir::rate_limit", "a rate limit has a store but no name, so it shares budgets with every other such limit");
            }
            Some(_) => {}
            None => memory.note_spent_in_store(0.0, Moment::ZERO),
        }
        // An override that was set by hand may be older than the store.
        for (key, plan) in self.store.store.iter().flat_map(|_| memory.overrides_by_hand()) {
            if let Err(problem) = self.store.storable(Plan::clone(&plan)) {
                memory.clear_override(&key, clock.now());
                tracing::warn!(target: "tower_weir::rate_limit", layer = name.as_str(), ?key, problem, "the store cannot keep a key's own quotas");
            }
        }
        let mut plans = memory.configure(layout, clock.now());
        let ranges = Ranges::new(ranges, plans.split_off(1 + self.plans.len()), previous.map(|its| &its.ranges));
        let previous = previous.and_then(|its| its.remote.as_deref());
        let applied = previous.and_then(|its| its.follower.as_ref()).map(|follower| follower.applied.clone());
        applied.iter().for_each(|applied| applied.lock().hand_over(ranges.clone()));
        if let Some((check, overrides)) = self.store.plan_check().zip(shared) {
            let applied = applied.unwrap_or_else(|| Arc::new(Mutex::new(Applied::new(memory.clone(), ranges.clone()))));
            self.store.follower = Some(Follower::start(name, check, overrides, clock.clone(), ranges.clone(), applied));
        } else if let Some(applied) = applied {
            applied.lock().remove_up_to(u64::MAX, clock.now());
        }
        let remote = Remote::new(self.store, name, meter, &clock, &memory, &plans, previous).map(Arc::new);
        Arc::new(Engine { clock, memory, remote, shape, ranges, name, plans, when_full: self.when_full, lockout })
    }
}
