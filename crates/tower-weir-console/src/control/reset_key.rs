//! Forgetting what one key has spent.

use std::net::IpAddr;

use serde::Deserialize;
use tower_weir::{Key, RateLimitLayer, key};

use super::Difference;
use crate::layers::Layers;
use crate::problem::Problem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    id: Option<String>,
    text: Option<String>,
    address: Option<String>,
}

pub(super) async fn reset(layer: &RateLimitLayer, layers: &Layers, which: Which) -> Result<Difference, Problem> {
    let key = match which {
        Which { id: Some(id), text: None, address: None } => listed(layer, layers, &id)?,
        Which { id: None, text: Some(text), address: None } => Key::from(text),
        Which { id: None, text: None, address: Some(address) } => of_address(&address).ok_or_else(|| {
            let mend = "write it as 203.0.113.7, 2001:db8::1 or 2001:db8::/56";
            Problem::invalid(format_args!("address ({address:?}) is not an address; {mend}"))
        })?,
        _ => return Err(Problem::invalid("give exactly one of id, text and address")),
    };
    layer.limiter().reset_async(key).await.map_err(|_| {
        tracing::warn!(layer = layer.name(), key = ?key.to_string(), "the store did not confirm the reset of a key");
        Problem::store_down()
    })?;
    Ok((key.to_string(), "reset".into()))
}

fn listed(layer: &RateLimitLayer, layers: &Layers, id: &str) -> Result<Key, Problem> {
    let mut listed = layers.most_refused_keys(&layer.clone().into()).into_iter().flatten();
    listed.find_map(|(known, key, _)| (known == id).then_some(key)).ok_or_else(|| {
        Problem::not_found(format_args!(
            "id ({id:?}) is not among the most refused keys now; give a text or an address"
        ))
    })
}

/// A prefix is for a layer that groups IPv6 by another than /64.
fn of_address(text: &str) -> Option<Key> {
    let Some((network, bits)) = text.trim().split_once('/') else {
        return text.trim().parse::<IpAddr>().ok().map(Key::from);
    };
    let bits = bits.parse().ok().filter(|bits| *bits <= 128)?;
    Some(key::address().ipv6_prefix(bits).key(IpAddr::V6(network.parse().ok()?)))
}
