//! Usages with the quotas that they were measured in, and how they pass to a caller with other quotas.

use std::sync::Arc;

use crate::base::clock::Moment;
use crate::rate::algorithm::Words;
use crate::rate::plan::{MAX_QUOTAS, Plan};
use crate::rate::rule::{Rule, Usage};
use crate::request::quota::Quota;

/// Processes start at different times, so a smooth quota has been saving up since before any of them.
pub(super) const BUILT: Moment = Moment::ZERO;

#[derive(Clone, Debug, Default)]
pub(super) struct Spent {
    pub(super) plan: Arc<Plan>,
    pub(super) usages: Box<[Usage]>,
}

type Entry<'a> = (&'a Quota, &'a Rule, &'a Usage);

impl Spent {
    pub(super) fn idle_at(&self) -> Moment {
        self.plan.idle_at(&self.usages)
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let quotas = self.plan.quotas().iter().zip(self.plan.rules());
        quotas.zip(&self.usages).map(|((quota, rule), usage)| (quota, rule, usage))
    }

    /// What is spent under `plan`, and the new spares: the quotas that still count and have no successor in it that
    /// remembers as long.
    pub(super) fn hand_over(&self, spares: &Self, plan: &Arc<Plan>, now: Moment) -> (Self, Self) {
        let counts = |(_, rule, usage): &Entry<'_>| rule.idle_at(usage) > now;
        let (olds, spares): (Vec<_>, Vec<_>) = (self.entries().collect(), spares.entries().filter(counts).collect());
        let mut replaced = Vec::new();
        let adopt = |(index, (quota, rule)): (usize, (&Quota, &Rule))| {
            let spare =
                spares.iter().find(|(spare, its_rule, _)| spare.period() == quota.period() && *its_rule == rule);
            let spare = spare.or_else(|| spares.iter().find(|(spare, ..)| spare.period() == quota.period()));
            let predecessor = plan.predecessor(index, &self.plan);
            let spent = |(_, rule, usage): &Entry<'_>| rule.spent(usage, now);
            // What was spent in a shorter period was spent in this one too.
            let beats =
                |old: &Entry<'_>, spare: &Entry<'_>| old.0.period() < quota.period() && spent(old) > spent(spare);
            let predecessor = predecessor.filter(|&old| spare.is_none_or(|spare| beats(&olds[old], spare)));
            // A shorter period forgets sooner, so the longer one stays as a spare.
            replaced.extend(predecessor.filter(|&old| olds[old].0.period() <= quota.period()));
            let old = predecessor.map(|old| &olds[old]).or(spare);
            old.map_or_else(|| rule.fresh(BUILT), |(_, previous, usage)| rule.adopt(previous, usage, now, BUILT))
        };
        let usages = plan.quotas().iter().zip(plan.rules()).enumerate().map(adopt).collect();

        let orphans = olds.into_iter().enumerate().filter(|(index, _)| !replaced.contains(index)).map(|(_, old)| old);
        let is_lacking = |(old, ..): &Entry<'_>| plan.quotas().iter().all(|quota| quota.period() != old.period());
        let kept = orphans.filter(counts).chain(spares).filter(is_lacking).take(MAX_QUOTAS);
        let (quotas, spare_usages) = kept.map(|(quota, _, usage)| (*quota, usage.clone())).unzip();
        (Self { plan: plan.clone(), usages }, Self::new(quotas, spare_usages).unwrap_or_default())
    }

    pub(super) fn new(quotas: Vec<Quota>, usages: Vec<Usage>) -> Option<Self> {
        Some(Self { plan: Arc::new(Plan::new(quotas).ok()?), usages: usages.into() })
    }
}

impl Words for Spent {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.usages.len() as u64);
        self.plan.quotas().iter().for_each(|quota| quota.write(words));
        self.usages.iter().for_each(|usage| usage.write(words));
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let quotas: Vec<Quota> = (0..words.next()?).map(|_| Quota::read(words)).collect::<Option<_>>()?;
        let usages = quotas.iter().map(|quota| Rule::new(quota).ok()?.read(words)).collect::<Option<_>>()?;
        Self::new(quotas, usages)
    }
}
