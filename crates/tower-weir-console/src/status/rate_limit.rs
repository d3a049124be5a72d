//! What the status says of a rate limit, with or without a layer.

use serde::Serialize;
use tower_weir::{RateLimiter, Stats};

use crate::rates::{OverrideStatus, QuotaSettings};
use crate::shown::plans_of;

const MAX_OVERRIDES: usize = 50;

#[derive(Serialize)]
pub(super) struct RateLimit {
    quotas: Vec<QuotaSettings>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    plans: Vec<Plan>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrides: Vec<OverrideStatus>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_more_overrides: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lockout_seconds: Option<f64>,
    #[serde(flatten)]
    store: Store,
}

#[derive(Serialize)]
struct Plan {
    name: String,
    quotas: Vec<QuotaSettings>,
}

/// How a limit's store is doing. A concurrency limit can have one too.
#[derive(Serialize)]
pub(super) struct Store {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_store: bool,
    store_calls: u64,
    store_failures: u64,
    store_is_failing: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    decided_without_store: Option<u64>,
}

impl RateLimit {
    pub(super) fn of(limiter: &RateLimiter, stats: &Stats, shows_keys: bool) -> Self {
        let mut plans = plans_of(limiter)
            .map(|(name, plan)| Plan { name: name.into(), quotas: QuotaSettings::list(&plan.quotas()) });
        let overrides = limiter.overrides(MAX_OVERRIDES + 1);
        Self {
            quotas: plans.next().map(|default| default.quotas).unwrap_or_default(),
            plans: plans.collect(),
            overrides: overrides.iter().take(MAX_OVERRIDES).map(|its| OverrideStatus::of(its, shows_keys)).collect(),
            has_more_overrides: overrides.len() > MAX_OVERRIDES,
            lockout_seconds: limiter.lockout().map(|length| length.as_secs_f64()),
            store: Store::of(limiter.has_store(), stats),
        }
    }
}

impl Store {
    pub(super) fn of(has_store: bool, stats: &Stats) -> Self {
        Self {
            has_store,
            store_calls: stats.store_calls,
            store_failures: stats.store_failures,
            store_is_failing: stats.store_is_failing,
            decided_without_store: has_store.then_some(stats.decided_without_store),
        }
    }
}
