//! The controls. Each checks its whole request before it changes anything.

mod difference;
mod limits;
mod reset_key;

use std::sync::Arc;

use axum::body::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tower_weir::{AnyLayer, CircuitBreakerLayer, DegradeLayer};

use self::difference::{Difference, around};
use crate::changes::Change;
use crate::layers::Entry;
use crate::problem::Problem;
use crate::shared::Shared;
use crate::words::{self, Words};

pub(crate) fn offered_by(layer: &AnyLayer) -> &'static [&'static str] {
    match layer {
        AnyLayer::Degrade(_) => &["enforcement", "switch"],
        AnyLayer::RateLimit(layer) if layer.is_keyed() => &["enforcement", "quotas", "reset_key"],
        AnyLayer::RateLimit(_) => &["enforcement", "quotas"],
        AnyLayer::CircuitBreaker(_) => &["enforcement", "circuit"],
        AnyLayer::LeakyQueue(_) => &["enforcement", "rate"],
        AnyLayer::ConcurrencyLimit(_) => &["enforcement", "limit"],
        _ => &["enforcement"],
    }
}

pub(crate) async fn apply(shared: Arc<Shared>, id: String, control: String, body: Bytes) -> Result<Change, Problem> {
    let entry = find(&shared, &id)?;
    let offered = offered_by(&entry.layer);
    let control = *offered.iter().find(|name| **name == control).ok_or_else(|| {
        Problem::not_found(format_args!("{id} has no control {control:?}; it has {}", offered.join(", ")))
    })?;
    if let (AnyLayer::RateLimit(layer), "reset_key") = (&entry.layer, control) {
        let (before, after) = reset_key::reset(layer, &shared.layers, parse(&body)?).await?;
        return Ok(shared.changes.record(&id, control, before, after));
    }
    // New quotas visit every live key, which is too long for a thread that serves requests.
    let change = tokio::task::spawn_blocking(move || {
        let _alone = shared.changing.lock();
        let (before, after) = set(&entry.layer, control, &body)?;
        Ok(shared.changes.record(&id, control, before, after))
    });
    change.await.map_err(|_| Problem::interrupted())?
}

fn find(shared: &Shared, id: &str) -> Result<Entry, Problem> {
    match shared.layers.current().into_iter().find(|entry| entry.id == id) {
        None => Err(Problem::not_found(format_args!(
            "no layer has the id {id:?}; api/v1/status lists the ids, and a reload may have removed this one"
        ))),
        Some(entry) if entry.is_ambiguous => Err(Problem::conflict(format_args!(
            "{id} cannot be told from another layer of the same stack, kind and name; give each a name of its own"
        ))),
        Some(entry) => Ok(entry),
    }
}

fn set(layer: &AnyLayer, control: &str, body: &[u8]) -> Result<Difference, Problem> {
    match (layer, control) {
        (AnyLayer::Degrade(layer), "switch") => set_switch(layer, parse(body)?),
        (AnyLayer::RateLimit(layer), "quotas") => limits::set_quotas(layer, parse(body)?),
        (AnyLayer::CircuitBreaker(layer), "circuit") => set_circuit(layer, parse(body)?),
        (AnyLayer::LeakyQueue(layer), "rate") => limits::set_rate(layer, parse(body)?),
        (AnyLayer::ConcurrencyLimit(layer), "limit") => limits::set_limit(layer, parse(body)?),
        _ => set_enforcement(layer, parse(body)?),
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    // serde would also fill a struct from a list, by position.
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid("the body is not a JSON object"));
    }
    let mut json = serde_json::Deserializer::from_slice(body);
    let request = serde_path_to_error::deserialize(&mut json).map_err(Problem::invalid)?;
    json.end().map(|()| request).map_err(Problem::invalid)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewEnforcement {
    enforcement: String,
}

fn set_enforcement(layer: &AnyLayer, new: NewEnforcement) -> Result<Difference, Problem> {
    around(
        || words::ENFORCEMENT.word(layer.enforcement()),
        || words::ENFORCEMENT.parse("enforcement", &new.enforcement).map(|new| layer.set_enforcement(new)),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSwitch {
    switch: String,
}

fn set_switch(layer: &DegradeLayer, new: NewSwitch) -> Result<Difference, Problem> {
    around(
        || words::SWITCH.word(layer.switch()),
        || words::SWITCH.parse("switch", &new.switch).map(|new| layer.set_switch(new)),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewCircuit {
    circuit: String,
}

fn set_circuit(layer: &CircuitBreakerLayer, new: NewCircuit) -> Result<Difference, Problem> {
    const ORDERS: Words<fn(&CircuitBreakerLayer)> = Words(&[
        ("forced_open", CircuitBreakerLayer::force_open),
        ("forced_closed", CircuitBreakerLayer::force_closed),
        ("reset", CircuitBreakerLayer::reset),
    ]);
    around(|| words::CIRCUIT.word(layer.state()), || ORDERS.parse("circuit", &new.circuit).map(|order| order(layer)))
}
