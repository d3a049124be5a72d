//! What one key has left.

use serde::Serialize;
use tower_weir::rate_limit::QuotaStatus;
use tower_weir::store::Algorithm;
use tower_weir::{Key, RateLimiter};

use crate::rates::QuotaSettings;
use crate::shown::plans_of;

#[derive(Serialize)]
pub(super) struct PlanStanding {
    name: String,
    pub(super) has_spent: bool,
    is_locked_out: bool,
    quotas: Vec<QuotaStanding>,
}

#[derive(Serialize)]
struct QuotaStanding {
    #[serde(flatten)]
    quota: QuotaSettings,
    remaining: u64,
    more_in_seconds: f64,
}

/// Each request names its plan, so a key can have spent on any. `None` if the store fails.
pub(super) async fn on_each_plan(limiter: &RateLimiter, key: Key) -> Option<Vec<PlanStanding>> {
    let mut standings = Vec::new();
    for (name, plan) in plans_of(limiter) {
        // A smooth quota starts out short of full, and tells no wait while any is left. Only a comparison with a key
        // that nobody has can show what was spent of it.
        let is_smooth = plan.quotas().iter().any(|quota| matches!(quota.algorithm(), Algorithm::Smooth { .. }));
        let unspent = if is_smooth { plan.status_async(((), ())).await.ok()? } else { Vec::new() };
        let status = plan.status_async(key).await.ok()?;
        let has_spent = |its: &QuotaStatus| {
            its.is_locked_out
                || (its.quota.count() > 0 && !its.more_in.is_zero())
                || unspent.iter().any(|full| full.quota == its.quota && its.remaining < full.remaining)
        };
        let standing = |its: &QuotaStatus| QuotaStanding {
            quota: QuotaSettings::of(&its.quota),
            remaining: its.remaining,
            more_in_seconds: its.more_in.as_secs_f64(),
        };
        let (has_spent, quotas) = (status.iter().any(has_spent), status.iter().map(standing).collect());
        let is_locked_out = status.iter().any(|its| its.is_locked_out);
        standings.push(PlanStanding { name: name.into(), has_spent, is_locked_out, quotas });
    }
    Some(standings)
}
