//! Reads a policy without the code that registers its names. The `weir` command checks and replays with this.
//!
//! It is not part of this crate's API, and may change in any release.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use toml::de::DeValue;
use tower_weir::AnyLayer;
use tower_weir::key::KeySource;

pub use crate::document::KeyPart;
use crate::document::{self, Entry, Succession};
use crate::registry::Registry;
pub use crate::rehearsal::Event;
use crate::rehearsal::Rehearsal;
pub use crate::stand_in::Name;
use crate::stand_in::Unregistered;
use crate::syntax::Value;
use crate::{PolicyBuilder, PolicyError, file};

/// What a policy file holds, and what it needs from code. It displays as the description that
/// [`PolicyBuilder::check`] gives.
pub struct Survey {
    text: String,
    description: String,
    stacks: Vec<String>,
    layers: Vec<SurveyedLayer>,
    names: Vec<Name>,
}

/// One layer of a [`Survey`].
pub struct SurveyedLayer {
    stack: String,
    layer: AnyLayer,
    key: Option<KeySource>,
    key_parts: Vec<KeyPart>,
    settings: BTreeMap<String, Vec<String>>,
    words: Vec<String>,
}

impl Survey {
    /// Checks the file as loading it would, but takes every name that is not built in to be registered.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let survey = file::read(path.as_ref()).and_then(|text| Self::of(text, Registry::default()));
        survey.map_err(|error| error.in_file(path.as_ref()))
    }

    /// The same policy with fresh layers, to run on recorded traffic in tokio's paused time.
    ///
    /// The layers take the present to be `start`, and keep in memory what the file keeps in a store. They tell
    /// `listener` what they decide, each with its position in [`layers`](Self::layers). A name that `names` lacks does
    /// nothing. If `names` has a key `route`, it replaces axum's.
    pub fn rehearse(
        &self,
        names: PolicyBuilder,
        start: SystemTime,
        listener: impl Fn(usize, Event) + Send + Sync + 'static,
    ) -> Result<Self, PolicyError> {
        let rehearsal = Some(Rehearsal { start, listener: Arc::new(listener) });
        Self::of(self.text.clone(), Registry { rehearsal, ..names.0 })
    }

    fn of(text: String, registry: Registry) -> Result<Self, PolicyError> {
        let unregistered = Unregistered::default();
        let registry = registry.with_stand_ins(&unregistered);
        let stacks = document::read(&text, &registry, &Succession::default())?;
        let layers = document::inspect(&text, &registry, |entries| {
            let layer = |(entry, (_, made)): (&Entry<'_>, (_, &document::Described))| SurveyedLayer {
                stack: entry.stack.to_owned(),
                layer: made.layer.clone(),
                key: entry.keying.as_ref().map(|keying| keying.source.clone()),
                key_parts: entry.keying.as_ref().map_or(Vec::new(), |keying| keying.parts.clone()),
                settings: settings(entry.table),
                words: made.words.clone(),
            };
            entries.iter().zip(stacks.layers()).map(layer).collect()
        })?;
        let (description, stacks) = (stacks.to_string(), stacks.names().map(str::to_owned).collect());
        Ok(Self { text, description, stacks, layers, names: unregistered.sorted() })
    }

    /// The names of the stacks, in the file's order.
    pub fn stacks(&self) -> &[String] {
        &self.stacks
    }

    /// The layers of all the stacks, outermost first.
    pub fn layers(&self) -> &[SurveyedLayer] {
        &self.layers
    }

    /// The names that code must register, in order of their methods.
    pub fn names(&self) -> &[Name] {
        &self.names
    }
}

impl SurveyedLayer {
    /// The name of its stack.
    pub fn stack(&self) -> &str {
        &self.stack
    }

    /// The layer itself. Only that of a [rehearsal](Survey::rehearse) is fit to be given requests.
    pub fn layer(&self) -> &AnyLayer {
        &self.layer
    }

    /// Its key, unless that is global.
    pub fn key(&self) -> Option<&KeySource> {
        self.key.as_ref()
    }

    /// The parts of a request that its key reads.
    pub fn key_parts(&self) -> &[KeyPart] {
        &self.key_parts
    }

    /// The text in one of its settings, with the keys of any tables there. `None` if it is not set, or is false.
    pub fn setting(&self, key: &str) -> Option<&[String]> {
        self.settings.get(key).map(Vec::as_slice)
    }

    /// A phrase for each setting. The wording may change.
    pub fn words(&self) -> &[String] {
        &self.words
    }
}

fn entries(table: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    table.entries().unwrap_or_default().into_iter()
}

fn settings(table: Value<'_>) -> BTreeMap<String, Vec<String>> {
    let set = entries(table).filter(|setting| setting.toml.as_bool() != Some(false));
    set.map(|setting| (setting.key.to_owned(), texts(setting))).collect()
}

fn texts(value: Value<'_>) -> Vec<String> {
    match value.toml {
        DeValue::Array(_) => value.items().into_iter().flat_map(texts).collect(),
        DeValue::Table(_) => entries(value).flat_map(|it| [vec![it.key.to_owned()], texts(it)].concat()).collect(),
        DeValue::String(text) => vec![text.trim().to_owned()],
        _ => Vec::new(),
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// Without the file's text, which may hold tokens.
impl fmt::Debug for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Survey").field("layers", &self.layers).field("names", &self.names).finish_non_exhaustive()
    }
}

impl fmt::Debug for SurveyedLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SurveyedLayer").field("stack", &self.stack).field("layer", &self.layer).finish_non_exhaustive()
    }
}
