//! The callers who need the highest counts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashSet;
use tower_weir::Quota;
use tower_weir::store::Algorithm;

use super::resize::resized;
use crate::failure::Outcome;

const NO_COUNT: u64 = u64::MAX;

/// The count that a caller needs, and the caller's number. The least needy is on top.
type Needs = BinaryHeap<Reverse<(u64, usize)>>;

pub(super) struct Neediest {
    by_quota: Vec<(Quota, Needs)>,
    kept: usize,
    pub(super) callers: usize,
}

impl Neediest {
    pub(super) fn new(quotas: &[Quota], kept: usize) -> Self {
        Self { by_quota: quotas.iter().map(|quota| (*quota, Needs::new())).collect(), kept, callers: 0 }
    }

    /// Adds a caller. Most need no more than those who are kept, which one trial shows.
    pub(super) fn consider(&mut self, is_admitted_by: impl Fn(Quota) -> Outcome<bool>) -> Outcome {
        for (quota, needs) in &mut self.by_quota {
            let suffices = |count| is_admitted_by(resized(quota, count));
            let least_kept = needs.peek().filter(|_| needs.len() == self.kept).map_or(0, |Reverse((count, _))| *count);
            if least_kept == 0 || (least_kept != NO_COUNT && !suffices(least_kept)?) {
                needs.push(Reverse((least_above(least_kept, highest_count(quota), suffices)?, self.callers)));
                if needs.len() > self.kept {
                    needs.pop();
                }
            }
        }
        self.callers += 1;
        Ok(())
    }

    /// A count for each quota, such that together they touch no more than `allowed` callers, and how many they touch.
    pub(super) fn counts_that_touch(&self, allowed: usize) -> (Vec<Option<u64>>, usize) {
        let ranked: Vec<_> = self.by_quota.iter().map(|(_, needs)| needs.clone().into_sorted_vec()).collect();
        // Each quota is set to what the caller of this rank needs. Different quotas may touch different callers.
        let touched_at = |rank: usize| {
            let above = ranked.iter().flat_map(|needs| needs.iter().take_while(move |need| need.0.0 > needs[rank].0.0));
            above.map(|Reverse((_, caller))| caller).collect::<HashSet<_>>().len()
        };
        let ranks: Vec<_> = (0..=allowed).collect();
        let rank = ranks.partition_point(|rank| touched_at(*rank) <= allowed) - 1;
        (
            ranked.iter().map(|needs| Some(needs[rank].0.0).filter(|count| *count != NO_COUNT)).collect(),
            touched_at(rank),
        )
    }
}

/// Spacing requests under a nanosecond apart would admit two that come at once, but is no advice.
fn highest_count(quota: &Quota) -> u64 {
    const ANY: u64 = 1 << 50;
    let spaces = matches!(quota.algorithm(), Algorithm::Smooth { .. } | Algorithm::WarmingUp { .. });
    if spaces { quota.period().as_nanos().min(ANY.into()) as u64 } else { ANY }
}

/// The least count that suffices, given that `low` does not.
fn least_above(mut low: u64, highest: u64, suffices: impl Fn(u64) -> Outcome<bool>) -> Outcome<u64> {
    let mut high = low + 1;
    while !suffices(high)? {
        if high >= highest {
            return Ok(NO_COUNT);
        }
        (low, high) = (high, highest.min(high * 2));
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        (low, high) = if suffices(middle)? { (low, middle) } else { (middle, high) };
    }
    Ok(high)
}
