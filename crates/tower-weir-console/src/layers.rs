//! The layers on show, and the ids by which requests name them and their keys.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use tower_weir::{AnyLayer, Key};

pub(crate) type Source = Box<dyn Fn() -> Vec<(String, AnyLayer)> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) id: String,
    pub(crate) stack: String,
    pub(crate) layer: AnyLayer,
    /// Its source gives another layer of the same stack, kind and name. The two may swap places unseen.
    pub(crate) is_ambiguous: bool,
}

pub(crate) struct Layers {
    fixed: Vec<(String, AnyLayer)>,
    sources: Vec<Source>,
    listed_keys: usize,
    key_ids: RandomState,
}

impl Layers {
    pub(crate) fn new(fixed: Vec<(String, AnyLayer)>, sources: Vec<Source>, listed_keys: usize) -> Self {
        let layers = Self { fixed, sources, listed_keys, key_ids: RandomState::new() };
        // So that keys are tracked before anyone looks.
        layers.current();
        layers
    }

    /// The fixed layers come first, so that no source can move their ids.
    pub(crate) fn current(&self) -> Vec<Entry> {
        let changing: Vec<_> = self.sources.iter().flat_map(|source| source()).collect();
        let mut namesakes = HashMap::<_, usize>::new();
        for (stack, layer) in &changing {
            *namesakes.entry(full_name(stack, layer)).or_default() += 1;
        }
        let mut seen = HashMap::<_, usize>::new();
        let entry = |(place, (stack, layer)): (usize, (String, AnyLayer))| {
            if self.listed_keys > 0 {
                layer.track_refused_keys(self.listed_keys);
            }
            let name = full_name(&stack, &layer);
            let is_ambiguous = place >= self.fixed.len() && namesakes.get(&name) > Some(&1);
            // So that the last of them to be left does not inherit the id of another.
            let name = if is_ambiguous { name + "@ambiguous" } else { name };
            let number = *seen.entry(name.clone()).and_modify(|number| *number += 1).or_insert(1);
            let id = if number == 1 { name } else { format!("{name}@{number}") };
            Entry { id, stack, layer, is_ambiguous }
        };
        self.fixed.iter().cloned().chain(changing).enumerate().map(entry).collect()
    }

    /// Each key with its id and count, or `None` unless the console was asked to list them.
    ///
    /// Distinct keys can look the same, and most cannot be typed, so a reset names a listed key by its id.
    pub(crate) fn most_refused_keys(&self, layer: &AnyLayer) -> Option<Vec<(String, Key, u64)>> {
        let with_id = |(key, count)| (format!("{:016x}", self.key_ids.hash_one(key)), key, count);
        (self.listed_keys > 0)
            .then(|| layer.most_refused_keys().into_iter().take(self.listed_keys).map(with_id).collect())
    }
}

/// Distinct unless the stack, kind and name are all the same: the first dot ends the stack, and what follows the kind
/// tells how the name was written.
fn full_name(stack: &str, layer: &AnyLayer) -> String {
    let (kind, name) = (layer.kind(), layer.name());
    // A policy's default names begin with the stack and the kind, which need not be said twice.
    let rest = name.strip_prefix(&format!("{stack}.{kind}"));
    let ending = match (rest, rest.and_then(|rest| rest.strip_prefix('.'))) {
        (Some(""), _) => String::new(),
        (_, Some(key)) => format!(":{key}"),
        _ => format!(".{name}"),
    };
    format!("{}.{kind}{}", escaped(stack, b"_-"), escaped(&ending, b"_-.:+"))
}

/// Safe in a path with no further escaping, and distinct for distinct text.
fn escaped(text: &str, kept: &[u8]) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || kept.contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("~{byte:02x}"),
    };
    text.bytes().map(escape).collect()
}
