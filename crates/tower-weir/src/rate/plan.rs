//! Several quotas that are charged all or none.

use std::sync::Arc;
use std::time::Duration;

use super::algorithm::{CATCH_UP, Locked, Lockout, WholeBucket};
use super::rule::{Rule, Usage, book, earliest};
use crate::base::clock::{Moment, Nanos};
use crate::request::quota::Quota;

pub(crate) const MAX_QUOTAS: usize = 8;

/// A plan's index in its limiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlanId(pub(crate) usize);

impl PlanId {
    pub(crate) const DEFAULT: Self = Self(0);
}

/// What a request asks of a limiter.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub(crate) plan: PlanId,
    pub(crate) cost: u64,
    pub(crate) max_wait: Nanos,
    /// Whether the caller is of the kind that waits for its turn, rather than trying again.
    pub(crate) waits: bool,
}

impl Ask {
    /// For a caller who does not wait.
    #[inline]
    pub(crate) fn now(plan: PlanId, cost: u64) -> Self {
        Self { plan, cost, max_wait: Nanos::ZERO, waits: false }
    }

    pub(crate) fn is_plain(self) -> bool {
        self.cost == 1 && self.max_wait == Nanos::ZERO
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// The cost is charged, and the request may go at this time.
    Booked(Moment),
    /// Nothing is charged. The cost would fit at this time.
    NotBefore(Moment),
    NeverFits,
    Denied,
    TableFull,
    /// The request passes, and has nothing to get back.
    Unrecorded,
    StoreDown,
}

/// How much one key has left of one quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuotaStatus {
    /// The quota.
    pub quota: Quota,
    /// How many requests of cost 1 the quota would allow now. During a lockout this is 0.
    pub remaining: u64,
    /// How long until `remaining` increases. It is zero if the key has its whole quota, and for a smooth quota whenever
    /// `remaining` is above 0.
    pub more_in: Duration,
    /// Whether the key is serving a lockout, rather than having only spent its quota.
    pub is_locked_out: bool,
}

/// A plan without quotas is unlimited. Usages come in slices, one for each rule, and in memory one more for a lockout.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Plan {
    pub(crate) quotas: Box<[Quota]>,
    pub(crate) rules: Box<[Rule]>,
    pub(crate) lockout: Option<Lockout>,
    denies: bool,
}

impl Plan {
    /// The plan, or what is wrong, as the rest of a sentence.
    pub(crate) fn new(quotas: impl IntoIterator<Item = Quota>) -> Result<Self, String> {
        let quotas: Box<[Quota]> = quotas.into_iter().take(MAX_QUOTAS + 1).collect();
        if quotas.len() > MAX_QUOTAS {
            return Err(format!("has more than {MAX_QUOTAS} quotas; put the rest in a second rate limit"));
        }
        Ok(Self { rules: quotas.iter().map(Rule::new).collect::<Result<_, _>>()?, quotas, ..Self::default() })
    }

    pub(crate) fn denying() -> Self {
        Self { denies: true, ..Self::default() }
    }

    /// This plan with a limiter's lockout, if it has a quota to go over.
    pub(crate) fn locking(mut self: Arc<Self>, lockout: Option<Lockout>) -> Arc<Self> {
        if self.lockout != lockout && !self.quotas.is_empty() {
            Arc::make_mut(&mut self).lockout = lockout;
        }
        self
    }

    pub(crate) fn denies(&self) -> bool {
        self.denies
    }

    pub(crate) fn quotas(&self) -> &[Quota] {
        &self.quotas
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Whether usages mean the same under both, however their quotas were spelled.
    pub(crate) fn has_rules_of(&self, other: &Self) -> bool {
        self.rules == other.rules
    }

    /// The plan's bucket, if the plan is just one, with one word of state.
    pub(crate) fn whole(&self) -> Option<WholeBucket> {
        match &*self.rules {
            [Rule::Bucket(bucket)] if self.lockout.is_none() => bucket.whole(),
            _ => None,
        }
    }

    pub(crate) fn fresh(&self, built: Moment) -> impl Iterator<Item = Usage> {
        let locked = self.lockout.map(|_| Usage::Lockout(Locked::default()));
        self.rules.iter().map(move |rule| rule.fresh(built)).chain(locked)
    }

    /// The refusal of a cost that does not fit whatever has been spent.
    pub(crate) fn bars(&self, cost: u64, now: Moment) -> Option<Decision> {
        if self.denies {
            return Some(Decision::Denied);
        }
        self.rules.iter().zip(&self.quotas).find_map(|(rule, quota)| match rule.capacity() {
            // Closing a quota is the operator's doing, and no fault of the request.
            0 => Some(Decision::NotBefore(now + quota.period().into())),
            capacity => (cost > capacity).then_some(Decision::NeverFits),
        })
    }

    /// `catches_up` says that a late timer has just kept the caller from its turns, and is cleared once it has none to
    /// make up for.
    pub(crate) fn book(&self, usages: &mut [Usage], now: Moment, ask: Ask, catches_up: &mut bool) -> Decision {
        match usages {
            [usages @ .., Usage::Lockout(locked)] => self.book_unless_locked(usages, locked, now, ask, catches_up),
            _ => self.book_quotas(usages, now, ask, catches_up),
        }
    }

    /// As `book`, for usages whose lockout is kept apart.
    pub(crate) fn book_unless_locked(
        &self,
        usages: &mut [Usage],
        locked: &mut Locked,
        now: Moment,
        ask: Ask,
        catches_up: &mut bool,
    ) -> Decision {
        let Some(lockout) = self.lockout.filter(|_| self.bars(ask.cost, now).is_none()) else {
            return self.book_quotas(usages, now, ask, catches_up);
        };
        let decision = match now < locked.until {
            true => {
                *catches_up = false;
                Decision::NotBefore(earliest(&self.rules, usages, now, ask.cost).max(locked.until))
            }
            false => self.book_quotas(usages, now, ask, catches_up),
        };
        match decision {
            Decision::NotBefore(at) if now < locked.retry_at => locked.retry_at = at.max(locked.retry_at),
            Decision::NotBefore(at) if at > now + lockout.tolerance(ask.max_wait, ask.waits) => {
                *locked = lockout.start(now, at);
                return Decision::NotBefore(locked.retry_at);
            }
            Decision::Booked(_) => *locked = Locked::default(),
            _ => {}
        }
        decision
    }

    fn book_quotas(&self, usages: &mut [Usage], now: Moment, ask: Ask, catches_up: &mut bool) -> Decision {
        let (Ask { cost, max_wait, .. }, was_late) = (ask, std::mem::take(catches_up));
        if let Some(decision) = self.bars(cost, now) {
            return decision;
        }
        if was_late && earliest(&self.rules, usages, now, cost) == now {
            for (rule, usage) in self.rules.iter().zip(usages) {
                // A window loses nothing to a late timer, and its promise is about real times.
                let is_behind = rule.is_steady() && rule.idle_at(usage) + CATCH_UP > now;
                rule.charge(usage, if is_behind { rule.earliest(usage, now - CATCH_UP, cost) } else { now }, now, cost);
                *catches_up |= is_behind;
            }
            return Decision::Booked(now);
        }
        let at = book(&self.rules, usages, now, cost, now + max_wait);
        if at <= now + max_wait {
            return Decision::Booked(at);
        }
        for usage in usages {
            if let Usage::Smooth(credit) = usage {
                credit.is_pressed |= !ask.waits;
            }
        }
        Decision::NotBefore(at)
    }

    pub(crate) fn charge(&self, usages: &mut [Usage], now: Moment, cost: u64) {
        self.rules.iter().zip(usages).for_each(|(rule, usage)| rule.charge(usage, now, now, cost));
    }

    /// The largest part of a divisible cost to ask for at once. It fits sooner or later, and wastes no quota.
    pub(crate) fn portion(&self, usages: &[Usage], now: Moment) -> u64 {
        let portion = |((rule, usage), quota): ((&Rule, &Usage), &Quota)| match rule {
            Rule::Bucket(_) => rule.capacity(),
            Rule::Smooth(_) => quota.count(),
            _ => Some(rule.remaining(usage, now)).filter(|&left| left > 0).unwrap_or(rule.capacity()),
        };
        self.rules.iter().zip(usages).zip(&self.quotas).map(portion).min().unwrap_or(u64::MAX).max(1)
    }

    pub(crate) fn refund(&self, usages: &mut [Usage], at: Moment, now: Moment, amount: u64) {
        self.rules.iter().zip(usages).for_each(|(rule, usage)| rule.refund(usage, at, now, amount));
    }

    /// Gives back a booking that will not be used, unless a later one stands behind it. The next request would then
    /// be given the same time as that one.
    pub(crate) fn cancel(&self, usages: &mut [Usage], at: Moment, now: Moment, cost: u64) {
        if earliest(&self.rules, usages, now, 0) <= at {
            self.refund(usages, at, now, cost);
        }
    }

    pub(crate) fn idle_at(&self, usages: &[Usage]) -> Moment {
        let idle = self.rules.iter().zip(usages).map(|(rule, usage)| rule.idle_at(usage));
        idle.fold(locked_in(usages).retry_at, Moment::max)
    }

    pub(crate) fn status(&self, usages: &[Usage], now: Moment) -> Vec<QuotaStatus> {
        self.status_under(locked_in(usages), usages, now)
    }

    /// As `status`, for usages whose lockout is kept apart.
    pub(crate) fn status_under(&self, locked: Locked, usages: &[Usage], now: Moment) -> Vec<QuotaStatus> {
        let is_locked = self.lockout.is_some() && now < locked.until;
        let status = |((rule, usage), &quota): ((&Rule, &Usage), &Quota)| {
            let remaining = rule.remaining(usage, now);
            let more_at = match rule.capacity() {
                0 => now + quota.period().into(),
                capacity if remaining < capacity => rule.earliest(usage, now, remaining + 1),
                _ => now,
            };
            let (remaining, more_at) = match remaining {
                0 if is_locked => (0, more_at.max(locked.until)),
                _ if is_locked => (0, locked.until),
                _ => (remaining, more_at),
            };
            QuotaStatus { quota, remaining, more_in: (more_at - now).into(), is_locked_out: is_locked }
        };
        self.rules.iter().zip(usages).zip(&self.quotas).map(status).collect()
    }

    /// The quota to name in a refusal: one that can never hold the cost, or else the slowest of those without room.
    pub(crate) fn refusing_quota(&self, cost: u64, status: &[QuotaStatus]) -> Option<Quota> {
        let blame = |(index, rule): &(usize, &Rule)| {
            // A smooth quota lets any cost pass.
            let needed = if matches!(rule, Rule::Smooth(_)) { 1 } else { cost.max(1) };
            let lack = status.get(*index).map(|its| (its.remaining < needed, its.more_in));
            (rule.capacity() < cost.max(1), lack.filter(|_| rule.capacity() >= cost.max(1)))
        };
        self.rules.iter().enumerate().rev().max_by_key(blame).map(|(index, _)| self.quotas[index])
    }

    pub(crate) fn spent_share(&self, usages: &[Usage], now: Moment) -> f64 {
        self.share_spent_with(self.rules.iter().zip(usages).map(|(rule, usage)| rule.remaining(usage, now)))
    }

    /// The share that is spent of the tightest quota, given what remains of each.
    pub(crate) fn share_spent_with(&self, remaining: impl Iterator<Item = u64>) -> f64 {
        let spent = |(rule, remaining): (&Rule, u64)| 1.0 - remaining as f64 / most_remaining(rule).max(1) as f64;
        self.rules.iter().zip(remaining).map(spent).fold(0.0, f64::max)
    }

    /// For how long `status` stays true if nothing is spent.
    pub(crate) fn holds_for(&self, status: &[QuotaStatus]) -> Nanos {
        // A smooth quota that is saving up does not say when it has more, and so holds for no time.
        let growing = self.rules.iter().zip(status).filter(|(rule, its)| its.remaining < most_remaining(rule));
        growing.map(|(_, its)| its.more_in.into()).fold(Nanos::CENTURY, Nanos::min)
    }
}

/// The lockout that follows the usages in memory.
pub(crate) fn locked_in(usages: &[Usage]) -> Locked {
    match usages.last() {
        Some(Usage::Lockout(locked)) => *locked,
        _ => Locked::default(),
    }
}

fn most_remaining(rule: &Rule) -> u64 {
    rule.remaining(&rule.fresh(Moment::ZERO), Moment::NEVER)
}
