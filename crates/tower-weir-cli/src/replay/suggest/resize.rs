//! A quota with another count, and how a policy file writes it.

use tower_weir::Quota;
use tower_weir::store::Algorithm;

use crate::report::SuggestedQuota;
use crate::words::span;

/// A burst keeps its proportion to the count.
pub(super) fn resized(quota: &Quota, count: u64) -> Quota {
    let period = quota.period();
    let in_proportion = |burst: u64| match quota.count() {
        0 => count,
        old => (u128::from(burst) * u128::from(count)).div_ceil(old.into()).try_into().unwrap_or(u64::MAX),
    };
    match quota.algorithm() {
        Algorithm::FixedWindow => Quota::fixed_window(count, period),
        Algorithm::CalendarWindow { unit, utc_offset_minutes, .. } => {
            Quota::calendar_window(count, unit).utc_offset_minutes(utc_offset_minutes)
        }
        Algorithm::SlidingWindow { slots, .. } => Quota::sliding_window(count, period, slots),
        Algorithm::TokenBucket { burst, .. } => Quota::token_bucket(count, period).burst(in_proportion(burst)),
        Algorithm::Smooth { burst: Some(burst), .. } => Quota::smooth(count, period).burst(in_proportion(burst)),
        Algorithm::Smooth { .. } => Quota::smooth(count, period),
        Algorithm::WarmingUp { warm_up, cold_factor, .. } => {
            Quota::warming_up(count, period, warm_up).cold_factor(cold_factor)
        }
        _ => Quota::exact(count, period),
    }
}

pub(super) fn describe(quota: Quota) -> SuggestedQuota {
    let (count, per) = (quota.count(), format!("per = {:?}", span(quota.period())));
    let (algorithm, rest) = match quota.algorithm() {
        Algorithm::FixedWindow => ("fixed_window", per),
        Algorithm::CalendarWindow { unit, utc_offset_minutes: minutes, .. } => {
            let offset = if minutes == 0 { String::new() } else { format!(", utc_offset_minutes = {minutes}") };
            ("calendar_window", format!("unit = \"{unit:?}\"{offset}").to_lowercase())
        }
        Algorithm::SlidingWindow { slots, .. } => ("sliding_window", format!("{per}, slots = {slots}")),
        Algorithm::TokenBucket { burst, .. } if burst != count => ("token_bucket", format!("{per}, burst = {burst}")),
        Algorithm::TokenBucket { .. } => ("token_bucket", per),
        Algorithm::Smooth { burst: Some(burst), .. } => ("smooth", format!("{per}, burst = {burst}")),
        Algorithm::Smooth { .. } => ("smooth", per),
        Algorithm::WarmingUp { warm_up, cold_factor, .. } => {
            ("warming_up", format!("{per}, warm_up = {:?}, cold_factor = {cold_factor}", span(warm_up)))
        }
        _ => ("exact", per),
    };
    let toml = format!("{{ algorithm = {algorithm:?}, count = {count}, {rest} }}");
    SuggestedQuota { algorithm, count, period_seconds: quota.period().as_secs_f64(), toml }
}
