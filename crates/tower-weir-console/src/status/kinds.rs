//! The fields that only some kinds of layer have.

use std::collections::BTreeMap;

use serde::Serialize;
use tower_weir::{AnyLayer, Priority, Stats, custom};

use super::pressure::{self, Part};
use super::rate_limit::{RateLimit, Store};
use crate::layers::Entry;
use crate::shown::Shown;
use crate::words;

const MAX_FIGURES: usize = 16;

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum OfItsKind {
    Degrade {
        switch: &'static str,
        is_degraded: bool,
        cached_bytes: u64,
        merged: u64,
        pressure_from: Vec<Part>,
    },
    RateLimit(RateLimit),
    PriorityShed {
        shed: BTreeMap<&'static str, u64>,
        would_shed: BTreeMap<&'static str, u64>,
        pressure_from: Vec<Part>,
    },
    CircuitBreaker {
        circuit: &'static str,
    },
    LeakyQueue {
        rate: Rate,
        capacity: usize,
        max_wait_seconds: f64,
    },
    ConcurrencyLimit {
        in_flight: usize,
        in_flight_in_fleet: Option<usize>,
        limit: Option<usize>,
        is_adaptive: bool,
        limit_per_key: Option<usize>,
        limit_per_key_by_plan: BTreeMap<String, usize>,
        capacity: usize,
        max_wait_seconds: f64,
        #[serde(flatten)]
        store: Store,
    },
    Outbound {
        endpoints: usize,
        throttled_endpoints: usize,
        cutoff: f64,
    },
    Custom {
        custom_kind: &'static str,
        figures: Vec<Figure>,
        pressure_from: Vec<Part>,
    },
    Nothing {},
}

#[derive(Serialize)]
pub(super) struct Rate {
    count: u64,
    period_seconds: f64,
}

#[derive(Serialize)]
pub(super) struct Figure {
    name: &'static str,
    label: &'static str,
    value: f64,
    is_flag: bool,
}

impl OfItsKind {
    pub(super) fn of(shown: &Shown, stats: &Stats, all: &[Entry], in_fleet: Option<usize>, shows_keys: bool) -> Self {
        let layer = match shown {
            Shown::Layer(layer) => layer,
            Shown::Limiter(limiter) => return Self::RateLimit(RateLimit::of(limiter, stats, shows_keys)),
        };
        let pressure_from = || pressure::parts(&layer.pressure(), all);
        match layer {
            AnyLayer::Degrade(layer) => Self::Degrade {
                switch: words::SWITCH.word(layer.switch()),
                is_degraded: layer.is_degraded(),
                cached_bytes: stats.cached_bytes,
                merged: stats.merged,
                pressure_from: pressure_from(),
            },
            AnyLayer::RateLimit(layer) => Self::RateLimit(RateLimit::of(layer.limiter(), stats, shows_keys)),
            AnyLayer::PriorityShed(_) => Self::PriorityShed {
                shed: by_priority(|priority| stats.shed_at(priority)),
                would_shed: by_priority(|priority| stats.would_shed_at(priority)),
                pressure_from: pressure_from(),
            },
            AnyLayer::CircuitBreaker(layer) => Self::CircuitBreaker { circuit: words::CIRCUIT.word(layer.state()) },
            AnyLayer::LeakyQueue(layer) => {
                let (count, period) = layer.rate();
                Self::LeakyQueue {
                    rate: Rate { count, period_seconds: period.as_secs_f64() },
                    capacity: layer.capacity(),
                    max_wait_seconds: layer.max_wait().as_secs_f64(),
                }
            }
            AnyLayer::ConcurrencyLimit(layer) => {
                let (capacity, max_wait) = layer.queue();
                Self::ConcurrencyLimit {
                    in_flight: stats.in_flight,
                    in_flight_in_fleet: in_fleet,
                    limit: stats.limit,
                    is_adaptive: layer.is_adaptive(),
                    limit_per_key: layer.limit_per_key(),
                    limit_per_key_by_plan: layer.plans().map(|(name, limit)| (name.into(), limit)).collect(),
                    capacity,
                    max_wait_seconds: max_wait.as_secs_f64(),
                    store: Store::of(layer.has_store(), stats),
                }
            }
            AnyLayer::Outbound(layer) => {
                let cutoffs = layer.cutoffs();
                Self::Outbound {
                    endpoints: cutoffs.len(),
                    throttled_endpoints: cutoffs.iter().filter(|cutoff| **cutoff > 0.0).count(),
                    cutoff: cutoffs.last().copied().unwrap_or_default(),
                }
            }
            AnyLayer::Custom(layer) => Self::Custom {
                custom_kind: layer.kind(),
                figures: layer.figures().iter().take(MAX_FIGURES).map(Figure::of).collect(),
                pressure_from: pressure_from(),
            },
            _ => Self::Nothing {},
        }
    }
}

impl Figure {
    fn of(figure: &custom::Figure) -> Self {
        Self { name: figure.name(), label: figure.label(), value: figure.value(), is_flag: figure.is_flag() }
    }
}

/// The counts that are above 0.
fn by_priority(count: impl Fn(Priority) -> u64) -> BTreeMap<&'static str, u64> {
    words::PRIORITY.0.iter().map(|&(word, priority)| (word, count(priority))).filter(|&(_, count)| count > 0).collect()
}
