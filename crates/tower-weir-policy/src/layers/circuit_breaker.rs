//! The table `circuit_breaker`.

use tower_weir::CircuitBreakerLayer;
use tower_weir::circuit_breaker::CircuitBreakerBuilder as B;

use super::common::{Site, WHEN_KEY_MISSING};
use crate::document::Described;
use crate::error::Problem;
use crate::registry::registered;
use crate::syntax::{choice, duration, share, whole};

pub(super) fn make(site: &Site<'_>) -> Result<Described, Problem> {
    let one_window = match site.field("count_window").value.and(site.field("time_window").value) {
        Some(window) => Err(window.problem("time_window is given beside count_window; keep one of them")),
        None => Ok(()),
    };
    let settings = site
        .settings(CircuitBreakerLayer::builder(), "has a circuit for each {}")
        .require(one_window)
        .set("count_window", whole, B::count_window, "judges by the last {} calls")
        .set("time_window", duration, B::time_window, "judges by the calls of the last {}")
        .set("minimum_calls", whole, B::minimum_calls, "judges only once it has seen {} calls")
        .set("failure_rate", share, B::failure_rate, "opens when {} of calls fail")
        .set("slow_call", duration, B::slow_call, "takes a call of over {} as slow")
        .set("slow_call_rate", share, B::slow_call_rate, "opens when {} of calls are slow")
        .set("consecutive_failures", whole, B::consecutive_failures, "opens after {} failures in a row")
        .set("timeout", duration, B::timeout, "gives up on a call after {}")
        .flag("count_pushback", B::count_pushback, "counts a refusal that says when to come back as a failure")
        .flag("judge_body", B::judge_body, "counts a response body that breaks as a failure")
        .set("open_for", duration, B::open_for, "stays open for {}")
        .set("max_open_for", duration, B::max_open_for, "doubles the open time when probes fail, up to {}")
        .set("jitter", share, B::jitter, "lengthens the open time at random by up to {}")
        .set("probes", whole, B::probes, "probes with {} calls")
        .set("ramp_up", duration, B::ramp_up, "returns to full traffic over {}")
        .set("max_keys", whole, B::max_keys, "keeps at most {} circuits")
        .set("when_key_missing", choice(WHEN_KEY_MISSING), B::when_key_missing, "{}")
        .set(
            "classify",
            registered(&site.registry.outcomes, "outcome"),
            |builder, classify| builder.classify(move |reply| classify(reply)),
            "judges replies with {}",
        )
        .each(
            "on_state_change",
            registered(&site.registry.listeners, "on_state_change"),
            |builder, listener| builder.on_state_change(move |change| listener(change)),
            "tells {} of each change",
        );
    site.make(settings, "stops calling a backend that is failing")
}
