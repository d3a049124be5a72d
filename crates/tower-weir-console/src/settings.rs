//! The settings that the console can change, in words, so that it can tell when something else has changed one.

use std::collections::BTreeMap;

use serde::Serialize;
use tower_weir::AnyLayer;
use tower_weir::circuit_breaker::CircuitState;

use crate::layers::Entry;
use crate::shown::plans_of;
use crate::words;

/// Stands for the layer itself, which a reload can add or remove.
pub(crate) const LAYER: &str = "layer";

/// One setting of one layer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Setting {
    pub(crate) layer: String,
    pub(crate) control: &'static str,
    /// `None` for the default plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<String>,
}

impl Setting {
    pub(crate) fn new(layer: &str, control: &'static str) -> Self {
        Self { layer: layer.into(), control, plan: None }
    }
}

pub(crate) type Settings = BTreeMap<Setting, String>;

pub(crate) fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Settings {
    let mut settings = Settings::new();
    for Entry { id, shown, .. } in entries {
        let of_layer = shown.layer().into_iter().flat_map(of_layer).chain([(LAYER, "present".into())]);
        settings.extend(of_layer.map(|(control, value)| (Setting::new(id, control), value)));
        if let Some(AnyLayer::ConcurrencyLimit(layer)) = shown.layer() {
            let setting = |plan: &str| Setting { plan: Some(plan.into()), ..Setting::new(id, "limit_per_key") };
            settings.extend(layer.plans().map(|(plan, limit)| (setting(plan), limit.to_string())));
        }
        for (place, (name, plan)) in shown.limiter().into_iter().flat_map(plans_of).enumerate() {
            let setting = Setting { plan: (place > 0).then(|| name.into()), ..Setting::new(id, "quotas") };
            settings.insert(setting, words::quotas(&plan.quotas()));
        }
    }
    settings
}

fn of_layer(layer: &AnyLayer) -> Vec<(&'static str, String)> {
    let mut settings = match layer {
        AnyLayer::Degrade(layer) => vec![("switch", words::SWITCH.word(layer.switch()).into())],
        AnyLayer::CircuitBreaker(layer) => match layer.state() {
            forced @ (CircuitState::ForcedOpen | CircuitState::ForcedClosed) => {
                vec![("circuit", words::CIRCUIT.word(forced).into())]
            }
            // The other states follow the traffic.
            _ => vec![("circuit", "not forced".into())],
        },
        AnyLayer::LeakyQueue(layer) => {
            vec![("rate", words::rate(layer.rate())), ("queue", words::queue((layer.capacity(), layer.max_wait())))]
        }
        AnyLayer::ConcurrencyLimit(layer) => vec![
            ("limit", words::limit(layer)),
            ("limit_per_key", words::count(layer.limit_per_key())),
            ("queue", words::queue(layer.queue())),
        ],
        _ => Vec::new(),
    };
    settings.push(("enforcement", words::ENFORCEMENT.word(layer.enforcement()).into()));
    settings
}
