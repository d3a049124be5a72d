//! Replaced layers, which requests under way still meet. They share limits with their successors, but not enforcement.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tower_weir::Enforcement;

use crate::document::{Member, Succession};
use crate::kind::Kind;

/// Each with its stack's name. The innermost are first, so that none refuses the waiters whom another lets go.
pub(crate) struct Outgoing<'a>(Vec<(&'a str, Member)>);

impl<'a> Outgoing<'a> {
    pub(crate) fn new(layers: impl Iterator<Item = (&'a str, Member)>) -> Self {
        let mut layers: Vec<_> = layers.collect();
        layers.reverse();
        layers.sort_by_key(|(_, its)| Reverse(Kind::ALL.iter().position(|kind| kind.table() == its.layer.kind())));
        Self(layers)
    }

    /// For before the rebuild, which gives a layer limits that are only meant for its shadow, and lets its waiters go.
    ///
    /// Other layers that are removed must hold until their replacements stand.
    pub(crate) fn relax(&self, succession: &Succession<'_>) {
        let stops = |its: &Member| {
            its.layer.enforcement() == Enforcement::Enforce
                && succession.enforcement(its.lineage) != Some(Enforcement::Enforce)
        };
        let (mut relaxed_stacks, mut early) = (BTreeSet::new(), Vec::new());
        for (stack, member) in self.0.iter().rev().filter(|(_, its)| stops(its)) {
            if succession.enforcement(member.lineage).is_some() {
                relaxed_stacks.insert(stack);
            }
            early.extend(relaxed_stacks.contains(stack).then_some(member));
        }
        early.into_iter().rev().for_each(|member| follow(member, succession));
    }

    /// For once the new layers take the requests.
    pub(crate) fn follow(&self, succession: &Succession<'_>) {
        self.0.iter().for_each(|(_, member)| follow(member, succession));
    }
}

fn follow(Member { lineage, layer }: &Member, succession: &Succession<'_>) {
    let enforcement = succession.enforcement(*lineage).unwrap_or(Enforcement::Off);
    if layer.enforcement() != enforcement {
        layer.set_enforcement(enforcement);
    }
}
