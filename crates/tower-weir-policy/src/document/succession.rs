//! Which layer of the running policy each layer of the next goes on from.

use std::collections::BTreeMap;

use tower_weir::{AnyLayer, Enforcement};

use super::{Described, Lineage, Stacks};
use crate::kind::Kind;

/// A layer with its stack's name.
type Placed<'a> = (&'a str, &'a Described);

/// Signs that two layers of a kind are the same one, the surest first. A name can be edited like any other setting, and
/// a default one can pass to a newcomer.
const SIGNS: [fn(Placed<'_>, Placed<'_>) -> bool; 5] = [
    |(_, old), (_, new)| new.is_named && old.layer.name() == new.layer.name(),
    |(_, old), (_, new)| old.layer.name() == new.layer.name() && share_a_period(&old.layer, &new.layer),
    |old, new| has_same_place(old, new) && share_a_period(&old.1.layer, &new.1.layer),
    |(_, old), (_, new)| old.layer.name() == new.layer.name(),
    has_same_place,
];

fn has_same_place((old_stack, old): Placed<'_>, (new_stack, new): Placed<'_>) -> bool {
    old_stack == new_stack && (old.kind != Kind::RateLimit || old.key_label == new.key_label)
}

fn share_a_period(old: &AnyLayer, new: &AnyLayer) -> bool {
    let (AnyLayer::RateLimit(old), AnyLayer::RateLimit(new)) = (old, new) else { return false };
    let quotas = new.limiter().quotas();
    old.limiter().quotas().iter().any(|old| quotas.iter().any(|new| new.period() == old.period()))
}

/// The default is that of a first policy.
#[derive(Default)]
pub(crate) struct Succession<'a> {
    /// By the name of the layer that goes on from it.
    predecessors: BTreeMap<&'a str, &'a Described>,
    enforcements: BTreeMap<Lineage, Enforcement>,
    /// The names of the layers that go on from none.
    pub(crate) added: Vec<&'a str>,
    /// The names of the layers that none goes on from.
    pub(crate) removed: Vec<&'a str>,
}

impl<'a> Succession<'a> {
    pub(crate) fn between(running: &'a Stacks, next: &'a Stacks) -> Self {
        let (mut olds, mut news): (Vec<_>, Vec<_>) = (running.layers().collect(), next.layers().collect());
        let mut succession = Self::default();
        for sign in SIGNS {
            news.retain(|&new| {
                let is_same = |&old: &Placed<'_>| old.1.kind == new.1.kind && sign(old, new);
                let Some(position) = olds.iter().position(is_same) else { return true };
                let ((_, old), (_, new)) = (olds.remove(position), new);
                succession.predecessors.insert(new.layer.name(), old);
                succession.enforcements.insert(old.lineage, new.layer.enforcement());
                false
            });
        }
        let names = |layers: Vec<Placed<'a>>| layers.into_iter().map(|(_, its)| its.layer.name()).collect();
        Self { added: names(news), removed: names(olds), ..succession }
    }

    pub(crate) fn predecessor(&self, name: &str) -> Option<&'a Described> {
        self.predecessors.get(name).copied()
    }

    /// What the next policy says of a running layer. `None` if it is removed.
    pub(crate) fn enforcement(&self, lineage: Lineage) -> Option<Enforcement> {
        self.enforcements.get(&lineage).copied()
    }
}
