//! Turns the text of a policy into layers.

mod address;
mod key;
mod outline;
mod pressure;
mod stacks;
mod succession;

use toml::de::{DeTable, DeValue};

pub use key::KeyPart;
pub(crate) use key::Keying;
pub(crate) use outline::Entry;
pub(crate) use pressure::Pressures;
pub(crate) use stacks::{Described, Lineage, Member, Stacks};
pub(crate) use succession::Succession;

use crate::error::{Problem, quoted};
use crate::layers::{self, Site};
use crate::registry::Registry;
use crate::syntax::Value;
use crate::{PolicyError, file};

/// Makes the layers. Each takes over from its predecessor, if it has one, and at once changes the limits that they
/// share. It has no other effect.
pub(crate) fn read(text: &str, registry: &Registry, succession: &Succession<'_>) -> Result<Stacks, PolicyError> {
    parse(text, |root| make(root, registry, succession))
}

/// Shows `look` the table of each layer, in the order in which `read` gives the layers.
pub(crate) fn inspect<T>(
    text: &str,
    registry: &Registry,
    look: impl FnOnce(&[Entry<'_>]) -> T,
) -> Result<T, PolicyError> {
    parse(text, |root| outline::read(root, registry).map(|(_, entries)| look(&entries)))
}

fn parse<T>(text: &str, read: impl FnOnce(Value<'_>) -> Result<T, Problem>) -> Result<T, PolicyError> {
    file::check_size(text.len() as u64)?;
    let text = text.trim_start_matches('\u{feff}');
    let table = DeTable::parse(text).map_err(|error| not_toml(text, &error))?;
    if table.get_ref().is_empty() {
        return Err(PolicyError::new("the policy is empty; it needs version = 1 and a stack"));
    }
    let root = DeValue::Table(table.into_inner());
    read(Value { key: "the policy", at: 0, toml: &root }).map_err(|problem| problem.locate(text))
}

fn not_toml(text: &str, error: &toml::de::Error) -> PolicyError {
    let cause = format!("this is not valid TOML: {}", error.message());
    // What is missing at the end is missing from the last line that holds anything.
    let place = |at: usize| if at < text.len() { at } else { text.trim_end().len() };
    let Some((before, after)) = error.span().and_then(|span| text.split_at_checked(place(span.start))) else {
        return PolicyError::new(cause);
    };
    let line = [before.rsplit('\n').next(), after.lines().next()].map(Option::unwrap_or_default).concat();
    // Pasting from a web page or a chat brings these in, and they look right.
    let hint = match line.split('#').next().unwrap_or_default() {
        code if code.contains('\u{a0}') => "; replace its non-breaking space with a plain one",
        code if code.contains(['“', '”', '‘', '’']) => "; replace its curly quotes with straight ones",
        _ => "",
    };
    PolicyError::after(before.as_bytes(), format!("{cause}; the line is {}{hint}", quoted(line.trim())))
}

fn make(root: Value<'_>, registry: &Registry, succession: &Succession<'_>) -> Result<Stacks, Problem> {
    let (names, entries) = outline::read(root, registry)?;
    let make = |entry: &Entry<'_>, pressures: &Pressures<'_>| {
        layers::make(&Site { entry, registry, pressures, previous: succession.predecessor(&entry.name) })
    };
    // No layer both gives a pressure and acts on one, so two rounds put them in order, and there can be no cycle.
    let mut pressures = Pressures::new(registry, &names);
    let mut givers = Vec::new();
    for entry in &entries {
        let made = entry.kind.gives_pressure().then(|| make(entry, &pressures)).transpose()?;
        pressures.add(entry, made.as_ref().map(|made| made.layer.pressure()));
        givers.push(made);
    }
    let mut stacks = Stacks::new(&names);
    for (entry, made) in entries.iter().zip(givers) {
        stacks.push(entry.stack, made.map_or_else(|| make(entry, &pressures), Ok)?);
    }
    Ok(stacks)
}
