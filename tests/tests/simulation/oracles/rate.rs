//! No span of time sees more pass than a quota allows.

use std::collections::BTreeMap;
use std::time::Duration;

use tower_weir::Quota;
use tower_weir::store::Algorithm;

use super::visits::{Level, Visit};
use crate::history::{Answer, When};
use crate::settings::{Kind, Settings};

/// How many missed turns a steady quota may make up for after a late timer.
const CATCH_UP: Duration = Duration::from_millis(50);

/// A leaky queue promises what a token bucket does.
pub(crate) fn quotas(settings: &Settings) -> Vec<Quota> {
    match &settings.kind {
        Kind::Rate(rate) => rate.quotas.clone(),
        Kind::Queue(queue) => vec![Quota::token_bucket(queue.rate.0, queue.rate.1).burst(queue.without_delay)],
        kind => unreachable!("{kind:?} has no rate"),
    }
}

/// The most that may be spent in `span`, ends included, by requests of which the dearest costs `dearest`.
fn allowance(quota: Quota, span: Duration, catch_up: Duration, dearest: u64) -> u64 {
    let (count, period) = (quota.count(), quota.period());
    let windows = |length: Duration| (span.as_nanos() / length.as_nanos()) as u64 + 1;
    // The extra ten-thousandth covers the rounding of an interval to nanoseconds.
    let regained = |slack| (count as f64 * (span + catch_up + slack).div_duration_f64(period) * 1.0001) as u64;
    match quota.algorithm() {
        _ if count == 0 => 0,
        Algorithm::Exact => count * windows(period),
        Algorithm::SlidingWindow { slots, .. } => count * windows(period - period / slots),
        Algorithm::FixedWindow => count * (span.as_nanos().div_ceil(period.as_nanos()) as u64 + 1),
        Algorithm::TokenBucket { burst, .. } => burst + regained(Duration::ZERO),
        Algorithm::Smooth { burst: Some(burst), .. } => burst + regained(Duration::ZERO) + dearest,
        // A caller who keeps trying loses nothing by coming up to a turn, or 2 ms, late.
        Algorithm::WarmingUp { .. } => 1 + regained(Duration::from_millis(2)) + dearest,
        other => unreachable!("{other:?} is not generated"),
    }
}

/// A request that passed, and was charged at some time from `arrived` to `passed`.
#[derive(Debug)]
struct Charge {
    id: usize,
    cost: u64,
    arrived: When,
    passed: When,
}

pub(crate) fn check(level: &Level<'_>) {
    // A stretch lasts for as long as the quotas stay the same, whatever else is set.
    let changes = level.settings.windows(2).filter(|pair| quotas(pair[0].1) != quotas(pair[1].1));
    let changes: Vec<When> = changes.map(|pair| pair[1].0).collect();
    let stretch = |when: When| changes.partition_point(|change| *change < when);
    let mut budgets = BTreeMap::<_, Vec<Charge>>::new();
    for (visit, inside) in level.admitted() {
        let (arrived, passed) = (visit.outside.began, inside.began);
        if stretch(arrived) == stretch(passed) {
            let charge = Charge { id: visit.script.id, cost: cost(level, visit), arrived, passed };
            budgets.entry((stretch(arrived), level.key_of(visit))).or_default().push(charge);
        }
    }
    for ((_, key), mut charges) in budgets {
        charges.sort_by_key(|charge| charge.passed);
        check_budget(level, key, &charges);
    }
}

fn cost(level: &Level<'_>, visit: &Visit) -> u64 {
    if matches!(level.settings_at(visit.outside.began).kind, Kind::Rate(_)) { visit.script.cost } else { 1 }
}

fn check_budget(level: &Level<'_>, key: Option<u64>, charges: &[Charge]) {
    let (refunds, quotas) = (refunds(level, key), quotas(level.settings_at(charges[0].arrived)));
    let waits: Vec<_> =
        level.visits.iter().filter(|visit| visit.outside.began.time < visit.decided_by().time).collect();
    for first in charges {
        let (from, mut spent, mut dearest) = (first.arrived, 0, 0);
        // There are turns to make up for only if somebody has just been waiting.
        let first_wait = waits.iter().find(|visit| visit.decided_by().time + CATCH_UP >= from.time);
        for charge in charges.iter().filter(|charge| charge.arrived >= from) {
            (spent, dearest) = (spent + charge.cost, dearest.max(charge.cost));
            let (to, span) = (charge.passed, charge.passed.time - from.time);
            let refunded: u64 = refunds.iter().filter(|(when, _)| (from..to).contains(when)).map(|(_, sum)| sum).sum();
            let catch_up =
                if first_wait.is_some_and(|visit| visit.outside.began < to) { CATCH_UP } else { Duration::ZERO };
            for &quota in &quotas {
                let most = allowance(quota, span, catch_up, dearest) + refunded;
                let (index, first, last) = (level.index, first.id, charge.id);
                assert!(
                    spent <= most,
                    "level {index} let key {key:?} spend {spent}, not {most}, from request {first} at {from:?} to \
                     request {last} at {to:?}, under {quota:?}"
                );
            }
        }
    }
}

/// When the key got quota back because a request was refused further in, and how much.
fn refunds(level: &Level<'_>, key: Option<u64>) -> Vec<(When, u64)> {
    let refund = |visit: &Visit| {
        let inside = visit.inside.filter(|inside| matches!(inside.answer, Some(Answer::Refusal { .. })))?;
        let refunds = matches!(&level.settings_at(visit.outside.began).kind, Kind::Rate(rate) if rate.refunds);
        (refunds && level.key_of(visit) == key).then_some((inside.ended, visit.script.cost))
    };
    level.visits.iter().filter_map(refund).collect()
}
