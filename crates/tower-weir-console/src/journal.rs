//! Keeps the lists of changes true: it adds reloads and what the program did, and marks the changes that were undone.
//!
//! The console runs no task, so it finds these by comparing settings when a request comes.

use std::collections::{BTreeMap, BTreeSet};

use crate::changes::{Change, Changes, Difference, Effect, MadeBy, Reload};
use crate::layers::{Entry, Layers};
use crate::settings::{self, LAYER, Setting, Settings};
use crate::source::PolicyStatus;

const MAX_EFFECTS: usize = 50;
const ABSENT: &str = "none";

/// A setting that differs from what the program or its policy gave, because of the console.
struct Held {
    /// That of the latest change to it.
    number: u64,
    original: String,
}

/// The layers of one source, as they were last seen.
struct Seen {
    /// `None` unless the source is a policy.
    generation: Option<u64>,
    settings: Settings,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// Those from the console, and reloads.
    pub(crate) changes: Changes,
    /// Kept apart, so that a program that tunes its limits cannot push out what people did.
    pub(crate) program_changes: Changes,
    held: BTreeMap<Setting, Held>,
    seen: BTreeMap<Option<usize>, Seen>,
}

impl Journal {
    /// Lists what has happened since the last call. No control may be in the middle of a change.
    pub(crate) fn catch_up(&mut self, layers: &Layers) {
        let (before, entries, policies) = (layers.policies(), layers.current(), layers.policies());
        if before.values().zip(policies.values()).any(|(before, after)| before.generation != after.generation) {
            // The entries may be of either generation. The next request will tell.
            return;
        }
        for source in layers.sources() {
            let policy = source.and_then(|source| policies.get(&source));
            let settings = settings::of(entries.iter().filter(|entry| entry.source == source));
            if let Some(old) = self.seen.remove(&source) {
                let effects = self.effects(&old.settings, &settings);
                match policy.zip(old.generation).filter(|(policy, old)| policy.generation != *old) {
                    Some((policy, old_generation)) => self.note_reload(old_generation, policy, effects, &settings),
                    None => self.note_program(effects),
                }
            }
            self.seen.insert(source, Seen { generation: policy.map(|policy| policy.generation), settings });
        }
    }

    /// Lists a change that the console has just made to `entry`. Call `catch_up` before making it.
    pub(crate) fn record(&mut self, entry: &Entry, difference: Difference) -> Change {
        let Difference { setting, before, after } = difference.clone();
        // As `Debug`, which quotes and escapes, because a key is a stranger's text.
        tracing::info!(
            target: "tower_weir_console::changes",
            layer = setting.layer, control = setting.control, plan = setting.plan, ?before, ?after,
            "changed from the console"
        );
        // The reset of a key has no value that lasts.
        let value = settings::of([entry]).remove(&setting);
        let seen = self.seen.get_mut(&entry.source).zip(value.clone());
        let previous = seen.and_then(|(seen, value)| seen.settings.insert(setting.clone(), value));
        let replaced = self.held.remove(&setting).inspect(|held| self.changes.end(held.number, false));
        let original = replaced.map(|held| held.original).or(previous).filter(|its| Some(its) != value.as_ref());

        let mut change = Change::new(MadeBy::Console, difference);
        change.holds = original.is_some();
        let change = self.changes.push(change);
        self.held.extend(original.map(|original| (setting, Held { number: change.number, original })));
        change
    }

    /// The settings that differ. Any change from the console to one of them is marked as undone.
    fn effects(&mut self, old: &Settings, new: &Settings) -> Vec<Effect> {
        let all: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let effect = |setting: &Setting| {
            let [before, after] = [old, new].map(|its| its.get(setting).map_or(ABSENT, String::as_str).to_owned());
            let undoes = self.held.remove(setting).inspect(|held| self.changes.end(held.number, true)).is_some();
            // For a layer that came or went, one line says it all.
            let stayed = [old, new].iter().all(|its| its.contains_key(&Setting::new(&setting.layer, LAYER)));
            let difference = Difference { setting: setting.clone(), before, after };
            (stayed || setting.control == LAYER).then_some(Effect { difference, undoes })
        };
        all.into_iter().filter(|setting| old.get(setting) != new.get(setting)).filter_map(effect).collect()
    }

    fn note_reload(&mut self, old_generation: u64, policy: &PolicyStatus, mut effects: Vec<Effect>, now: &Settings) {
        // A value that outlasted the reload is now the file's own, unless it is one that no file sets.
        let is_in_file = |its: &Setting| now.contains_key(its) && !matches!(its.control, "switch" | "circuit");
        let adopted: Vec<_> = self.held.keys().filter(|setting| is_in_file(setting)).cloned().collect();
        for held in adopted.iter().filter_map(|setting| self.held.remove(setting)) {
            self.changes.end(held.number, false);
        }

        effects.sort_by_key(|effect| !effect.undoes);
        let effects_left_out = effects.len().saturating_sub(MAX_EFFECTS);
        effects.truncate(MAX_EFFECTS);
        let [before, after] = [old_generation, policy.generation].map(|number| format!("generation {number}"));
        let mut change = Change::new(MadeBy::Policy, Difference { setting: Setting::new("", "reload"), before, after });
        (change.unix_seconds, change.reload) =
            (policy.applied_unix_seconds, Some(Reload { effects, effects_left_out }));
        self.changes.push(change);
    }

    fn note_program(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            self.program_changes.replace(Change::new(MadeBy::Program, effect.difference));
        }
    }
}
