//! Quotas and overrides, as the API gives them.

use serde::Serialize;
use tower_weir::Quota;
use tower_weir::rate_limit::ActiveOverride;

use crate::words;

#[derive(Serialize)]
pub(crate) struct QuotaSettings {
    algorithm: &'static str,
    count: u64,
    period_seconds: f64,
    burst: Option<u64>,
}

impl QuotaSettings {
    pub(crate) fn of(quota: &Quota) -> Self {
        Self {
            algorithm: words::algorithm(quota),
            count: quota.count(),
            period_seconds: quota.period().as_secs_f64(),
            burst: words::own_burst(quota),
        }
    }

    pub(crate) fn list(quotas: &[Quota]) -> Vec<Self> {
        quotas.iter().map(Self::of).collect()
    }
}

#[derive(Serialize)]
pub(crate) struct OverrideStatus {
    key: Option<String>,
    source: &'static str,
    /// `None` denies, and an empty list is unlimited.
    quotas: Option<Vec<QuotaSettings>>,
    expires_in_seconds: Option<f64>,
}

impl OverrideStatus {
    pub(crate) fn of(active: &ActiveOverride, shows_key: bool) -> Self {
        Self {
            key: shows_key.then(|| active.key().to_string()),
            source: words::OVERRIDE_SOURCE.word(active.source()),
            quotas: active.value().quotas().map(QuotaSettings::list),
            expires_in_seconds: active.value().expires_in().map(|left| left.as_secs_f64()),
        }
    }
}
