//! The status document. Its fields are public API: add to them, and never rename one.

use std::collections::BTreeMap;

use serde::Serialize;
use tower_weir::{AnyLayer, Quota, Reason, Stats};

use crate::changes::Change;
use crate::layers::Entry;
use crate::shared::Shared;
use crate::{control, words};

#[derive(Serialize)]
pub(crate) struct Status {
    title: String,
    read_only: bool,
    started_unix_seconds: f64,
    uptime_seconds: f64,
    layers: Vec<Layer>,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Layer {
    id: String,
    stack: String,
    kind: &'static str,
    name: String,
    controls: &'static [&'static str],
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
    most_refused_keys: Option<Vec<RefusedKey>>,
    #[serde(flatten)]
    of_its_kind: OfItsKind,
}

#[derive(Serialize)]
struct RefusedKey {
    id: String,
    key: String,
    count: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum OfItsKind {
    Degrade {
        switch: &'static str,
        is_degraded: bool,
        cached_bytes: u64,
    },
    RateLimit {
        quotas: Vec<QuotaSettings>,
        store_calls: u64,
        store_failures: u64,
        store_is_failing: bool,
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
        limit: Option<usize>,
        is_adaptive: bool,
        limit_per_key: Option<usize>,
        capacity: usize,
        max_wait_seconds: f64,
    },
    Nothing {},
}

#[derive(Serialize)]
struct Rate {
    count: u64,
    period_seconds: f64,
}

#[derive(Serialize)]
struct QuotaSettings {
    algorithm: &'static str,
    count: u64,
    period_seconds: f64,
    burst: Option<u64>,
}

impl Status {
    pub(crate) fn of(shared: &Shared) -> Self {
        Self {
            title: shared.title.clone(),
            read_only: shared.token.is_none(),
            started_unix_seconds: shared.started_unix_seconds,
            layers: shared.layers.current().into_iter().map(|entry| Layer::of(entry, shared)).collect(),
            uptime_seconds: shared.started.elapsed().as_secs_f64(),
            changes: shared.changes.recent(),
        }
    }
}

impl Layer {
    fn of(Entry { id, stack, layer, is_ambiguous }: Entry, shared: &Shared) -> Self {
        let stats = layer.stats();
        let by_reason = Reason::ALL.iter().map(|&reason| (reason.as_str(), stats.refused_for(reason)));
        let listed = |(id, key, count)| RefusedKey { id, key: format!("{key}"), count };
        Self {
            id,
            stack,
            kind: layer.kind(),
            name: layer.name().into(),
            controls: if shared.token.is_none() || is_ambiguous { &[] } else { control::offered_by(&layer) },
            enforcement: words::ENFORCEMENT.word(layer.enforcement()),
            pressure: layer.pressure().level(),
            admitted: stats.admitted,
            refused: stats.refused,
            refused_by_reason: by_reason.filter(|&(_, count)| count > 0).collect(),
            would_refuse: stats.would_refuse,
            degraded: stats.degraded,
            waited: stats.waited,
            waited_seconds: stats.wait_time.as_secs_f64(),
            waiting: stats.waiting,
            keys: stats.keys,
            most_refused_keys: (shared.layers.most_refused_keys(&layer))
                .map(|keys| keys.into_iter().map(listed).collect()),
            of_its_kind: OfItsKind::of(&layer, &stats),
        }
    }
}

impl OfItsKind {
    fn of(layer: &AnyLayer, stats: &Stats) -> Self {
        match layer {
            AnyLayer::Degrade(layer) => Self::Degrade {
                switch: words::SWITCH.word(layer.switch()),
                is_degraded: layer.is_degraded(),
                cached_bytes: stats.cached_bytes,
            },
            AnyLayer::RateLimit(layer) => Self::RateLimit {
                quotas: layer.limiter().quotas().iter().map(QuotaSettings::of).collect(),
                store_calls: stats.store_calls,
                store_failures: stats.store_failures,
                store_is_failing: stats.store_is_failing,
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
                    limit: stats.limit,
                    is_adaptive: layer.is_adaptive(),
                    limit_per_key: layer.limit_per_key(),
                    capacity,
                    max_wait_seconds: max_wait.as_secs_f64(),
                }
            }
            _ => Self::Nothing {},
        }
    }
}

impl QuotaSettings {
    fn of(quota: &Quota) -> Self {
        Self {
            algorithm: words::algorithm(quota),
            count: quota.count(),
            period_seconds: quota.period().as_secs_f64(),
            burst: words::own_burst(quota),
        }
    }
}
