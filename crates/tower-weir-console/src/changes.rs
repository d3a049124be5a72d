//! A list of recent changes.

use std::collections::VecDeque;
use std::time::SystemTime;

use serde::Serialize;

use crate::settings::Setting;
use crate::words::unix_seconds;

const KEPT: usize = 50;

#[derive(Clone, Serialize)]
pub(crate) struct Change {
    /// 0 for a request that changed nothing, and so is not listed.
    pub(crate) number: u64,
    pub(crate) unix_seconds: f64,
    #[serde(flatten)]
    pub(crate) difference: Difference,
    source: MadeBy,
    /// It was made from the console, the setting still has this value, and a restart would lose it.
    pub(crate) holds: bool,
    is_undone: bool,
    /// What a reload changed.
    #[serde(flatten)]
    pub(crate) reload: Option<Reload>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MadeBy {
    Console,
    Policy,
    Program,
}

#[derive(Clone, Serialize)]
pub(crate) struct Difference {
    #[serde(flatten)]
    pub(crate) setting: Setting,
    pub(crate) before: String,
    pub(crate) after: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Reload {
    pub(crate) effects: Vec<Effect>,
    pub(crate) effects_left_out: usize,
}

#[derive(Clone, Serialize)]
pub(crate) struct Effect {
    #[serde(flatten)]
    pub(crate) difference: Difference,
    /// Whether `before` had been set from the console.
    pub(crate) undoes: bool,
}

impl Change {
    pub(crate) fn new(source: MadeBy, difference: Difference) -> Self {
        let unix_seconds = unix_seconds(SystemTime::now());
        Self { number: 0, unix_seconds, difference, source, holds: false, is_undone: false, reload: None }
    }
}

/// The latest first.
#[derive(Default)]
pub(crate) struct Changes(VecDeque<Change>);

impl Changes {
    /// Gives the change its number. To make room, it drops the oldest change that no longer holds.
    pub(crate) fn push(&mut self, change: Change) -> Change {
        let change = Change { number: self.0.front().map_or(1, |latest| latest.number + 1), ..change };
        if self.0.len() == KEPT {
            self.0.remove(self.0.iter().rposition(|old| !old.holds).unwrap_or(KEPT - 1));
        }
        self.0.push_front(change.clone());
        change
    }

    /// As `push`, but it replaces the earlier change to the same setting.
    pub(crate) fn replace(&mut self, change: Change) {
        let Change { number, difference, .. } = self.push(change);
        self.0.retain(|old| old.number == number || old.difference.setting != difference.setting);
    }

    /// Notes that a change no longer holds, because it `is_undone` or because a later one has replaced it.
    pub(crate) fn end(&mut self, number: u64, is_undone: bool) {
        if let Some(change) = self.0.iter_mut().find(|change| change.number == number) {
            (change.holds, change.is_undone) = (false, is_undone);
        }
    }

    pub(crate) fn recent(&self) -> Vec<Change> {
        self.0.iter().cloned().collect()
    }
}
