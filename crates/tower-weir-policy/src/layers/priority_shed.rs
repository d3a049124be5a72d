//! The table `priority_shed`.

use toml::de::DeValue;
use tower_weir::priority_shed::PriorityShedBuilder as B;
use tower_weir::{Priority, PriorityShedLayer};

use super::common::{PRIORITIES, Site};
use super::shapes::GUARANTEE;
use crate::document::Described;
use crate::error::Problem;
use crate::registry::registered;
use crate::syntax::{Read, Value, choice, duration, share};

pub(super) fn make(site: &Site<'_>) -> Result<Described, Problem> {
    const PRESSURE: &str = "sheds under pressure from {}";
    let mut settings = site.settings(PriorityShedLayer::builder(), "sheds or serves each {} as a whole");
    if site.field("pressure").value.is_none() {
        let own = site.pressures.of_stack(site.entry.stack).ok_or_else(|| {
            let mend = "add a leaky_queue or a concurrency_limit to its stack, or name a pressure";
            site.entry.table.problem(format_args!("priority_shed has no pressure to act on; {mend}"))
        });
        settings = settings.apply(own, B::pressure, PRESSURE);
    }
    let settings = settings
        .each("pressure", |value| site.pressures.read(value), B::pressure, PRESSURE)
        .set(
            "classify",
            registered(&site.registry.priorities, "priority"),
            |builder, classify| builder.classify(move |head| classify(head)),
            "takes priorities from {}",
        )
        .set("rotation", duration, B::rotation, "gives every user a turn within {}")
        .several(
            "guarantee",
            Value::entries,
            guarantee,
            |builder, (priority, share)| builder.guarantee(priority, share),
            "keeps {} priority",
        );
    site.make(site.dated(settings, B::starting_at), "refuses the least important requests first")
}

fn guarantee(entry: Value<'_>) -> Read<(Priority, f64)> {
    let name = DeValue::String(entry.key.into());
    let (priority, priority_words) = choice(PRIORITIES)(Value { key: "a priority", at: entry.at, toml: &name })
        .map_err(|problem| entry.problem(format_args!("{}; write it as in guarantee = {GUARANTEE}", problem.cause)))?;
    let (share, share_words) = share(entry)?;
    Ok(((priority, share), format!("{share_words} of what is served for {priority_words}")))
}
