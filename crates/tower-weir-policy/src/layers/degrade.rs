//! The table `degrade`.

use http::Response;
use tower_weir::degrade::{Cause, DegradeBuilder as B};
use tower_weir::{DegradeLayer, Reason};

use super::common::{PRIORITIES, Site};
use crate::document::Described;
use crate::error::Problem;
use crate::registry::registered;
use crate::rehearsal::Event;
use crate::syntax::{choice, duration, header, whole};

pub(super) fn make(site: &Site<'_>) -> Result<Described, Problem> {
    let settings = site
        .settings(DegradeLayer::builder(), "keeps last good replies for each {}")
        .each("pressure", |value| site.pressures.read(value), B::pressure, "steps aside under pressure from {}")
        .set("grade", choice(PRIORITIES), B::grade, "is a feature of {} importance")
        .set("min_stay", duration, B::min_stay, "returns once the pressure has been low for {}")
        .set("time_budget", duration, B::time_budget, "steps in when a reply takes over {}")
        .set("last_good", duration, B::last_good, "replays the last good reply until it is {} old")
        .set("cache_bytes", whole, B::cache_bytes, "keeps at most {} bytes of replies")
        .set("max_body_bytes", whole, B::max_body_bytes, "keeps no body over {} bytes")
        .each("credential_header", header, B::credential_header, "takes the header {} for a credential")
        .each("non_credential_header", header, B::non_credential_header, "does not take the header {} for a credential")
        .flag("merge_reads", B::merge_reads, "makes one call for identical GETs that overlap")
        .set("max_followers", whole, B::max_followers, "lets at most {} requests wait for another's reply")
        .set("max_follower_wait", duration, B::max_follower_wait, "lets a request wait {} for another's reply")
        .set(
            "fallback",
            registered(&site.registry.fallbacks, "fallback"),
            |builder, fallback| builder.async_fallback(move |parts, cause| fallback(parts, cause)),
            "falls back on {}",
        )
        .set(
            "grpc_fallback",
            registered(&site.registry.grpc_fallbacks, "grpc_fallback"),
            |builder, fallback| builder.async_grpc_fallback(move |parts, cause| fallback(parts, cause)),
            "falls back on {} for gRPC",
        )
        .set(
            "fallback_reads",
            |list| list.list(header).map(|(headers, words)| (headers, words.join(", "))),
            B::fallback_reads,
            "shows fallbacks only the headers [{}]",
        );
    let has_answer = ["fallback", "grpc_fallback", "last_good"].into_iter().any(|key| site.field(key).value.is_some());
    let settings = match site.registry.rehearsal.as_ref().filter(|_| has_answer) {
        Some(rehearsal) => settings.adjust(|builder| answering(builder, rehearsal.listener_of(site.entry.position))),
        None => settings,
    };
    site.make(settings, "lets the feature step aside")
}

/// The layer gives up on a slow call only if it has an answer. A rehearsal has no real one, and counts these as refusals.
fn answering(builder: B, tell: impl Fn(Event) + Send + Sync + 'static) -> B {
    builder.fallback(move |_, cause| {
        let reason = match cause {
            Cause::Slow => Reason::TimedOut,
            Cause::Pressure | Cause::SwitchedOff => Reason::SwitchedOff,
            _ => return None,
        };
        tell(Event::Refused(reason));
        Some(Response::default())
    })
}
