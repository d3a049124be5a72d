//! The tables `inbound` and `outbound`.

use tower_weir::chain::{InboundBuilder, InboundLayer, OutboundBuilder, OutboundLayer};
use tower_weir::key;

use super::common::Site;
use crate::document::Described;
use crate::error::Problem;
use crate::registry::registered;
use crate::syntax::{Read, Value, duration};

pub(super) fn inbound(site: &Site<'_>) -> Result<Described, Problem> {
    let mut settings = site
        .keyless_settings(InboundLayer::builder())
        .each("trust_peers", peer, |builder, peer| builder.trust_peers([peer]), "trusts callers at {}")
        .each(
            "trust_if",
            registered(&site.registry.conditions, "condition"),
            |builder, is_trusted| builder.trust_if(move |head| is_trusted(head)),
            "trusts requests that meet {}",
        )
        .flag("trust_all", InboundBuilder::trust_all, "trusts every caller");
    let mut grants = ["trust_peers", "trust_if", "trust_all"].into_iter().filter_map(|key| site.field(key).value);
    if grants.all(|grant| grant.items().is_empty() || grant.toml.as_bool() == Some(false)) {
        settings = settings.note("trusts nobody");
    }
    let settings = settings.set("time_limit", duration, InboundBuilder::time_limit, "gives each request at most {}");
    site.make(settings, "takes priority and deadline from trusted callers")
}

fn peer(value: Value<'_>) -> Read<&str> {
    let range = value.text("an address, or a range like \"10.0.0.0/8\"")?;
    Ok((range, range.to_owned()))
}

pub(super) fn outbound(site: &Site<'_>) -> Result<Described, Problem> {
    let mut settings = site.settings(OutboundLayer::builder(), "has an endpoint for each {}");
    // Other layers are global unless they are given a key. This one would go by the host.
    if site.field("key").value.is_some() && site.entry.keying.is_none() {
        let global = Ok((key::from_fn(|_| Some(())), String::new()));
        settings = settings.apply(global, OutboundBuilder::key, "takes all hosts for one endpoint");
    }
    let settings = settings
        .flag("third_party", OutboundBuilder::third_party, "calls a third party, which is sent no context")
        .set("max_pause", duration, OutboundBuilder::max_pause, "pauses an endpoint for at most {}");
    site.make(settings, "holds back calls that the server would refuse")
}
