//! The table `rate_limit`.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use tower_weir::rate_limit::{LegacyReset, RateLimitBuilder, WhenFull, WhenStoreDown};
use tower_weir::store::Store;
use tower_weir::{Head, Key, Quota, RateLimitLayer};

use super::common::{Site, WHEN_KEY_MISSING};
use super::quota;
use super::shapes::QUOTAS;
use crate::document::{Described, Keying};
use crate::error::{Problem, quoted, resembling, suggest};
use crate::registry::{Registry, registered};
use crate::rehearsal::Event;
use crate::syntax::{Read, Settings, Value, choice, date, duration, whole};

type B = RateLimitBuilder;

const MEMORY: &str = "memory";

const WHEN_FULL: &[(&str, WhenFull, &str)] =
    &[("refuse", WhenFull::Refuse, "refuses"), ("allow", WhenFull::Allow, "allows")];

pub(super) const WHEN_STORE_DOWN: &[(&str, WhenStoreDown, &str)] = &[
    ("limit_locally", WhenStoreDown::LimitLocally, "limits within this process"),
    ("allow", WhenStoreDown::Allow, "allows everything"),
    ("refuse", WhenStoreDown::Refuse, "refuses everything"),
];

const LEGACY_RESETS: &[(&str, LegacyReset, &str)] = &[
    ("seconds_left", LegacyReset::SecondsLeft, "the seconds left"),
    ("unix_time", LegacyReset::UnixTime, "a Unix time"),
];

pub(super) fn make(site: &Site<'_>) -> Result<Described, Problem> {
    let mut budgets = Budgets { site, quotas: Vec::new(), overridden: HashSet::new() };
    let settings = budgets.read(site.settings(RateLimitLayer::builder(), "has a budget for each {}"));
    let settings = rules(settings, site.registry)
        .set("when_key_missing", choice(WHEN_KEY_MISSING), B::when_key_missing, "{}")
        .set("lockout", duration, B::lockout, "refuses a key for {} once it goes over")
        .set("max_wait", duration, B::max_wait, "holds back a request that will fit within {}")
        .set("max_waiting", whole, B::max_waiting, "holds back at most {} requests")
        .set("max_keys", whole, B::max_keys, "tracks at most {} keys")
        .set("when_full", choice(WHEN_FULL), B::when_full, "{} new keys when its table is full")
        .flag("metered", B::metered, "settles each request at the cost that its handler reports")
        .flag("refund_inner_refusals", B::refund_inner_refusals, "refunds requests that are refused further in")
        .flag("headers_on_admitted", B::headers_on_admitted, "sends RateLimit headers on admitted replies too")
        .set("legacy_headers", choice(LEGACY_RESETS), B::legacy_headers, "sends X-RateLimit headers, with {}")
        .set("starting_at", date, B::starting_at, "takes the date at its start to be {}");

    let (settings, store) = match store(site) {
        Ok((None, _)) => (settings, None),
        Ok((Some(store), words)) => (settings.apply(Ok((store.clone(), words)), B::store, "counts in {}"), Some(store)),
        Err(problem) => (settings.require(Err(problem)), None),
    };
    let settings = match &site.registry.rehearsal {
        None => {
            cpu_clock(settings, site).flag("share_overrides", B::share_overrides, "shares overrides through its store")
        }
        Some(rehearsal) => {
            let tell = rehearsal.listener_of(site.entry.position);
            // The last condition is asked only of the requests that the limit goes on to count.
            let reached = move |_: &Head<'_>| {
                tell(Event::Reached);
                false
            };
            settings.allow("cpu_clock").allow("share_overrides").adjust(|builder| builder.skip_if(reached))
        }
    };
    let settings = site
        .dated(settings, B::starting_at)
        .allow("store")
        .set("store_timeout", duration, B::store_timeout, "waits up to {} for its store")
        .set("when_store_down", choice(WHEN_STORE_DOWN), B::when_store_down, "{} while its store is down")
        .set("prepay", whole, B::prepay, "prepays a busy key's quota in batches of up to {}")
        .set("remember_refusals", duration, B::remember_refusals, "repeats its store's refusals for up to {}");

    site.make_or_blame(settings, "holds callers to a count in a period", |error| match error.setting() {
        "quota" => budgets.unusable(store).or(site.field("quotas").value),
        "plan" | "quotas_for" => budgets.unusable(store),
        _ => None,
    })
}

/// The keys that name closures.
fn rules<'a>(settings: Settings<'a, B>, registry: &Registry) -> Settings<'a, B> {
    let condition = registered(&registry.conditions, "condition");
    settings
        .each("deny_if", &condition, |builder, test| builder.deny_if(move |head| test(head)), "always refuses if {}")
        .each("skip_if", &condition, |builder, test| builder.skip_if(move |head| test(head)), "does not count if {}")
        .set(
            "plan_fn",
            registered(&registry.plan_fns, "plan_fn"),
            |builder, plan| builder.plan_fn(move |head| plan(head)),
            "takes each request's plan from {}",
        )
        .set(
            "quotas_fn",
            registered(&registry.quotas_fns, "quotas_fn"),
            |builder, quotas| builder.quotas_fn(move |head| quotas(head)),
            "takes each caller's own quotas from {}",
        )
        .set(
            "cost",
            registered(&registry.costs, "cost"),
            |builder, cost| builder.cost(move |head| cost(head)),
            "takes each request's cost from {}",
        )
        .set(
            "final_cost",
            registered(&registry.final_costs, "final_cost"),
            |builder, cost| builder.final_cost(move |reply, charged| cost(reply, charged)),
            "corrects the cost with {}",
        )
}

fn store(site: &Site<'_>) -> Read<Option<Arc<dyn Store>>> {
    let Registry { stores, default_store, rehearsal, .. } = site.registry;
    let needs_one = site.field("share_overrides").value.is_some_and(|flag| flag.toml.as_bool() == Some(true));
    let stand_in = || needs_one.then(|| stores.stand_in("default_store", "", "share_overrides", None))?;
    match site.field("store").value {
        Some(name) => named_store(site, name),
        None => {
            Ok((default_store.clone().or_else(stand_in).filter(|_| rehearsal.is_none()), "the default store".into()))
        }
    }
}

/// `None` is this process's memory.
pub(super) fn named_store(site: &Site<'_>, name: Value<'_>) -> Read<Option<Arc<dyn Store>>> {
    let (stores, text) = (&site.registry.stores, name.text("a name that is registered in code")?);
    let store = match stores.get(text) {
        None if text == MEMORY => None,
        Some(store) => Some(store.clone()),
        None => Some(stores.stand_in("store", text, name.key, resembling(text, [MEMORY])).ok_or_else(|| {
            let nearest = suggest(text, stores.names().chain([MEMORY]).collect::<BTreeSet<_>>());
            name.fault(format_args!("which code has not registered with PolicyBuilder::store; {nearest}"))
        })?),
    };
    Ok((store.filter(|_| site.registry.rehearsal.is_none()), format!("the store {}", quoted(text))))
}

#[cfg(feature = "quanta")]
fn cpu_clock<'a>(settings: Settings<'a, B>, _: &Site<'_>) -> Settings<'a, B> {
    settings.flag("cpu_clock", B::cpu_clock, "reads the CPU's clock")
}

#[cfg(not(feature = "quanta"))]
fn cpu_clock<'a>(settings: Settings<'a, B>, site: &Site<'_>) -> Settings<'a, B> {
    settings.allow("cpu_clock").require(site.field("cpu_clock").value.map_or(Ok(()), |value| match value.flag()? {
        true => Err(value.fault("which needs the quanta feature of tower-weir-policy; turn that on")),
        false => Ok(()),
    }))
}

/// Reads the quotas, the plans and the overrides.
struct Budgets<'a> {
    site: &'a Site<'a>,
    /// Every quota with its place, since a builder's error names only the setting.
    quotas: Vec<(Value<'a>, Quota)>,
    /// With its spelling. Of two spellings of one caller, the one that is read last wins.
    overridden: HashSet<(Key, Vec<String>)>,
}

impl<'a> Budgets<'a> {
    fn read(&mut self, settings: Settings<'a, B>) -> Settings<'a, B> {
        let has_quotas = self.site.field("quotas").needed(QUOTAS).and_then(|list| match list.items().is_empty() {
            true => Err(list.expected(format_args!("at least one, as in {QUOTAS}"))),
            false => Ok(()),
        });
        settings
            .require(has_quotas)
            .each("quotas", |table| self.quota(table), B::quota, "allows {}")
            .several("plan", Value::entries, |plan| self.plan(plan), |b, (name, quotas)| b.plan(name, quotas), "{}")
            .each("quotas_for", |table| self.quotas_for(table), |b, (key, quotas)| b.quotas_for(key, quotas), "{}")
            .each("allow", |key| self.key(key), B::allow, "never limits {}")
            .each("deny", |key| self.key(key), B::deny, "always refuses {}")
    }

    fn quota(&mut self, table: Value<'a>) -> Read<Quota> {
        quota::read(table).inspect(|(quota, _)| self.quotas.push((table, *quota)))
    }

    fn quotas(&mut self, list: Value<'a>) -> Read<Vec<Quota>> {
        let (quotas, words) = list.list(|table| self.quota(table))?;
        Ok((quotas, if words.is_empty() { "any number".to_owned() } else { words.join(", and ") }))
    }

    fn plan(&mut self, list: Value<'a>) -> Read<(&'a str, Vec<Quota>)> {
        let (quotas, words) = self.quotas(list)?;
        Ok(((list.key, quotas), format!("allows the plan {} {words}", quoted(list.key))))
    }

    fn quotas_for(&mut self, table: Value<'a>) -> Read<(Key, Vec<Quota>)> {
        let [key, quotas] = table.fields(["key", "quotas"]).map_err(|problem| match &self.site.entry.keying {
            Some(keying) => keying.without_tokens(table, problem),
            None => problem,
        })?;
        let (key, key_words) = self.key(key.needed("\"alice\"")?)?;
        let (quotas, words) = self.quotas(quotas.needed(QUOTAS)?)?;
        Ok(((key, quotas), format!("allows {key_words} {words}")))
    }

    fn key(&mut self, value: Value<'a>) -> Read<Key> {
        let keying = self.site.entry.keying.as_ref();
        let (key, words) =
            keying.ok_or_else(|| value.fault("but the limit has no key to match; give it one"))?.value(value)?;
        if !self.overridden.insert((key, Keying::spelling(value))) {
            return Err(
                value.problem(format_args!("{words} is in allow, deny and quotas_for more than once; keep one"))
            );
        }
        Ok((key, words))
    }

    /// The first quota that is refused even alone.
    fn unusable(&self, store: Option<Arc<dyn Store>>) -> Option<Value<'a>> {
        let is_unusable = |quota: Quota| {
            let is_storable = store.as_ref().is_none_or(|store| store.check(&quota).is_ok());
            !is_storable || RateLimitLayer::builder().quota(quota).build().is_err()
        };
        self.quotas.iter().find(|(_, quota)| is_unusable(*quota)).map(|(table, _)| *table)
    }
}
