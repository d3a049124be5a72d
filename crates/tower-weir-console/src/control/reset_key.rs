//! Forgetting what one key has spent.

use std::net::IpAddr;

use serde::Deserialize;
use tower_weir::{Key, RateLimitLayer, RateLimiter, key};

use super::difference::Difference;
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
        Which { id: None, text: Some(text), address: None } => layer.limiter().key(text),
        Which { id: None, text: None, address: Some(address) } => of_address(layer.limiter(), address.trim())
            .ok_or_else(|| {
                let mend = "write it as 203.0.113.7, 2001:db8::1 or 2001:db8::/56";
                Problem::invalid(format_args!("address ({address:?}) is not an address of one client; {mend}"))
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

/// A prefix is how the list shows an IPv6 client. `None` for one that covers several of the limiter's keys.
fn of_address(limiter: &RateLimiter, text: &str) -> Option<Key> {
    let Some((network, bits)) = text.split_once('/') else {
        return Some(limiter.key(text.parse::<IpAddr>().ok()?));
    };
    let range = key::range(text).ok()?;
    let as_listed = key::address().ipv6_prefix(bits.parse().ok()?).key(IpAddr::V6(network.parse().ok()?));
    match limiter.key(range) {
        client if client != range => Some(client),
        // Where code makes the keys, the limiter cannot know their prefix.
        _ => (limiter.key(as_listed) == as_listed).then_some(as_listed),
    }
}
