//! The layers on show, and the ids by which requests name them and their keys.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

use tower_weir::Key;

use crate::problem::Problem;
use crate::shown::Shown;
use crate::source::{PolicyStatus, Source};

pub(crate) struct Entry {
    pub(crate) id: String,
    pub(crate) stack: String,
    pub(crate) shown: Shown,
    /// The place of the source that gave it, unless it is fixed.
    pub(crate) source: Option<usize>,
    /// Its source gives another layer of the same stack, kind and name. The two may swap places unseen.
    pub(crate) is_ambiguous: bool,
}

pub(crate) struct Layers {
    fixed: Vec<(String, Shown)>,
    sources: Vec<Box<dyn Source>>,
    /// At 0, no key is shown unless a request names it.
    pub(crate) listed_keys: usize,
    key_ids: RandomState,
}

impl Layers {
    pub(crate) fn new(fixed: Vec<(String, Shown)>, sources: Vec<Box<dyn Source>>, listed_keys: usize) -> Self {
        Self { fixed, sources, listed_keys, key_ids: RandomState::new() }
    }

    /// It also starts to track their keys. The fixed layers come first, so that no source can move their ids.
    pub(crate) fn current(&self) -> Vec<Entry> {
        let changing: Vec<_> = (self.sources.iter().enumerate())
            .flat_map(|(place, source)| source.layers().into_iter().map(move |layer| (Some(place), layer)))
            .map(|(source, (stack, layer))| (source, (stack, Shown::Layer(layer))))
            .collect();
        let mut namesakes = HashMap::<_, usize>::new();
        for (_, (stack, shown)) in &changing {
            *namesakes.entry(full_name(stack, shown)).or_default() += 1;
        }
        let mut seen = HashMap::<_, usize>::new();
        let entry = |(source, (stack, shown)): (Option<usize>, (String, Shown))| {
            if let Some(layer) = shown.layer().filter(|_| self.listed_keys > 0) {
                layer.track_refused_keys(self.listed_keys);
            }
            let name = full_name(&stack, &shown);
            let is_ambiguous = source.is_some() && namesakes.get(&name) > Some(&1);
            // So that the last of them to be left does not inherit the id of another.
            let name = if is_ambiguous { name + "@ambiguous" } else { name };
            let number = *seen.entry(name.clone()).and_modify(|number| *number += 1).or_insert(1);
            let id = if number == 1 { name } else { format!("{name}@{number}") };
            Entry { id, stack, shown, source, is_ambiguous }
        };
        self.fixed.iter().map(|fixed| (None, fixed.clone())).chain(changing).map(entry).collect()
    }

    pub(crate) fn find(&self, id: &str) -> Result<Entry, Problem> {
        match self.current().into_iter().find(|entry| entry.id == id) {
            None => Err(Problem::not_found(format_args!(
                "no layer has the id {id:?}; api/v1/status lists the ids, and a reload may have removed this one"
            ))),
            Some(entry) if entry.is_ambiguous => Err(Problem::conflict(format_args!(
                "{id} cannot be told from another layer of the same stack, kind and name; give each a name of its own"
            ))),
            Some(entry) => Ok(entry),
        }
    }

    /// Every value that an entry's `source` can have.
    pub(crate) fn sources(&self) -> impl Iterator<Item = Option<usize>> {
        [None].into_iter().chain((0..self.sources.len()).map(Some))
    }

    /// By the place of their source.
    pub(crate) fn policies(&self) -> BTreeMap<usize, PolicyStatus> {
        self.sources.iter().enumerate().filter_map(|(place, source)| Some((place, source.policy()?))).collect()
    }

    /// Distinct keys can look the same, and some cannot be typed, so a request can name a listed key by its id.
    pub(crate) fn id_of(&self, key: Key) -> String {
        format!("{:016x}", self.key_ids.hash_one(key))
    }
}

/// Distinct unless the stack, kind and name are all the same: the first dot ends the stack, and what follows the kind
/// tells how the name was written.
fn full_name(stack: &str, shown: &Shown) -> String {
    let (kind, name) = (shown.kind(), shown.name());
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
