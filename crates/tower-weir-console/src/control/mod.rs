//! The controls. Each checks its whole request before it changes anything.

mod difference;
mod limits;
mod queues;

use std::sync::Arc;

use axum::body::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tower_weir::circuit_breaker::CircuitState;
use tower_weir::{AnyLayer, CircuitBreakerLayer, DegradeLayer};

use self::difference::{Sides, around};
use crate::changes::{Change, Difference, MadeBy};
use crate::keys::Keys;
use crate::layers::Entry;
use crate::problem::Problem;
use crate::settings::Setting;
use crate::shared::Shared;
use crate::shown::Shown;
use crate::words::{self, Words};

pub(crate) fn offered_by(shown: &Shown) -> Vec<&'static str> {
    let own: &[_] = match shown.layer() {
        Some(AnyLayer::Degrade(_)) => &[Some("switch")],
        Some(AnyLayer::RateLimit(_)) | None => &[Some("quotas"), shown.keyed_limiter().map(|_| "reset_key")],
        Some(AnyLayer::CircuitBreaker(_)) => &[Some("circuit")],
        Some(AnyLayer::LeakyQueue(_)) => &[Some("rate"), Some("queue")],
        Some(AnyLayer::ConcurrencyLimit(layer)) => {
            &[Some("limit"), layer.limit_per_key().map(|_| "limit_per_key"), (!layer.has_store()).then_some("queue")]
        }
        Some(_) => &[],
    };
    shown.layer().map(|_| "enforcement").into_iter().chain(own.iter().flatten().copied()).collect()
}

pub(crate) async fn apply(shared: Arc<Shared>, id: String, control: String, body: Bytes) -> Result<Change, Problem> {
    let (entry, control) = find(&shared, &id, &control)?;
    let mut reset = None;
    if let Some(keys) = (control == "reset_key").then(|| Keys::of(&entry.shown, &shared.layers)).flatten() {
        let (key, in_vain) = keys.reset(parse(&body)?).await?;
        let after = in_vain.unwrap_or("reset").into();
        let difference = Difference { setting: Setting::new(&id, control), before: key.to_string(), after };
        if in_vain.is_some() {
            return Ok(Change::new(MadeBy::Console, difference));
        }
        reset = Some(difference);
    }
    // New quotas visit every live key, which is too long for a thread that serves requests.
    let change = tokio::task::spawn_blocking(move || {
        let _alone = shared.changing.lock();
        shared.journal.lock().catch_up(&shared.layers);
        match reset {
            Some(reset) => Ok(shared.journal.lock().record(&entry, reset)),
            None => change_setting(&shared, &id, control, &body),
        }
    });
    change.await.map_err(|_| Problem::interrupted())?
}

fn find(shared: &Shared, id: &str, control: &str) -> Result<(Entry, &'static str), Problem> {
    let entry = shared.layers.find(id)?;
    let offered = offered_by(&entry.shown);
    let control = offered.iter().find(|name| **name == control).ok_or_else(|| {
        Problem::not_found(format_args!("{id} has no control {control:?}; it has {}", offered.join(", ")))
    })?;
    Ok((entry, control))
}

fn change_setting(shared: &Shared, id: &str, control: &str, body: &[u8]) -> Result<Change, Problem> {
    // Again, because a reload can replace the layer while a change waits for its turn.
    let (entry, control) = find(shared, id, control)?;
    let (plan, (before, after)) = match (&entry.shown, control) {
        (Shown::Layer(AnyLayer::RateLimit(layer)), "quotas") => limits::set_quotas(layer.limiter(), parse(body)?)?,
        (Shown::Layer(AnyLayer::ConcurrencyLimit(layer)), "limit_per_key") => {
            limits::set_limit_per_key(layer, parse(body)?)?
        }
        (Shown::Layer(layer), _) => (None, set(layer, control, body)?),
        (Shown::Limiter(limiter), _) => limits::set_quotas(limiter, parse(body)?)?,
    };
    let difference = Difference { setting: Setting { plan, ..Setting::new(id, control) }, before, after };
    Ok(match difference.before == difference.after {
        true => Change::new(MadeBy::Console, difference),
        false => shared.journal.lock().record(&entry, difference),
    })
}

fn set(layer: &AnyLayer, control: &str, body: &[u8]) -> Result<Sides, Problem> {
    match (layer, control) {
        (AnyLayer::Degrade(layer), "switch") => set_switch(layer, parse(body)?),
        (AnyLayer::CircuitBreaker(layer), "circuit") => set_circuit(layer, parse(body)?),
        (AnyLayer::LeakyQueue(layer), "rate") => limits::set_rate(layer, parse(body)?),
        (AnyLayer::LeakyQueue(layer), "queue") => queues::set_leaky(layer, &parse(body)?),
        (AnyLayer::ConcurrencyLimit(layer), "limit") => limits::set_limit(layer, parse(body)?),
        (AnyLayer::ConcurrencyLimit(layer), "queue") => queues::set_for_slots(layer, &parse(body)?),
        _ => set_enforcement(layer, parse(body)?),
    }
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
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

fn set_enforcement(layer: &AnyLayer, new: NewEnforcement) -> Result<Sides, Problem> {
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

fn set_switch(layer: &DegradeLayer, new: NewSwitch) -> Result<Sides, Problem> {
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

fn set_circuit(layer: &CircuitBreakerLayer, new: NewCircuit) -> Result<Sides, Problem> {
    const ORDERS: Words<fn(&CircuitBreakerLayer)> = Words(&[
        ("forced_open", CircuitBreakerLayer::force_open),
        ("forced_closed", CircuitBreakerLayer::force_closed),
        ("reset", CircuitBreakerLayer::reset),
    ]);
    // Resetting a closed circuit still forgets its failures, and resets the circuits of its keys.
    let remembers = layer.pressure().level() > 0.0 || layer.stats().keys > 0;
    let only_forgets = remembers && new.circuit == "reset" && layer.state() == CircuitState::Closed;
    let order = || ORDERS.parse("circuit", &new.circuit).map(|order| order(layer));
    let (before, after) = around(|| words::CIRCUIT.word(layer.state()), order)?;
    Ok((before, if only_forgets { "reset".into() } else { after }))
}
