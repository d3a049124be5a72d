//! What the keys of a rate limiter have spent in this process.

use std::sync::Arc;

use super::carried::QuotaHold;
use super::plan_keys::Context;
use super::shard::Shard;
use super::shortcuts::{AtomicGcra, LastRefusal, Refused};
use super::timer_catch_up::TimerCatchUp;
use crate::base::atomic::Shared;
use crate::base::clock::Moment;
use crate::keyed::{Fingerprint, Full, KeyCount, KeyLocation, KeyTable};
use crate::rate::plan::{Ask, Decision, Plan, PlanId, QuotaStatus};
use crate::rate::rule::Usage;
use crate::request::key::Key;
use crate::request::quota::Quota;

/// What a booking tells beside its decision.
#[derive(Default)]
pub(crate) struct Details {
    /// Where the key then stands. A caller asks for that by starting with `Some`.
    pub(crate) status: Option<Vec<QuotaStatus>>,
    /// In a refusal, the quota that refused.
    pub(crate) quota: Option<Quota>,
}

pub(crate) struct Memory {
    pub(crate) table: KeyTable<Shard>,
    gcra: Option<AtomicGcra>,
    refusals: Box<[LastRefusal]>,
    pub(crate) timer_catch_up: TimerCatchUp,
    /// The share of an unkeyed budget that was spent at a store's latest answer, and until when that is worth telling.
    spent_in_store: (Shared<f64>, Shared<Moment>),
    built: Moment,
}

impl Memory {
    pub(super) fn new(max_keys: Option<usize>, default: Option<&Plan>, built: Moment) -> Self {
        let table = KeyTable::new(max_keys, Shard::default);
        Self {
            gcra: default.and_then(AtomicGcra::new),
            refusals: (0..table.shard_count()).map(|_| LastRefusal::default()).collect(),
            timer_catch_up: TimerCatchUp::new(),
            spent_in_store: Default::default(),
            table,
            built,
        }
    }

    /// Books a known key whose cost fits, under any quotas. `None` has changed nothing, and leaves it to `decide`.
    ///
    /// Always inlined, so that the key stays in registers and a token bucket costs no call.
    #[inline(always)]
    pub(crate) fn admit(&self, key: &Key, ask: Ask, now: Moment) -> Option<Moment> {
        if ask.waits && self.timer_catch_up.is_recent(self.table.locate(key), now) {
            return None;
        }
        if key.is_none()
            && ask.plan == PlanId::DEFAULT
            && let Some(decision) = self.gcra.as_ref().and_then(|gcra| gcra.book(ask, now))
        {
            return if let Decision::Booked(at) = decision { Some(at) } else { None };
        }
        let place = self.table.locate(key);
        let shard = self.table.shard_of(place);
        if self.refusals[shard].may_name(place) {
            return None;
        }
        self.table.tidy_if_due(now);
        self.table.lock(shard).book(place, ask, now)
    }

    /// Decides on any request: also for a new key, an override, a lockout, a late timer or a refusal.
    #[inline(never)]
    pub(crate) fn decide(&self, key: &Key, ask: Ask, now: Moment, details: &mut Details) -> Decision {
        let place = self.table.locate(key);
        if details.status.is_none() && !(ask.waits && self.timer_catch_up.is_recent(place, now)) {
            if let Some(gcra) = self.gcra_of(place).filter(|_| ask.plan == PlanId::DEFAULT)
                && let Some(decision) = gcra.book(ask, now)
            {
                details.quota = Some(gcra.quota);
                return decision;
            }
            if ask.is_plain()
                && let Some(until) = self.last_refusal(place).recall(place, ask.plan, now, &mut details.quota)
            {
                return Decision::NotBefore(until);
            }
        }
        let booked = self.edit((place, ask.plan), true, now, |plan, usages, now| {
            let mut catches_up = ask.waits && self.timer_catch_up.is_recent(place, now);
            let decision = plan.book(usages, now, ask, &mut catches_up);
            if catches_up {
                self.timer_catch_up.note(place, now);
            }
            if let Some(status) = &mut details.status {
                *status = plan.status(usages, now);
            }
            match decision {
                Decision::Booked(_) => self.forget_refusal(place),
                _ => details.quota = self.note_refusal(place, ask, decision, plan, usages, now),
            }
            decision
        });
        booked.unwrap_or(Decision::TableFull)
    }

    /// Tells which quota refused.
    #[cold]
    fn note_refusal(
        &self,
        place: KeyLocation,
        ask: Ask,
        decision: Decision,
        plan: &Plan,
        usages: &[Usage],
        now: Moment,
    ) -> Option<Quota> {
        let status = if plan.quotas().len() > 1 { plan.status(usages, now) } else { Vec::new() };
        let quota = plan.refusing_quota(ask.cost, &status);
        match decision {
            // The atomic GCRA's bookings take no lock, and so could not make a shard forget.
            Decision::NotBefore(until) if ask.is_plain() && self.gcra_of(place).is_none() => {
                self.last_refusal(place).remember(place, Refused { budget: (place.print, ask.plan), until, quota });
            }
            _ => self.forget_refusal(place),
        }
        quota
    }

    /// Looks at what a key has spent. `None` if the table has no room to.
    pub(crate) fn read<T>(
        &self,
        key: &Key,
        plan: PlanId,
        now: Moment,
        read: fn(&Plan, &[Usage], Moment) -> T,
    ) -> Option<T> {
        self.edit((self.table.locate(key), plan), false, now, |plan, usages, now| read(plan, usages, now)).ok()
    }

    pub(crate) fn status(&self, key: &Key, plan: PlanId, now: Moment) -> Vec<QuotaStatus> {
        self.read(key, plan, now, Plan::status).unwrap_or_default()
    }

    /// The share that is spent of the tightest quota, here or in a store, in a limiter without keys.
    pub(crate) fn spent_share(&self, now: Moment) -> f64 {
        let (share, until) = &self.spent_in_store;
        let here = self.read(&Key::NONE, PlanId::DEFAULT, now, Plan::spent_share).unwrap_or(0.0);
        if now < until.get() { here.max(share.get()) } else { here }
    }

    pub(crate) fn note_spent_in_store(&self, share: f64, until: Moment) {
        self.spent_in_store.0.set(share);
        self.spent_in_store.1.set(until);
    }

    /// A plan's quotas, and those that the key has of its own.
    pub(crate) fn plans_of(&self, key: &Key, plan: PlanId) -> (Arc<Plan>, Option<Arc<Plan>>) {
        let place = self.table.locate(key);
        self.table.visit(place, |shard, _| (shard.plan(plan).clone(), shard.own_plan(place.print).cloned()))
    }

    /// Charges whether the amount fits or not. With no room for the key, the charge is lost and counted.
    pub(crate) fn charge(&self, place: KeyLocation, plan: PlanId, now: Moment, amount: u64) {
        self.change((place, plan), true, now, &|plan, usages, now| plan.charge(usages, now, amount));
    }

    pub(crate) fn refund(&self, place: KeyLocation, plan: PlanId, at: Moment, now: Moment, amount: u64) {
        self.change((place, plan), false, now, &|plan, usages, now| plan.refund(usages, at, now, amount));
    }

    pub(crate) fn cancel(&self, place: KeyLocation, plan: PlanId, at: Moment, now: Moment, cost: u64) {
        self.change((place, plan), false, now, &|plan, usages, now| plan.cancel(usages, at, now, cost));
    }

    pub(crate) fn reset(&self, key: &Key, now: Moment) {
        self.change_key(key, now, Shard::reset);
    }

    /// Holds the quotas that the key carried last, if its plan of them `is_current`.
    pub(crate) fn hold_carried(
        &self,
        key: &Key,
        now: Moment,
        is_current: impl FnOnce(&Plan) -> bool,
    ) -> Option<QuotaHold> {
        let place = self.table.locate(key);
        self.table.visit(place, |shard, _| {
            let carried = shard.carried(place.print).filter(|carried| is_current(&carried.plan))?;
            carried.seen = now;
            Some(carried.hold.clone())
        })
    }

    pub(crate) fn carry(&self, key: &Key, plan: &Arc<Plan>, now: Moment) -> Result<QuotaHold, Full> {
        let place = self.table.locate(key);
        self.table.update(place, now, |shard, key_count| {
            self.forget_refusal(place);
            self.enter(shard, key_count, self.gcra_of(place), now, |shard, cx| shard.carry(place, plan, cx))
        })
    }

    pub(crate) fn stop_carrying(&self, key: &Key, now: Moment) {
        if self.hold_carried(key, now, |_| true).is_some() {
            self.change_key(key, now, Shard::stop_carrying);
        }
    }

    /// For a limit that no longer asks requests for their quotas.
    pub(crate) fn stop_all_carrying(&self, now: Moment) {
        self.change_shards(now, |shard, cx| {
            shard.carrying_keys().into_iter().for_each(|print| shard.stop_carrying(cx.key_count.place(print), cx));
        });
    }

    pub(super) fn apply_override(&self, key: &Key, plan: Option<Arc<Plan>>, now: Moment) {
        self.change_key(key, now, |shard, place, cx| shard.set_override(place, plan, cx));
    }

    pub(super) fn change_shards(&self, now: Moment, change: impl Fn(&mut Shard, Context<'_>)) {
        let unkeyed = self.table.locate(&Key::NONE);
        self.table.each(|index, shard, key_count| {
            self.refusals[index].forget();
            let gcra = self.gcra.as_ref().filter(|_| index == self.table.shard_of(unkeyed));
            self.enter(shard, key_count, gcra, now, &change);
        });
    }

    fn change_key(&self, key: &Key, now: Moment, change: impl FnOnce(&mut Shard, KeyLocation, Context<'_>)) {
        let place = self.table.locate(key);
        self.table.visit(place, |shard, key_count| {
            self.forget_refusal(place);
            self.enter(shard, key_count, self.gcra_of(place), now, |shard, cx| change(shard, place, cx));
        });
    }

    fn change(
        &self,
        budget: (KeyLocation, PlanId),
        spends: bool,
        now: Moment,
        change: &dyn Fn(&Plan, &mut [Usage], Moment),
    ) {
        _ = self.edit(budget, spends, now, |plan, usages, now| {
            self.forget_refusal(budget.0);
            change(plan, usages, now);
        });
    }

    fn edit<T>(
        &self,
        budget: (KeyLocation, PlanId),
        spends: bool,
        now: Moment,
        mut edit: impl FnMut(&Plan, &mut [Usage], Moment) -> T,
    ) -> Result<T, Full> {
        self.table.update(budget.0, now, move |shard, key_count| {
            self.enter(shard, key_count, self.gcra_of(budget.0), now, |shard, cx| {
                shard.edit(budget, spends, cx, |plan, usages| edit(plan, usages, cx.now))
            })
        })
    }

    /// Runs `work` on a locked shard with its atomic GCRA closed, so that the shard holds the whole truth.
    fn enter<T>(
        &self,
        shard: &mut Shard,
        key_count: &KeyCount,
        gcra: Option<&AtomicGcra>,
        now: Moment,
        work: impl FnOnce(&mut Shard, Context<'_>) -> T,
    ) -> T {
        let cx = Context { key_count, now: shard.advance(now), built: self.built };
        if let Some(gcra) = gcra {
            gcra.close(shard, cx);
        }
        let result = work(shard, cx);
        if let Some(gcra) = gcra {
            gcra.open(shard, cx);
        }
        result
    }

    #[inline]
    fn gcra_of(&self, place: KeyLocation) -> Option<&AtomicGcra> {
        if place.print == Fingerprint::NONE { self.gcra.as_ref() } else { None }
    }

    #[inline]
    fn last_refusal(&self, place: KeyLocation) -> &LastRefusal {
        &self.refusals[self.table.shard_of(place)]
    }

    #[inline]
    fn forget_refusal(&self, place: KeyLocation) {
        if self.last_refusal(place).may_name(place) {
            self.last_refusal(place).forget();
        }
    }
}
