//! One shard's keys on one plan, each in the smallest form that the plan allows.

use std::sync::Arc;

use crate::base::clock::Moment;
use crate::keyed::{Fingerprint, Full, KeyCount, KeyLocation, Slots};
use crate::rate::account::Account;
use crate::rate::algorithm::{FixedWindow, WholeBucket, Windows};
use crate::rate::plan::Plan;
use crate::rate::rule::{Rule, Usage, book};

/// What a change to a shard needs: its table's count of keys, the time, and when the limiter was built.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) key_count: &'a KeyCount,
    pub(super) now: Moment,
    pub(super) built: Moment,
}

/// Each has a copy of the plan's rules, which saves a booking two cache lines.
enum Accounts {
    Bucket(Slots<Moment>, WholeBucket),
    Window(Slots<Windows>, FixedWindow),
    One(Slots<[Usage; 1]>, [Rule; 1]),
    Two(Slots<[Usage; 2]>, [Rule; 2]),
    Many(Slots<Box<[Usage]>>),
}

/// A generic closure, which Rust lacks.
macro_rules! with_slots {
    ($keys:expr, |$slots:ident| $call:expr) => {
        match &mut $keys.accounts {
            Accounts::Bucket($slots, ..) => $call,
            Accounts::Window($slots, ..) => $call,
            Accounts::One($slots, ..) => $call,
            Accounts::Two($slots, ..) => $call,
            Accounts::Many($slots, ..) => $call,
        }
    };
}

pub(super) struct PlanKeys {
    pub(super) plan: Arc<Plan>,
    /// A cost from here up may be barred. It is 0 under a lockout, which has a say in every booking.
    needs_plan_from: u64,
    accounts: Accounts,
}

impl PlanKeys {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        let accounts = match (plan.whole(), plan.rules(), plan.lockout) {
            (Some(bucket), ..) => Accounts::Bucket(Slots::default(), bucket),
            (_, &[Rule::FixedWindow(window)], None) => Accounts::Window(Slots::default(), window),
            (_, &[rule], None) => Accounts::One(Slots::default(), [rule]),
            (_, &[first, second], None) => Accounts::Two(Slots::default(), [first, second]),
            _ => Accounts::Many(Slots::default()),
        };
        let most = plan.rules().iter().map(Rule::capacity).min().filter(|&most| most > 0 && plan.lockout.is_none());
        Self { needs_plan_from: most.map_or(0, |most| most.saturating_add(1)), plan, accounts }
    }

    /// Books for a key that is here, if the cost fits by `latest`. Otherwise it changes nothing.
    #[inline(always)]
    pub(super) fn book(&mut self, place: KeyLocation, now: Moment, cost: u64, latest: Moment) -> Option<Moment> {
        let Accounts::Bucket(slots, bucket) = &mut self.accounts else {
            return self.book_usages(place.print, place.hash, now, cost, latest);
        };
        let stored = slots.get_mut(place)?;
        let (at, full_at) = bucket.book(*stored, now, cost).filter(|&(at, _)| at <= latest)?;
        *stored = full_at;
        Some(at)
    }

    #[inline(never)]
    fn book_usages(&mut self, print: Fingerprint, hash: u64, now: Moment, cost: u64, latest: Moment) -> Option<Moment> {
        let place = KeyLocation { print, hash };
        let at = match &mut self.accounts {
            _ if cost >= self.needs_plan_from => return None,
            Accounts::Bucket(..) => return None,
            Accounts::Window(slots, window) => window.book(slots.get_mut(place)?, now, cost, latest),
            Accounts::One(slots, rules) => book(rules, slots.get_mut(place)?, now, cost, latest),
            Accounts::Two(slots, rules) => book(rules, slots.get_mut(place)?, now, cost, latest),
            Accounts::Many(slots) => book(self.plan.rules(), slots.get_mut(place)?, now, cost, latest),
        };
        (at <= latest).then_some(at)
    }

    /// Lets `edit` see and change what a key has spent, and adds the key if it is new.
    pub(super) fn edit<T>(
        &mut self,
        place: KeyLocation,
        cx: Context<'_>,
        edit: impl FnOnce(&Plan, &mut [Usage]) -> T,
    ) -> Result<T, Full> {
        let plan = &*self.plan;
        with_slots!(self, |slots| match slots.get_mut(place) {
            Some(account) => Ok(account.edit(|usages| edit(plan, usages))),
            None => edit_new(slots, plan, place, cx, edit),
        })
    }

    pub(super) fn holds(&mut self, place: KeyLocation) -> bool {
        with_slots!(self, |slots| slots.get_mut(place).is_some())
    }

    /// Takes in what a key has spent under another plan, unless it has spent more here.
    pub(super) fn merge(&mut self, place: KeyLocation, previous: &Plan, spent: &[Usage], cx: Context<'_>) {
        let mut usages = self.plan.adopt(previous, spent, cx.now, cx.built);
        if let Some(earlier) = self.take(place, cx) {
            self.plan.keep_most(&mut usages, earlier, cx.now, |_| true);
        }
        self.restore(place.print, usages, cx);
    }

    pub(super) fn drain(&mut self, cx: Context<'_>, mut each: impl FnMut(Fingerprint, &[Usage])) {
        with_slots!(self, |slots| {
            slots.drain(cx.key_count).for_each(|(print, mut account)| account.edit(|usages| each(print, usages)))
        })
    }

    pub(super) fn take(&mut self, place: KeyLocation, cx: Context<'_>) -> Option<Box<[Usage]>> {
        with_slots!(self, |slots| Some(slots.remove(place, cx.key_count)?.edit(|usages| Box::from(&*usages))))
    }

    pub(super) fn restore(&mut self, print: Fingerprint, usages: Box<[Usage]>, cx: Context<'_>) {
        if self.plan.idle_at(&usages) > cx.now {
            self.put(print, usages, cx);
        }
    }

    /// Adds a key that only moves here, even an idle one.
    pub(super) fn put(&mut self, print: Fingerprint, usages: impl IntoIterator<Item = Usage>, cx: Context<'_>) {
        with_slots!(self, |slots| slots.restore(print, cx.key_count, Account::pack(usages.into_iter())));
    }

    pub(super) fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize {
        with_slots!(self, |slots| slots.sweep_by(before, key_count, |account| idle_at(&self.plan, account)))
    }
}

fn idle_at(plan: &Plan, account: &mut impl Account) -> Moment {
    account.edit(|usages| plan.idle_at(usages))
}

fn edit_new<A: Account, T>(
    slots: &mut Slots<A>,
    plan: &Plan,
    place: KeyLocation,
    cx: Context<'_>,
    edit: impl FnOnce(&Plan, &mut [Usage]) -> T,
) -> Result<T, Full> {
    let mut account = A::pack(plan.fresh(cx.built));
    let untouched = idle_at(plan, &mut account);
    let result = account.edit(|usages| edit(plan, usages));
    // Looking at a key, or refusing it, must not use up a place.
    if idle_at(plan, &mut account) > untouched.max(cx.now) {
        slots.insert(place, cx.key_count, cx.now, account, |account| idle_at(plan, account))?;
    }
    Ok(result)
}
