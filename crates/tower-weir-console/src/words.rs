//! The API's words for the layers' enums, and settings in words for the record of changes.

use std::time::{Duration, SystemTime};

use tower_weir::circuit_breaker::CircuitState;
use tower_weir::degrade::Switch;
use tower_weir::rate_limit::OverrideSource;
use tower_weir::store::Algorithm;
use tower_weir::{ConcurrencyLimitLayer, Enforcement, Priority, Quota};

use crate::problem::Problem;

/// For a variant that is newer than this crate.
const UNKNOWN: &str = "unknown";

pub(crate) struct Words<T: 'static>(pub(crate) &'static [(&'static str, T)]);

pub(crate) const ENFORCEMENT: Words<Enforcement> =
    Words(&[("enforce", Enforcement::Enforce), ("shadow", Enforcement::Shadow), ("off", Enforcement::Off)]);

pub(crate) const SWITCH: Words<Switch> = Words(&[("auto", Switch::Auto), ("on", Switch::On), ("off", Switch::Off)]);

pub(crate) const CIRCUIT: Words<CircuitState> = Words(&[
    ("closed", CircuitState::Closed),
    ("open", CircuitState::Open),
    ("half_open", CircuitState::HalfOpen),
    ("forced_open", CircuitState::ForcedOpen),
    ("forced_closed", CircuitState::ForcedClosed),
]);

pub(crate) const PRIORITY: Words<Priority> = Words(&[
    ("background", Priority::BACKGROUND),
    ("low", Priority::LOW),
    ("normal", Priority::NORMAL),
    ("high", Priority::HIGH),
    ("critical", Priority::CRITICAL),
]);

pub(crate) const OVERRIDE_SOURCE: Words<OverrideSource> = Words(&[
    ("local", OverrideSource::Local),
    ("shared", OverrideSource::Shared),
    ("builder", OverrideSource::Builder),
]);

impl<T: Copy> Words<T> {
    pub(crate) fn word(&self, value: T) -> &'static str
    where
        T: PartialEq,
    {
        self.0.iter().find(|(_, known)| *known == value).map_or(UNKNOWN, |(word, _)| word)
    }

    pub(crate) fn parse(&self, field: &str, word: &str) -> Result<T, Problem> {
        self.0.iter().find(|(known, _)| *known == word).map(|(_, value)| *value).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|(known, _)| *known).collect();
            Problem::invalid(format_args!("{field} ({word:?}) is unknown; give one of {}", known.join(", ")))
        })
    }
}

pub(crate) fn algorithm(quota: &Quota) -> &'static str {
    match quota.algorithm() {
        Algorithm::Exact => "exact",
        Algorithm::FixedWindow => "fixed_window",
        Algorithm::CalendarWindow { .. } => "calendar_window",
        Algorithm::SlidingWindow { .. } => "sliding_window",
        Algorithm::TokenBucket { .. } => "token_bucket",
        Algorithm::Smooth { .. } => "smooth",
        Algorithm::WarmingUp { .. } => "warming_up",
        _ => UNKNOWN,
    }
}

/// The burst that was set, rather than one that follows the count.
pub(crate) fn own_burst(quota: &Quota) -> Option<u64> {
    match quota.algorithm() {
        Algorithm::TokenBucket { burst, .. } if *quota != Quota::token_bucket(quota.count(), quota.period()) => {
            Some(burst)
        }
        Algorithm::Smooth { burst, .. } => burst,
        _ => None,
    }
}

pub(crate) fn rate((count, period): (u64, Duration)) -> String {
    format!("{count} in {period:?}")
}

pub(crate) fn quotas(quotas: &[Quota]) -> String {
    let describe = |quota: &Quota| {
        let burst = own_burst(quota).map(|burst| format!(" with a burst of {burst}")).unwrap_or_default();
        rate((quota.count(), quota.period())) + &burst
    };
    if quotas.is_empty() { count(None) } else { quotas.iter().map(describe).collect::<Vec<_>>().join(", ") }
}

pub(crate) fn limit(layer: &ConcurrencyLimitLayer) -> String {
    if layer.is_adaptive() { "adaptive".into() } else { count(layer.stats().limit) }
}

pub(crate) fn count(limit: Option<usize>) -> String {
    limit.map_or_else(|| "unlimited".into(), |limit| limit.to_string())
}

pub(crate) fn queue((capacity, max_wait): (usize, Duration)) -> String {
    format!("{capacity} for up to {max_wait:?}")
}

pub(crate) fn unix_seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
