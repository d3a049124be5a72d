//! Overrides for ranges of addresses.
//!
//! A range sends its keys to a plan that the user does not see. So each keeps a budget of its own, counts towards
//! `max_keys`, and can still have an override, which comes before any plan.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use super::local::{NamedPlan, OverrideSource};
use crate::base::atomic::Shared;
use crate::base::name::Name;
use crate::rate::plan::{Plan, PlanId};
use crate::request::key::{Key, Origin};
use crate::request::quota::Quota;

/// For the builder's ranges, and again for those set by hand.
const MAX_RANGES: usize = 100_000;
const MAX_QUOTA_LISTS: usize = 64;

/// `None` denies.
type Quotas = Option<Vec<Quota>>;

/// What a builder says of ranges.
#[derive(Default)]
pub(super) struct RangeLayout {
    /// Ranges with equal quotas share a plan, which is named after the first of them.
    plans: Vec<(Name, Quotas)>,
    /// Each with its place in `plans`.
    ranges: HashMap<Key, usize>,
}

impl RangeLayout {
    /// With the plans that deny and allow, so that ranges can be put on those by hand.
    pub(super) fn for_addresses() -> Result<Self, String> {
        let plans = vec![(Name::new("<denied ranges>")?, None), (Name::new("<allowed ranges>")?, Some(Vec::new()))];
        Ok(Self { plans, ranges: HashMap::new() })
    }

    /// The error is the rest of a sentence.
    pub(super) fn insert(&mut self, range: Key, quotas: &Quotas) -> Result<(), String> {
        if self.plans.is_empty() {
            return Err(no_addresses(&range));
        }
        if self.ranges.len() >= MAX_RANGES {
            return Err(too_many());
        }
        let place = self.plans.iter().position(|(_, known)| known == quotas).unwrap_or(self.plans.len());
        if place == self.plans.len() {
            if place - 2 == MAX_QUOTA_LISTS {
                return Err(format!(
                    "gives ranges over {MAX_QUOTA_LISTS} different lists of quotas; let some share one"
                ));
            }
            let twins = self.ranges.contains_key(&range).then_some(place);
            self.plans.push((Name::new(&format!("<range {:x}>", Origin::of((range, twins)).0))?, quotas.clone()));
        }
        self.ranges.insert(range, place);
        Ok(())
    }

    pub(super) fn plans(&self) -> Result<Vec<(Name, Plan)>, String> {
        let plan = |quotas: &Quotas| quotas.clone().map_or_else(|| Ok(Plan::denying()), Plan::new);
        self.plans.iter().map(|(name, quotas)| Ok((*name, plan(quotas)?))).collect()
    }
}

fn no_addresses(range: &Key) -> String {
    format!("({range}) is a range, but the key holds no address; key by key::address()")
}

fn too_many() -> String {
    format!("would name more than {MAX_RANGES} ranges; join some into wider ones")
}

#[derive(Default)]
struct Table {
    in_force: HashMap<Key, NamedPlan>,
    /// Every prefix length in `in_force` and `shared`, and perhaps some that have left them.
    prefixes: BTreeSet<u8>,
    from_builder: HashMap<Key, Quotas>,
    by_hand: HashSet<Key>,
    /// The fleet's, which come after those set by hand and before the builder's.
    shared: HashMap<Key, NamedPlan>,
}

impl Table {
    #[inline]
    fn override_for(&self, range: Key) -> Option<(Key, OverrideSource, PlanId)> {
        match (self.shared.get(&range), self.in_force.get(&range)) {
            (_, Some(plan)) if self.by_hand.contains(&range) => Some((range, OverrideSource::Local, plan.id)),
            (Some(plan), _) => Some((range, OverrideSource::Shared, plan.id)),
            (None, plan) => Some((range, OverrideSource::Builder, plan?.id)),
        }
    }
}

/// The part that outlasts a rebuild.
#[derive(Default)]
struct InForce {
    is_any: Shared<bool>,
    table: RwLock<Table>,
}

#[derive(Clone)]
pub(crate) struct Ranges {
    in_force: Arc<InForce>,
    /// In the order of the layout's, so the first denies and the second allows.
    plans: Vec<NamedPlan>,
}

impl Ranges {
    /// As with keys, what was set by hand stays until a builder says something new of that range.
    pub(super) fn new(layout: RangeLayout, plans: Vec<NamedPlan>, previous: Option<&Self>) -> Self {
        let ranges = Self { in_force: previous.map_or_else(Arc::default, |its| its.in_force.clone()), plans };
        ranges.edit(|Table { in_force, prefixes, from_builder, by_hand, shared }| {
            let before = std::mem::take(from_builder);
            for (range, place) in layout.ranges {
                let quotas = &layout.plans[place].1;
                if before.get(&range) != Some(quotas) || !by_hand.contains(&range) {
                    by_hand.remove(&range);
                    in_force.insert(range, ranges.plans[place].clone());
                }
                from_builder.insert(range, quotas.clone());
            }
            in_force.retain(|range, _| from_builder.contains_key(range) || by_hand.contains(range));
            *prefixes = in_force.keys().chain(shared.keys()).filter_map(Key::range_prefix).collect();
        });
        ranges
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        !self.in_force.is_any.get()
    }

    /// The plan of the narrowest range around the key.
    #[inline]
    pub(super) fn plan_of(&self, key: &Key) -> Option<PlanId> {
        if self.is_empty() { None } else { self.search(key) }
    }

    #[inline(never)]
    fn search(&self, key: &Key) -> Option<PlanId> {
        self.override_for(key).map(|(.., plan)| plan)
    }

    /// The narrowest range around the key, with its source and its plan.
    #[inline]
    pub(super) fn override_for(&self, key: &Key) -> Option<(Key, OverrideSource, PlanId)> {
        let table = self.in_force.table.read();
        table.prefixes.iter().rev().find_map(|&prefix| table.override_for(key.widened(prefix)?))
    }

    /// Up to `most` ranges, in the order of their sources.
    pub(super) fn overrides(&self, most: usize) -> Vec<(Key, OverrideSource, PlanId)> {
        let (table, mut seen) = (self.in_force.table.read(), HashSet::new());
        let ranges = table.by_hand.iter().chain(table.shared.keys()).chain(table.in_force.keys());
        ranges.filter(|range| seen.insert(**range)).filter_map(|range| table.override_for(*range)).take(most).collect()
    }

    /// The plan that denies or allows a range. The error is the rest of a sentence.
    pub(super) fn plan_for(&self, range: &Key, plan: &Plan) -> Result<&NamedPlan, String> {
        if !plan.quotas().is_empty() {
            return Err(format!("({range}) is a range; give it quotas in the builder, and rebuild"));
        }
        self.plans.get(usize::from(*plan != Plan::denying())).ok_or_else(|| no_addresses(range))
    }

    /// Puts a range on a plan for the fleet. The error is the rest of a sentence.
    pub(super) fn share(&self, range: Key, plan: &Plan) -> Result<(), String> {
        let plan = self.plan_for(&range, plan)?;
        self.edit(|table| {
            table.prefixes.extend(range.range_prefix());
            table.shared.insert(range, plan.clone());
        });
        Ok(())
    }

    pub(super) fn unshare(&self, range: &Key) {
        self.edit(|table| table.shared.remove(range));
    }

    /// Puts a range on a plan by hand. The error is the rest of a sentence.
    pub(super) fn set(&self, range: Key, plan: &Plan) -> Result<(), String> {
        let plan = self.plan_for(&range, plan)?;
        self.edit(|table| {
            if table.by_hand.len() >= MAX_RANGES && !table.by_hand.contains(&range) {
                return Err(too_many());
            }
            table.by_hand.insert(range);
            table.prefixes.extend(range.range_prefix());
            table.in_force.insert(range, plan.clone());
            Ok(())
        })
    }

    pub(super) fn clear(&self, range: &Key) {
        self.edit(|table| {
            table.by_hand.remove(range);
            table.in_force.remove(range);
        });
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.in_force.table.write();
        let result = edit(&mut table);
        self.in_force.is_any.set(!(table.in_force.is_empty() && table.shared.is_empty()));
        result
    }
}
