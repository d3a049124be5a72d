//! New quotas, rates and concurrency limits. What a request leaves out stays as it is.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tower_weir::store::Algorithm;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, LeakyQueueLayer, Quota, RateLimiter};

use super::difference::{Sides, around};
use crate::problem::Problem;
use crate::words;

const DEFAULT_PLAN: &str = "default";
const PERIOD: &str = "period_seconds";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewQuotas {
    plan: Option<String>,
    quotas: Vec<NewQuota>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewQuota {
    /// It cannot change. A client sends it to make sure that it edits the quota that it saw.
    algorithm: Option<String>,
    count: Option<u64>,
    period_seconds: Option<f64>,
    burst: Option<u64>,
}

/// Also gives the plan's name, unless it is the default plan.
pub(super) fn set_quotas(limiter: &RateLimiter, new: NewQuotas) -> Result<(Option<String>, Sides), Problem> {
    let name = new.plan.as_deref().unwrap_or(DEFAULT_PLAN);
    let plan = limiter.plan(name).ok_or_else(|| unknown_plan(name, limiter.plan_names()))?;
    let old = plan.quotas();
    if new.quotas.len() != old.len() {
        let (given, has) = (new.quotas.len(), old.len());
        let mend = "give one for each, in order, with {} for one that stays";
        return Err(Problem::conflict(format_args!("quotas lists {given}, and the layer has {has}; {mend}")));
    }
    let quotas = old.iter().zip(&new.quotas).map(|(old, new)| edited(old, new)).collect::<Result<Vec<_>, _>>()?;
    let sides = around(|| words::quotas(&plan.quotas()), || Ok(plan.set_quotas(quotas)?))?;
    Ok(((name != DEFAULT_PLAN).then(|| name.into()), sides))
}

fn edited(old: &Quota, new: &NewQuota) -> Result<Quota, Problem> {
    let algorithm = words::algorithm(old);
    if let Some(given) = new.algorithm.as_ref().filter(|given| *given != algorithm) {
        let problem = format_args!("algorithm ({given:?}) is not this quota's, which is {algorithm} and stays so");
        return Err(Problem::conflict(problem));
    }
    let (count, period) = (new.count.unwrap_or(old.count()), duration(PERIOD, new.period_seconds, old.period())?);
    let quota = match old.algorithm() {
        Algorithm::Exact => Quota::exact(count, period),
        Algorithm::FixedWindow => Quota::fixed_window(count, period),
        Algorithm::CalendarWindow { .. } if period != old.period() => {
            return Err(Problem::invalid("period_seconds cannot change for a calendar window; leave it out"));
        }
        Algorithm::CalendarWindow { unit, utc_offset_minutes, .. } => {
            Quota::calendar_window(count, unit).utc_offset_minutes(utc_offset_minutes)
        }
        Algorithm::SlidingWindow { slots, .. } => Quota::sliding_window(count, period, slots),
        Algorithm::TokenBucket { .. } => Quota::token_bucket(count, period),
        Algorithm::Smooth { .. } => Quota::smooth(count, period),
        Algorithm::WarmingUp { warm_up, cold_factor, .. } => {
            Quota::warming_up(count, period, warm_up).cold_factor(cold_factor)
        }
        _ => return Err(Problem::invalid("this quota's algorithm is newer than the console; update the console")),
    };
    Ok(new.burst.or(words::own_burst(old)).map_or(quota, |burst| quota.burst(burst)))
}

pub(super) fn duration(field: &str, seconds: Option<f64>, old: Duration) -> Result<Duration, Problem> {
    // A time that is sent back as it was read stays exact, whatever a float made of it.
    let Some(seconds) = seconds.filter(|seconds| *seconds != old.as_secs_f64()) else { return Ok(old) };
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| Problem::invalid(format_args!("{field} ({seconds:?}) is out of range; give a time above zero")))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRate {
    rate: Rate,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rate {
    count: Option<u64>,
    period_seconds: Option<f64>,
}

pub(super) fn set_rate(layer: &LeakyQueueLayer, NewRate { rate }: NewRate) -> Result<Sides, Problem> {
    let (old_count, old_period) = layer.rate();
    let (count, period) = (rate.count.unwrap_or(old_count), duration(PERIOD, rate.period_seconds, old_period)?);
    around(|| words::rate(layer.rate()), || Ok(layer.set_rate(count, period)?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewLimit {
    limit: Value,
    min: Option<usize>,
    max: Option<usize>,
}

pub(super) fn set_limit(layer: &ConcurrencyLimitLayer, new: NewLimit) -> Result<Sides, Problem> {
    let NewLimit { limit, min, max } = new;
    let (before, has_bounds) = (words::limit(layer), min.or(max).is_some());
    match limit.as_u64().and_then(|limit| usize::try_from(limit).ok()) {
        Some(_) if has_bounds => return Err(Problem::invalid("min and max go only with \"adaptive\"; leave them out")),
        Some(limit) => layer.set_limit(limit),
        None if limit != "adaptive" => {
            let problem = format_args!("limit ({limit}) is not usable; give a whole number from 0 up, or \"adaptive\"");
            return Err(Problem::invalid(problem));
        }
        // It keeps the tuning that the code gave it, and what it has learnt.
        None if layer.is_adaptive() && !has_bounds => {}
        None => {
            let adaptive = min.map_or(Adaptive::default(), |min| Adaptive::default().min(min));
            layer.set_adaptive(max.map_or(adaptive, |max| adaptive.max(max)))?;
        }
    }
    let bound = |word, bound: Option<usize>| bound.map(|bound| format!(" {word} {bound}")).unwrap_or_default();
    Ok((before, words::limit(layer) + &bound("from", min) + &bound("up to", max)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewLimitPerKey {
    plan: Option<String>,
    limit_per_key: usize,
}

/// Also gives the plan's name, unless it is the default plan.
pub(super) fn set_limit_per_key(
    layer: &ConcurrencyLimitLayer,
    NewLimitPerKey { plan, limit_per_key: limit }: NewLimitPerKey,
) -> Result<(Option<String>, Sides), Problem> {
    let Some(plan) = plan.filter(|plan| plan != DEFAULT_PLAN) else {
        return Ok((None, around(|| words::count(layer.limit_per_key()), || Ok(layer.set_limit_per_key(limit)?))?));
    };
    let current = || layer.plans().find(|(name, _)| *name == plan).map(|(_, limit)| limit);
    if current().is_none() {
        return Err(unknown_plan(&plan, [DEFAULT_PLAN].into_iter().chain(layer.plans().map(|(name, _)| name))));
    }
    let sides = around(|| words::count(current()), || Ok(layer.set_plan_limit(&plan, limit)?))?;
    Ok((Some(plan), sides))
}

fn unknown_plan<'a>(plan: &str, known: impl Iterator<Item = &'a str>) -> Problem {
    Problem::not_found(format_args!("plan ({plan:?}) is unknown; give one of {}", Vec::from_iter(known).join(", ")))
}
