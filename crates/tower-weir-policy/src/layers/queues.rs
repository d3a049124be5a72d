//! The tables `leaky_queue` and `concurrency_limit`.

use std::time::Duration;

use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::leaky_queue::LeakyQueueBuilder;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, LeakyQueueLayer, QueueOrder};

use super::common::{Site, WHEN_KEY_MISSING};
use super::rate_limit::{WHEN_STORE_DOWN, named_store};
use super::shapes::{ADAPTIVE, RATE};
use crate::document::Described;
use crate::error::{Problem, quoted};
use crate::registry::registered;
use crate::syntax::{Read, Settings, Value, choice, duration, whole};

const ORDERS: &[(&str, QueueOrder, &str)] = &[
    ("arrival", QueueOrder::Arrival, "serves the oldest waiter first"),
    ("adaptive", QueueOrder::Adaptive, "serves the newest waiter first while a queue stands"),
];
const ADAPTS: &str = "finds the backend's capacity by itself";

/// The keys that both tables have.
macro_rules! queue_settings {
    ($settings:expr, $site:expr, $builder:ident) => {
        $settings
            .set("order", choice(ORDERS), $builder::order, "{}")
            .set("max_keys", whole, $builder::max_keys, "tracks at most {} keys")
            .set("when_key_missing", choice(WHEN_KEY_MISSING), $builder::when_key_missing, "{}")
            .set(
                "priority",
                registered(&$site.registry.priorities, "priority"),
                |builder, priority| builder.priority(move |head| priority(head)),
                "takes priorities from {}",
            )
            .set(
                "deadline",
                registered(&$site.registry.deadlines, "deadline"),
                |builder, deadline| builder.deadline(move |head| deadline(head)),
                "takes deadlines from {}",
            )
    };
}

pub(super) fn leaky_queue(site: &Site<'_>) -> Result<Described, Problem> {
    type B = LeakyQueueBuilder;
    let settings = site
        .settings(LeakyQueueLayer::builder(), "has a rate and a queue for each {}")
        .require(site.field("rate").needed(RATE).map(drop))
        .set("rate", rate, |builder, (count, period)| builder.rate(count, period), "lets out {}")
        .set("without_delay", whole, B::without_delay, "lets {} through at once when idle")
        .set("capacity", whole, B::capacity, "lets up to {} wait")
        .set("max_wait", duration, B::max_wait, "keeps none waiting for over {}")
        .set("max_waiting", whole, B::max_waiting, "lets up to {} wait over all keys");
    site.make(queue_settings!(settings, site, B), "lets requests out at a steady rate")
}

pub(super) fn rate(table: Value<'_>) -> Read<(u64, Duration)> {
    let [count, per] = table.fields(["count", "per"])?;
    let (count, (period, words)) = (whole(count.needed("500")?)?.0, duration(per.needed("\"1s\"")?)?);
    Ok(((count, period), format!("{count} per {words}")))
}

pub(super) fn concurrency_limit(site: &Site<'_>) -> Result<Described, Problem> {
    type B = ConcurrencyLimitBuilder;
    let settings = site.settings(ConcurrencyLimitLayer::builder(), "takes turns for each {}");
    let settings = match site.field("limit").value.filter(|limit| !limit.toml.is_integer()) {
        None => settings.set("limit", whole, B::limit, "runs at most {} at once"),
        Some(word) => {
            let read = choice(&[("adaptive", Adaptive::default(), "")])(word).map_err(|_| {
                word.expected(format_args!("a whole number without quotes, \"adaptive\", or adaptive = {ADAPTIVE}"))
            });
            match site.field("adaptive").value {
                Some(_) => settings.allow("limit").require(read.map(drop)),
                None => settings.allow("limit").apply(read, B::adaptive, ADAPTS),
            }
        }
    };
    let settings = settings
        .set("adaptive", adaptive, B::adaptive, "{}")
        .set("limit_per_key", whole, B::limit_per_key, "lets one key have at most {} running or waiting")
        .set("queue", queue, |builder, (capacity, max_wait)| builder.queue(capacity, max_wait), "lets up to {}")
        .set("hold_through_body", duration, B::hold_through_body, "keeps a slot while the body streams, for up to {}")
        .flag("hold_through_upgrade", B::hold_through_upgrade, "lets a handler keep a slot for an upgraded connection")
        .several("plan", Value::entries, plan, |builder, (name, limit)| builder.plan(name, limit), "{}")
        .set(
            "plan_fn",
            registered(&site.registry.plan_fns, "plan_fn"),
            |builder, plan| builder.plan_fn(move |head| plan(head)),
            "takes each request's plan from {}",
        );
    // Never the default store, which would turn every limit for one process into one for the fleet.
    let settings = match site.field("store").value.map(|name| named_store(site, name)) {
        None | Some(Ok((None, _))) => settings,
        Some(Ok((Some(store), words))) => settings.apply(Ok((store, words)), B::store, "shares its slots in {}"),
        Some(Err(problem)) => settings.require(Err(problem)),
    };
    let settings = settings
        .allow("store")
        .set("store_timeout", duration, B::store_timeout, "waits up to {} for its store")
        .set("when_store_down", choice(WHEN_STORE_DOWN), B::when_store_down, "{} while its store is down")
        .set("lease_time", duration, B::lease_time, "frees a dead process's slots within {}");
    let settings = site.dated(settings, B::starting_at);
    site.make(queue_settings!(settings, site, B), "caps how many requests run at once")
}

fn plan(entry: Value<'_>) -> Read<(&str, usize)> {
    let (limit, _) = whole(entry)?;
    Ok(((entry.key, limit), format!("lets a key on the plan {} have at most {limit}", quoted(entry.key))))
}

fn adaptive(table: Value<'_>) -> Read<Adaptive> {
    let (adaptive, words) = Settings::new(table, Adaptive::default())
        .set("aimd", duration, |_, too_slow| Adaptive::aimd(too_slow), ", backing off when a call takes over {}")
        .set("initial", whole, Adaptive::initial, ", starting at {}")
        .set("min", whole, Adaptive::min, ", never below {}")
        .set("max", whole, Adaptive::max, ", never above {}")
        .finish()?;
    Ok((adaptive, format!("{ADAPTS}{}", words.concat())))
}

fn queue(table: Value<'_>) -> Read<(usize, Duration)> {
    let [capacity, max_wait] = table.fields(["capacity", "max_wait"])?;
    let (capacity, (max_wait, words)) = (whole(capacity.needed("256")?)?.0, duration(max_wait.needed("\"200ms\"")?)?);
    Ok(((capacity, max_wait), format!("{capacity} wait, for up to {words}")))
}
