//! The status document. Its fields are public API: add to them, and never rename one.

mod fleet;
mod kinds;
mod pressure;
mod rate_limit;

use std::collections::BTreeMap;

use serde::Serialize;
use tower_weir::{AnyLayer, Enforcement, Key, Reason, Stats};

use self::kinds::OfItsKind;
use crate::changes::Change;
use crate::layers::{Entry, Layers};
use crate::shared::Shared;
use crate::shown::Shown;
use crate::source::PolicyStatus;
use crate::{control, words};

#[derive(Serialize)]
pub(crate) struct Status {
    title: String,
    read_only: bool,
    started_unix_seconds: f64,
    uptime_seconds: f64,
    policies: Vec<PolicyStatus>,
    layers: Vec<Layer>,
    changes: Vec<Change>,
    program_changes: Vec<Change>,
}

#[derive(Serialize)]
struct Layer {
    id: String,
    stack: String,
    kind: &'static str,
    name: String,
    controls: Vec<&'static str>,
    enforcement: &'static str,
    pressure: f64,
    admitted: u64,
    refused: u64,
    refused_by_reason: BTreeMap<&'static str, u64>,
    would_refuse: u64,
    degraded: u64,
    waited: u64,
    waited_seconds: f64,
    waiting: usize,
    keys: usize,
    most_refused_keys: Option<Vec<Counted>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refused_keys: Option<Vec<RefusedLately>>,
    #[serde(flatten)]
    of_its_kind: OfItsKind,
}

#[derive(Serialize)]
struct Counted {
    id: String,
    key: String,
    count: u64,
}

#[derive(Serialize)]
struct RefusedLately {
    #[serde(flatten)]
    total: Counted,
    recent: u64,
    seconds_ago: f64,
    in_shadow: bool,
}

impl Status {
    pub(crate) async fn of(shared: &Shared) -> Self {
        // First, so that all else is read at one moment.
        let in_fleet = fleet::slots_in_use(&shared.layers.current()).await;
        // A change can take a while, and the next reading catches up as well.
        if let Some(_no_change) = shared.changing.try_lock() {
            shared.journal.lock().catch_up(&shared.layers);
        }
        let entries = shared.layers.current();
        let layer = |entry: &Entry| Layer::of(entry, &entries, in_fleet.get(&entry.id).copied(), shared);
        let [changes, program_changes] = {
            let journal = shared.journal.lock();
            [journal.changes.recent(), journal.program_changes.recent()]
        };
        Self {
            title: shared.title.clone(),
            read_only: shared.token.is_none(),
            started_unix_seconds: shared.started_unix_seconds,
            policies: shared.layers.policies().into_values().collect(),
            layers: entries.iter().map(layer).collect(),
            uptime_seconds: shared.started.elapsed().as_secs_f64(),
            changes,
            program_changes,
        }
    }
}

impl Layer {
    fn of(entry: &Entry, all: &[Entry], in_fleet: Option<usize>, shared: &Shared) -> Self {
        let (Entry { id, stack, shown, is_ambiguous, .. }, layers) = (entry, &shared.layers);
        let stats: Stats = match shown {
            Shown::Layer(layer) => layer.stats(),
            Shown::Limiter(limiter) => limiter.stats(),
        };
        let by_reason = Reason::ALL.iter().map(|&reason| (reason.as_str(), stats.refused_for(reason)));
        let lists_keys = layers.listed_keys > 0;
        let has_keys = shown.limiter().is_none() || shown.keyed_limiter().is_some();
        Self {
            id: id.clone(),
            stack: stack.clone(),
            kind: shown.kind(),
            name: shown.name().into(),
            controls: if shared.token.is_none() || *is_ambiguous { Vec::new() } else { control::offered_by(shown) },
            enforcement: words::ENFORCEMENT.word(shown.layer().map_or(Enforcement::Enforce, AnyLayer::enforcement)),
            pressure: shown.layer().map_or(0.0, |layer| layer.pressure().level()),
            admitted: stats.admitted,
            refused: stats.refused,
            refused_by_reason: by_reason.filter(|&(_, count)| count > 0).collect(),
            would_refuse: stats.would_refuse,
            degraded: stats.degraded,
            waited: stats.waited,
            waited_seconds: stats.wait_time.as_secs_f64(),
            waiting: stats.waiting,
            keys: stats.keys,
            most_refused_keys: lists_keys.then(|| most_refused(shown, layers)),
            refused_keys: (lists_keys && has_keys).then(|| refused_lately(shown, layers)),
            of_its_kind: OfItsKind::of(shown, &stats, all, in_fleet, lists_keys),
        }
    }
}

fn counted(layers: &Layers, key: Key, count: u64) -> Counted {
    Counted { id: layers.id_of(key), key: key.to_string(), count }
}

fn most_refused(shown: &Shown, layers: &Layers) -> Vec<Counted> {
    let keys = shown.layer().into_iter().flat_map(AnyLayer::most_refused_keys);
    keys.take(layers.listed_keys).map(|(key, count)| counted(layers, key, count)).collect()
}

fn refused_lately(shown: &Shown, layers: &Layers) -> Vec<RefusedLately> {
    let keys = shown.layer().into_iter().flat_map(AnyLayer::refused_keys).take(layers.listed_keys);
    keys.map(|its| RefusedLately {
        total: counted(layers, its.key(), its.total()),
        recent: its.recent(),
        seconds_ago: its.since_last().as_secs_f64(),
        in_shadow: its.in_shadow(),
    })
    .collect()
}
