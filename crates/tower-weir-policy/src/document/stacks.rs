//! The layers that one policy makes.

use std::fmt;

use tower_weir::AnyLayer;

pub(crate) struct Described {
    pub(crate) layer: AnyLayer,
    /// What the layer is for.
    pub(crate) purpose: &'static str,
    /// A phrase for each setting.
    pub(crate) words: Vec<String>,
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

    pub(crate) fn get(&self, stack: &str) -> Option<impl Iterator<Item = &AnyLayer> + use<'_>> {
        let (_, layers) = self.0.iter().find(|(name, _)| name == stack)?;
        Some(layers.iter().map(|described| &described.layer))
    }

    /// The layer that counts as the same one in another generation.
    pub(crate) fn find(&self, stack: &str, table: &str, name: &str) -> Option<&AnyLayer> {
        self.get(stack)?.find(|layer| layer.kind() == table && layer.name() == name)
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = (&str, &AnyLayer)> {
        self.0.iter().flat_map(|(name, layers)| layers.iter().map(move |described| (name.as_str(), &described.layer)))
    }
}

impl fmt::Display for Stacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, layers) in &self.0 {
            writeln!(f, "stack {name:?}{}", if layers.is_empty() { " limits nothing" } else { ", outermost first:" })?;
            for Described { layer, purpose, words } in layers {
                writeln!(f, "  {} {:?} {purpose}", layer.kind().replace('_', " "), layer.name())?;
                words.iter().try_for_each(|phrase| writeln!(f, "    - {phrase}"))?;
            }
        }
        Ok(())
    }
}
