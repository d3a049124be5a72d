//! Whose pressure a layer acts on.

use serde::Serialize;
use tower_weir::{AnyLayer, Pressure};

use crate::layers::Entry;

/// A pressure from the program's own code, or from a layer that is not on show, has neither a layer nor a name.
#[derive(Serialize)]
pub(super) struct Part {
    layer: Option<String>,
    name: Option<String>,
    level: f64,
}

pub(super) fn parts(pressure: &Pressure, entries: &[Entry]) -> Vec<Part> {
    let part = |part: Pressure| {
        let giver = entries.iter().find(|entry| entry.shown.layer().is_some_and(|layer| gives(layer, &part)));
        Part { layer: giver.map(|entry| entry.id.clone()), name: part.name().map(Into::into), level: part.level() }
    };
    pressure.parts().map(part).collect()
}

fn gives(layer: &AnyLayer, part: &Pressure) -> bool {
    let only_acts_on_it = matches!(layer, AnyLayer::PriorityShed(_) | AnyLayer::Degrade(_) | AnyLayer::Custom(_));
    !only_acts_on_it && layer.pressure().includes(part)
}
