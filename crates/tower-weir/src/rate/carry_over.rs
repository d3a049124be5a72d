//! How what a key has spent passes from one plan to another.

use super::plan::{Plan, locked_in};
use super::rule::{Rule, Usage};
use crate::base::clock::Moment;
use crate::request::quota::Quota;

impl Plan {
    /// Which quota of `previous` the one at `index` replaces: its equal, or one of its period, or else the one that
    /// stood in its place, unless that lives on elsewhere.
    pub(crate) fn predecessor(&self, index: usize, previous: &Self) -> Option<usize> {
        let quota = &self.quotas[index];
        let lives_on = |old: &Quota| self.quotas.iter().any(|new| new.period() == old.period());
        let meaning = |quota: &Quota| (quota.algorithm(), quota.count(), quota.period());
        (previous.quotas.iter().position(|old| meaning(old) == meaning(quota)))
            .or_else(|| previous.quotas.iter().position(|old| old.period() == quota.period()))
            .or_else(|| previous.quotas.get(index).filter(|old| !lives_on(old)).map(|_| index))
    }

    /// Readies this plan to take the place of `previous`.
    pub(crate) fn following(mut self, previous: &Self) -> Self {
        for index in 0..self.rules.len() {
            let old = self.predecessor(index, previous).map(|old| &previous.rules[old]);
            if let (Rule::Bucket(bucket), Some(Rule::Bucket(old))) = (&mut self.rules[index], old) {
                *bucket = bucket.following(old);
            }
        }
        self
    }

    /// What was spent under `previous`, as usages of this plan.
    pub(crate) fn adopt(&self, previous: &Self, usages: &[Usage], now: Moment, built: Moment) -> Box<[Usage]> {
        let adopt = |(index, rule): (usize, &Rule)| match self.predecessor(index, previous) {
            Some(old) => rule.adopt(&previous.rules[old], &usages[old], now, built),
            None => rule.fresh(built),
        };
        let locked = self.lockout.map(|_| Usage::Lockout(locked_in(usages)));
        self.rules.iter().enumerate().map(adopt).chain(locked).collect()
    }

    /// Joins two accounts of one key. Each of `usages` that `is_open` becomes its match in `others`, if that has spent
    /// more. They can overlap, so a sum would count twice.
    pub(crate) fn keep_most(
        &self,
        usages: &mut [Usage],
        others: Box<[Usage]>,
        now: Moment,
        is_open: impl Fn(&Quota) -> bool,
    ) {
        if let Some(Usage::Lockout(locked)) = usages.last_mut() {
            *locked = locked_in(&others).max(*locked);
        }
        for (((rule, quota), usage), other) in self.rules.iter().zip(&self.quotas).zip(usages).zip(others) {
            if is_open(quota) && rule.spent(&other, now) > rule.spent(usage, now) {
                *usage = other;
            }
        }
    }
}
