//! Reads a trace file.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, advance};

#[derive(Deserialize)]
pub(crate) struct Scenario<Config, Action> {
    pub(crate) name: String,
    pub(crate) config: Config,
    pub(crate) steps: Vec<Step<Action>>,
    #[serde(default)]
    pub(crate) exact_drift_us: u64,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Step<Action> {
    pub(crate) t_us: u64,
    #[serde(flatten)]
    pub(crate) action: Action,
}

impl<Action> Step<Action> {
    /// Moves paused time to this step, exactly: a sleep would round to a millisecond.
    pub(crate) async fn arrive(&self, start: Instant) {
        advance(start + micros(self.t_us) - Instant::now()).await;
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Per {
    Second = 1,
    Minute = 60,
    Hour = 3600,
}

impl Per {
    pub(crate) fn period(self) -> Duration {
        Duration::from_secs(self as u64)
    }
}

pub(crate) fn micros(micros: u64) -> Duration {
    Duration::from_micros(micros)
}

pub(crate) fn load<Config: DeserializeOwned, Action: DeserializeOwned>(file: &str) -> Vec<Scenario<Config, Action>> {
    let folder = std::env::var_os("WEIR_TRACES").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/traces").into());
    let path = PathBuf::from(folder).join(file);
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let scenarios: Result<Vec<_>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    let scenarios = scenarios.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(!scenarios.is_empty(), "{} holds no scenario", path.display());
    scenarios
}
