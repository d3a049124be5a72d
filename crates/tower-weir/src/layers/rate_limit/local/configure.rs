//! A limiter's plans and overrides, and how they change while it runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::memory::Memory;
use crate::base::clock::Moment;
use crate::base::name::Name;
use crate::base::sync::Mutex;
use crate::rate::algorithm::Lockout;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::Key;

/// For the builder's overrides, and again for those set by hand.
const MAX_OVERRIDES: usize = 100_000;

/// Where an override was set. Of several overrides for one key, the one that comes first here applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum OverrideSource {
    /// On this process's limiter, while it runs.
    Local,
    /// In the store, for the whole fleet.
    Shared,
    /// In the builder, or in a policy file.
    Builder,
}

/// The keys that have a plan of their own.
#[derive(Default)]
pub(crate) struct Overrides(HashMap<Key, Arc<Plan>>);

impl Overrides {
    /// The error is the rest of a sentence.
    pub(crate) fn insert(&mut self, key: Key, plan: Arc<Plan>) -> Result<(), String> {
        if self.0.len() >= MAX_OVERRIDES && !self.0.contains_key(&key) {
            return Err(format!("would give more than {MAX_OVERRIDES} keys their own quotas; use plans for groups"));
        }
        self.0.insert(key, plan);
        Ok(())
    }
}

/// All that a builder says of a limiter's memory.
pub(crate) struct Layout {
    /// The first is the default.
    pub(crate) plans: Vec<(Name, Plan)>,
    /// The plans from this place on have quotas of their own, but draw on the default plan's budget.
    pub(crate) first_variant: usize,
    pub(crate) overrides: Overrides,
    /// `None` without keys.
    pub(crate) max_keys: Option<usize>,
    /// For every plan and override.
    pub(crate) lockout: Option<Lockout>,
}

/// A plan's name and id. While one of these lives, its id is not given to another plan, so requests through a replaced
/// layer are never charged to the wrong one.
#[derive(Clone)]
pub(crate) struct NamedPlan {
    pub(crate) id: PlanId,
    pub(crate) name: Arc<Name>,
}

/// A range's plan is not among the named ones, and goes by the default's name.
pub(crate) fn name_of(plans: &[NamedPlan], id: PlanId) -> Name {
    *plans.iter().find(|plan| plan.id == id).unwrap_or(&plans[0]).name
}

#[derive(Default)]
struct Settings {
    /// By id, with those that only a replaced layer still has.
    plans: Vec<(Arc<Name>, Arc<Plan>)>,
    /// What the latest builder gave, whether or not it has been changed by hand since.
    from_builder: Overrides,
    /// Those of the builder's that were cleared by hand.
    cleared: HashSet<Key>,
    by_hand: Overrides,
    /// The fleet's.
    shared: HashMap<Key, Arc<Plan>>,
    lockout: Option<Lockout>,
}

/// A limiter's memory, and the settings that it holds. Setters take their lock before any shard's, and so run one at a
/// time. It outlasts a rebuild.
pub(crate) struct Local {
    memory: Memory,
    settings: Mutex<Settings>,
}

impl std::ops::Deref for Local {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.memory
    }
}

impl Local {
    /// Makes room for `layout`. It has no plans until it is configured.
    pub(crate) fn new(layout: &Layout, built: Moment) -> Self {
        let default = layout.plans.first().filter(|_| layout.lockout.is_none()).map(|(_, plan)| plan);
        Self { memory: Memory::new(layout.max_keys, default, built), settings: Mutex::default() }
    }

    /// Takes on a builder's settings, and gives its plans in their order. What has been spent stays spent.
    pub(crate) fn configure(&self, layout: Layout, now: Moment) -> Vec<NamedPlan> {
        let mut settings = self.settings.lock();
        self.memory.table.set_max_keys(layout.max_keys);
        if std::mem::replace(&mut settings.lockout, layout.lockout) != layout.lockout {
            settings.by_hand.0.keys().chain(settings.shared.keys()).for_each(|key| self.enforce(&settings, key, now));
        }
        // Claimed first, so that a new plan cannot take the id of one that stands after it.
        let known: Vec<_> = layout.plans.iter().map(|(name, _)| settings.find(name)).collect();
        let adopt = |(place, ((name, plan), known)): (usize, ((Name, Plan), Option<NamedPlan>))| match known {
            Some(known) => {
                self.replan(&mut settings, known.id, plan, now);
                known
            }
            None => self.add_plan(&mut settings, name, plan, place >= layout.first_variant, now),
        };
        let plans = layout.plans.into_iter().zip(known).enumerate().map(adopt).collect();
        self.replace_overrides(&mut settings, layout.overrides, now);
        plans
    }

    pub(crate) fn plan(&self, id: PlanId) -> Arc<Plan> {
        self.settings.lock().plans[id.0].1.clone()
    }

    pub(crate) fn set_plan(&self, id: PlanId, plan: Plan, now: Moment) {
        self.replan(&mut self.settings.lock(), id, plan, now);
    }

    /// Gives a key its own plan by hand. The error is the rest of a sentence.
    pub(crate) fn set_override(&self, key: &Key, plan: Plan, now: Moment) -> Result<(), String> {
        let mut settings = self.settings.lock();
        settings.by_hand.insert(*key, Arc::new(plan))?;
        self.enforce(&settings, key, now);
        Ok(())
    }

    pub(crate) fn clear_override(&self, key: &Key, now: Moment) {
        let mut settings = self.settings.lock();
        settings.by_hand.0.remove(key);
        if settings.from_builder.0.contains_key(key) {
            settings.cleared.insert(*key);
        }
        self.enforce(&settings, key, now);
    }

    /// Sets or ends the override that the fleet has for a key.
    pub(crate) fn share_override(&self, key: &Key, plan: Option<Plan>, now: Moment) {
        let mut settings = self.settings.lock();
        match plan {
            Some(plan) => settings.shared.insert(*key, Arc::new(plan)),
            None => settings.shared.remove(key),
        };
        self.enforce(&settings, key, now);
    }

    pub(crate) fn overrides_by_hand(&self) -> Vec<(Key, Arc<Plan>)> {
        self.settings.lock().by_hand.0.iter().map(|(key, plan)| (*key, plan.clone())).collect()
    }

    pub(crate) fn override_for(&self, key: &Key) -> Option<(OverrideSource, Arc<Plan>)> {
        self.settings.lock().override_for(key).map(|(source, plan)| (source, plan.clone()))
    }

    /// Up to `most` of the overrides in force, in the order of their sources.
    pub(crate) fn overrides(&self, most: usize) -> Vec<(Key, OverrideSource, Arc<Plan>)> {
        let settings = self.settings.lock();
        let mut seen = HashSet::new();
        let keys = settings.by_hand.0.keys().chain(settings.shared.keys()).chain(settings.from_builder.0.keys());
        let in_force = |key: &Key| settings.override_for(key).map(|(source, plan)| (*key, source, plan.clone()));
        keys.filter(|key| seen.insert(**key)).filter_map(in_force).take(most).collect()
    }

    fn add_plan(&self, settings: &mut Settings, name: Name, plan: Plan, is_variant: bool, now: Moment) -> NamedPlan {
        let unused = settings.plans.iter().position(|(name, _)| Arc::strong_count(name) == 1);
        let (id, name) = (PlanId(unused.unwrap_or(settings.plans.len())), Arc::new(name));
        let plan = Arc::new(plan).locking(settings.lockout);
        self.memory.change_shards(now, |shard, cx| shard.add_plan(id, &plan, is_variant, cx));
        match settings.plans.get_mut(id.0) {
            Some(unused) => *unused = (name.clone(), plan),
            None => settings.plans.push((name.clone(), plan)),
        }
        NamedPlan { id, name }
    }

    fn replan(&self, settings: &mut Settings, id: PlanId, plan: Plan, now: Moment) {
        let (_, current) = &mut settings.plans[id.0];
        let plan = Arc::new(plan.following(current)).locking(settings.lockout);
        if plan != *current {
            self.memory.change_shards(now, |shard, cx| shard.replan(id, &plan, cx));
            *current = plan;
        }
    }

    /// Where both name a key, the later word counts: one set by hand stays until a builder says something new of it.
    fn replace_overrides(&self, settings: &mut Settings, overrides: Overrides, now: Moment) {
        let before = std::mem::replace(&mut settings.from_builder, overrides).0;
        let Settings { from_builder: Overrides(latest), by_hand: Overrides(by_hand), cleared, .. } = settings;
        by_hand.retain(|key, _| latest.get(key).is_none_or(|plan| before.get(key) == Some(plan)));
        cleared.clear();
        let latest = &settings.from_builder.0;
        let dropped = before.keys().filter(|key| !latest.contains_key(key));
        dropped.chain(latest.keys()).for_each(|key| self.enforce(settings, key, now));
    }

    fn enforce(&self, settings: &Settings, key: &Key, now: Moment) {
        let plan = settings.override_for(key).map(|(_, plan)| plan.clone().locking(settings.lockout));
        self.memory.apply_override(key, plan, now);
    }
}

impl Settings {
    fn find(&self, name: &Name) -> Option<NamedPlan> {
        let id = self.plans.iter().position(|(known, _)| **known == *name)?;
        Some(NamedPlan { id: PlanId(id), name: self.plans[id].0.clone() })
    }

    fn override_for(&self, key: &Key) -> Option<(OverrideSource, &Arc<Plan>)> {
        let from_builder = || self.from_builder.0.get(key).filter(|_| !self.cleared.contains(key));
        (self.by_hand.0.get(key).map(|plan| (OverrideSource::Local, plan)))
            .or_else(|| Some((OverrideSource::Shared, self.shared.get(key)?)))
            .or_else(|| Some((OverrideSource::Builder, from_builder()?)))
    }
}
