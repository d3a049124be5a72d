//! One shard of a rate limiter: its own copy of the plans, so that a key and its quotas change under one lock, and
//! what each key has spent.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::carried::{Carried, QuotaHold};
use super::plan_keys::{Context, PlanKeys};
use crate::base::clock::Moment;
use crate::keyed::{Contents, Fingerprint, Full, KeyCount, KeyLocation};
use crate::rate::plan::{Ask, Plan, PlanId};
use crate::rate::rule::Usage;
use crate::request::quota::Quota;

/// A key with quotas of its own, whatever its plan. Unless its requests carry them, it is never forgotten.
struct Override {
    plan: Arc<Plan>,
    /// What `usages` belong to: `plan`, or while that has no quotas, the override before it.
    measured_in: Arc<Plan>,
    usages: Box<[Usage]>,
    /// The plans that its requests have named. What it has spent counts on them when the override ends.
    used_on: Vec<PlanId>,
}

/// What few limiters have, apart from the rest so that a shard and its lock share one cache line.
#[derive(Default)]
struct Exceptions {
    /// Plans that share the default's budget, as those of ranges do. A key moves to the one that it is asked about on.
    variants: Vec<PlanId>,
    overrides: BTreeMap<Fingerprint, Override>,
    carried: BTreeMap<Fingerprint, Carried>,
}

#[derive(Default)]
pub(crate) struct Shard {
    /// A thread can read the clock, stall, and come to the lock after others. Stored time must not go back.
    latest: Moment,
    plans: Vec<PlanKeys>,
    exceptions: Option<Box<Exceptions>>,
}

impl Contents for Shard {
    fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize {
        // A stalled thread must not find a key forgotten at a time when it still counted.
        self.advance(before);
        let carried = self.exceptions.as_mut().map_or(0, |its| its.sweep(before, key_count));
        carried + self.plans.iter_mut().map(|keys| keys.sweep(before, key_count)).sum::<usize>()
    }
}

impl Shard {
    /// `now`, or the latest time that this shard has seen.
    #[inline]
    pub(super) fn advance(&mut self, now: Moment) -> Moment {
        self.latest = self.latest.max(now);
        self.latest
    }

    #[inline(always)]
    pub(super) fn book(&mut self, place: KeyLocation, ask: Ask, now: Moment) -> Option<Moment> {
        let now = self.advance(now);
        self.keys_of(place.print, ask.plan)?.book(place, now, ask.cost, now + ask.max_wait)
    }

    /// Lets `edit` see and change what a key has spent. It `spends` if the change may be a charge.
    pub(super) fn edit<T>(
        &mut self,
        (place, plan): (KeyLocation, PlanId),
        spends: bool,
        cx: Context<'_>,
        edit: impl FnOnce(&Plan, &mut [Usage]) -> T,
    ) -> Result<T, Full> {
        if let Some(exceptions) = &mut self.exceptions
            && let Some(own) = exceptions.apply(&mut self.plans, place, plan, spends, cx)
        {
            return Ok(edit(&own.plan, &mut own.usages));
        }
        self.plans[plan.0].edit(place, cx, edit)
    }

    /// The keys of a plan, unless this one has an override.
    #[inline(always)]
    pub(super) fn keys_of(&mut self, print: Fingerprint, plan: PlanId) -> Option<&mut PlanKeys> {
        if self.exceptions.is_some() && self.own_plan(print).is_some() { None } else { self.plans.get_mut(plan.0) }
    }

    pub(super) fn plan(&self, id: PlanId) -> &Arc<Plan> {
        &self.plans[id.0].plan
    }

    #[inline(never)]
    pub(super) fn own_plan(&self, print: Fingerprint) -> Option<&Arc<Plan>> {
        Some(&self.exceptions.as_ref()?.overrides.get(&print)?.plan)
    }

    /// Adds a plan after the last, or in place of one that is no longer used. A variant's keys return to the default.
    pub(super) fn add_plan(&mut self, id: PlanId, plan: &Arc<Plan>, is_variant: bool, cx: Context<'_>) {
        self.plans.push(PlanKeys::new(plan.clone()));
        if id.0 + 1 < self.plans.len() {
            let mut unused = self.plans.swap_remove(id.0);
            let (previous, default) = (unused.plan.clone(), &mut self.plans[PlanId::DEFAULT.0]);
            let was_variant =
                self.exceptions.iter_mut().any(|its| its.variants.extract_if(.., |its| *its == id).count() > 0);
            unused.drain(cx, |print, spent| {
                if was_variant {
                    default.merge(cx.key_count.place(print), &previous, spent, cx);
                }
            });
        }
        if is_variant && !plan.quotas().is_empty() {
            self.exceptions.get_or_insert_default().variants.push(id);
        }
    }

    pub(super) fn replan(&mut self, id: PlanId, plan: &Arc<Plan>, cx: Context<'_>) {
        let keys = &mut self.plans[id.0];
        let (previous, mut old) = (keys.plan.clone(), std::mem::replace(keys, PlanKeys::new(plan.clone())));
        old.drain(cx, |print, spent| keys.restore(print, plan.adopt(&previous, spent, cx.now, cx.built), cx));
    }

    pub(super) fn reset(&mut self, place: KeyLocation, cx: Context<'_>) {
        self.plans.iter_mut().for_each(|keys| drop(keys.take(place, cx)));
        if let Some(own) = self.exceptions.as_mut().and_then(|its| its.overrides.get_mut(&place.print)) {
            own.usages = own.measured_in.fresh(cx.built).collect();
        }
    }

    /// What the key's latest request carried.
    pub(super) fn carried(&mut self, print: Fingerprint) -> Option<&mut Carried> {
        self.exceptions.as_mut()?.carried.get_mut(&print)
    }

    /// Holds a key to the plan that its request has brought, unless it has an override.
    pub(super) fn carry(&mut self, place: KeyLocation, plan: &Arc<Plan>, cx: Context<'_>) -> Result<QuotaHold, Full> {
        let Exceptions { overrides, carried, .. } = &mut **self.exceptions.get_or_insert_default();
        let (hold, is_overruled) = match carried.remove(&place.print) {
            Some(known) => (known.hold, known.is_overruled),
            None => cx.key_count.enrol().map(|()| (QuotaHold::default(), overrides.contains_key(&place.print)))?,
        };
        carried.insert(place.print, Carried { plan: plan.clone(), hold: hold.clone(), seen: cx.now, is_overruled });
        if !is_overruled {
            self.assign(place, Some(plan.clone()), cx);
        }
        Ok(hold)
    }

    pub(super) fn stop_carrying(&mut self, place: KeyLocation, cx: Context<'_>) {
        let Some(carried) = self.exceptions.as_mut().and_then(|its| its.carried.remove(&place.print)) else { return };
        cx.key_count.withdraw(1);
        if !carried.is_overruled {
            self.assign(place, None, cx);
        }
    }

    pub(super) fn carrying_keys(&self) -> Vec<Fingerprint> {
        self.exceptions.iter().flat_map(|its| its.carried.keys().copied()).collect()
    }

    /// Gives a key an override, or returns it to what its requests carry or name.
    pub(super) fn set_override(&mut self, place: KeyLocation, mut plan: Option<Arc<Plan>>, cx: Context<'_>) {
        if let Some(carried) = self.carried(place.print) {
            carried.is_overruled = plan.is_some();
            plan.get_or_insert_with(|| carried.plan.clone());
        }
        self.assign(place, plan, cx);
    }

    /// Gives a key its own plan, or returns it to the others. What it has spent goes with it.
    fn assign(&mut self, place: KeyLocation, plan: Option<Arc<Plan>>, cx: Context<'_>) {
        if self.own_plan(place.print) == plan.as_ref() {
            return;
        }
        let (Context { now, built, .. }, overrides) = (cx, &mut self.exceptions.get_or_insert_default().overrides);
        let previous = overrides.remove(&place.print).filter(|own| !own.usages.is_empty());
        if let Some(own) = &previous {
            for id in own.used_on.iter().chain([&PlanId::DEFAULT]) {
                self.plans[id.0].merge(place, &own.measured_in, &own.usages, cx);
            }
        }
        let Some(plan) = plan else { return };
        let (is_first, measured_in) = (previous.is_none(), plan.clone());
        let mut own = match previous {
            Some(own) if plan.quotas().is_empty() => Override { plan, ..own },
            Some(own) => {
                Override { usages: plan.adopt(&own.measured_in, &own.usages, now, built), measured_in, plan, ..own }
            }
            None => Override { usages: measured_in.fresh(built).collect(), measured_in, plan, used_on: Vec::new() },
        };
        for keys in &mut self.plans {
            // The plan keeps its copy, for the quotas that the override lacks.
            let Some(spent) = keys.take(place, cx) else { continue };
            // An earlier override has had the amounts from other periods already.
            let is_open =
                |quota: &Quota| is_first || keys.plan.quotas().iter().any(|its| its.period() == quota.period());
            let adopted = own.measured_in.adopt(&keys.plan, &spent, now, built);
            own.measured_in.keep_most(&mut own.usages, adopted, now, is_open);
            keys.restore(place.print, spent, cx);
        }
        overrides.insert(place.print, own);
    }
}

impl Exceptions {
    /// Forgets the carried quotas of idle keys, and tells how many keys it looked at.
    fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize {
        let (Self { overrides, carried, .. }, is_spent) =
            (self, |own: &Override| own.measured_in.idle_at(&own.usages) > before);
        let keys = carried.len();
        carried.retain(|print, its| {
            let stays = its.seen > before || its.is_held() || overrides.get(print).is_some_and(is_spent);
            if !stays && !its.is_overruled {
                overrides.remove(print);
            }
            stays
        });
        key_count.withdraw(keys - carried.len());
        keys
    }

    /// The key's override. Without one, it moves the key to `plan` from another plan of the same budget, as when a range
    /// has taken it in or let it go.
    fn apply(
        &mut self,
        plans: &mut [PlanKeys],
        place: KeyLocation,
        plan: PlanId,
        spends: bool,
        cx: Context<'_>,
    ) -> Option<&mut Override> {
        if let Some(own) = self.overrides.get_mut(&place.print) {
            if spends && plan != PlanId::DEFAULT && !own.plan.quotas().is_empty() && !own.used_on.contains(&plan) {
                own.used_on.push(plan);
            }
            return Some(own);
        }
        let sharing = || self.variants.iter().chain([&PlanId::DEFAULT]);
        if !self.variants.is_empty() && sharing().any(|id| *id == plan) && !plans[plan.0].holds(place) {
            for from in sharing() {
                if let Some(spent) = plans[from.0].take(place, cx) {
                    let previous = plans[from.0].plan.clone();
                    plans[plan.0].merge(place, &previous, &spent, cx);
                }
            }
        }
        None
    }
}
