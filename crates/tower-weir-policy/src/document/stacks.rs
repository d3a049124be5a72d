//! The layers that one policy makes.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tower_weir::AnyLayer;

use crate::kind::Kind;

/// What a layer has in common with all that were rebuilt from it, whatever their names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lineage(usize);

impl Lineage {
    pub(crate) fn start() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) lineage: Lineage,
    pub(crate) layer: AnyLayer,
}

pub(crate) struct Described {
    pub(crate) layer: AnyLayer,
    pub(crate) kind: Kind,
    pub(crate) lineage: Lineage,
    /// Whether the file gives its name.
    pub(crate) is_named: bool,
    pub(crate) key_label: Option<String>,
    /// What the layer is for.
    pub(crate) purpose: &'static str,
    /// A phrase for each setting.
    pub(crate) words: Vec<String>,
}

impl Described {
    pub(crate) fn member(&self) -> Member {
        Member { lineage: self.lineage, layer: self.layer.clone() }
    }
}

/// Each stack's name and layers, outermost first. It displays as their description.
pub(crate) struct Stacks(Vec<(String, Vec<Described>)>);

impl Stacks {
    pub(super) fn new(names: &[&str]) -> Self {
        Self(names.iter().map(|name| ((*name).to_owned(), Vec::new())).collect())
    }

    pub(super) fn push(&mut self, stack: &str, layer: Described) {
        if let Some((_, layers)) = self.0.iter_mut().find(|(name, _)| name == stack) {
            layers.push(layer);
        }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(crate) fn get(&self, stack: &str) -> Option<&[Described]> {
        self.0.iter().find(|(name, _)| name == stack).map(|(_, layers)| &layers[..])
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = (&str, &Described)> {
        self.0.iter().flat_map(|(name, layers)| layers.iter().map(move |described| (name.as_str(), described)))
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, layers) in &self.0 {
            writeln!(f, "stack {name:?}{}", if layers.is_empty() { " limits nothing" } else { ", outermost first:" })?;
            for Described { layer, kind, purpose, words, .. } in layers {
                writeln!(f, "  {} {:?} {purpose}", kind.table().replace('_', " "), layer.name())?;
                words.iter().try_for_each(|phrase| writeln!(f, "    - {phrase}"))?;
            }
        }
        Ok(())
    }
}
