//! Which layers a log can exercise.

use tower_weir::{AnyLayer, Enforcement};
use tower_weir_policy::survey::SurveyedLayer;

use crate::field::FieldId;
use crate::log::Summary;

const NO_DURATIONS: &str = "the log has no durations";

pub(super) struct Coverage {
    pub(super) is_rehearsed: bool,
    /// Why not, or what is left out.
    pub(super) caveat: Option<String>,
}

impl Coverage {
    fn none(reason: impl Into<String>) -> Self {
        Self { is_rehearsed: false, caveat: Some(reason.into()) }
    }

    fn without(parts: impl IntoIterator<Item = Option<String>>) -> Self {
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        Self { is_rehearsed: true, caveat: (!parts.is_empty()).then(|| parts.join("; ")) }
    }

    pub(super) fn of(layer: &SurveyedLayer, stack: &[&SurveyedLayer], log: &Summary) -> Self {
        let (has_durations, has_statuses) = (log.has(FieldId::DURATION), log.has(FieldId::STATUS));
        let sets = |setting| layer.setting(setting).is_some();
        let unless = |is_left_out: bool, what: &str| is_left_out.then(|| what.to_owned());
        match layer.layer() {
            any if any.enforcement() == Enforcement::Off => Self::none("the policy has it off"),
            AnyLayer::Custom(_) => Self::none("visitors in line ask again with a ticket, and a log cannot show that"),
            AnyLayer::Outbound(_) => Self::none("a log does not hold what the servers that you call had to say"),
            AnyLayer::ConcurrencyLimit(_) if !has_durations => Self::none(NO_DURATIONS),
            AnyLayer::ConcurrencyLimit(limit) => Self::without([
                unless(log.has_whole_seconds(), "the log has whole seconds, so which requests overlap is a guess"),
                unless(limit.is_adaptive(), "the logged durations do not change with the limit, as real ones would"),
            ]),
            AnyLayer::CircuitBreaker(_) if !has_durations && !has_statuses => {
                Self::none("the log has no durations and no statuses")
            }
            AnyLayer::CircuitBreaker(_) => Self::without([
                unless(!has_durations, "the log has no durations, so no call is slow or times out"),
                unless(!has_statuses, "the log has no statuses, so no reply is a failure"),
                unless(sets("classify"), "replies are judged by the usual rules, and not by your code"),
            ]),
            AnyLayer::RateLimit(_) => {
                Self::without([unless(sets("quotas_fn"), "the quotas that your code gives a caller are left out")])
            }
            AnyLayer::PriorityShed(_) | AnyLayer::Degrade(_) => Self::under_pressure(layer, stack, log),
            _ => Self::without([]),
        }
    }

    fn under_pressure(layer: &SurveyedLayer, stack: &[&SurveyedLayer], log: &Summary) -> Self {
        let is_degrade = matches!(layer.layer(), AnyLayer::Degrade(_));
        let has_durations = log.has(FieldId::DURATION);
        let own_stack = [layer.stack().to_owned()];
        let named = layer.setting("pressure").unwrap_or(if is_degrade { &[] } else { &own_stack });
        let gives = |source: &SurveyedLayer, name: &str| {
            let is_queue = matches!(source.layer(), AnyLayer::LeakyQueue(_) | AnyLayer::ConcurrencyLimit(_));
            let by_table = format!("{}.{}", source.stack(), source.layer().kind());
            (is_queue && name == source.stack()) || name == source.layer().name() || name == by_table
        };
        let outside: Vec<_> = named.iter().filter(|name| !stack.iter().any(|source| gives(source, name))).collect();
        let outside = (!outside.is_empty()).then(|| format!("the log does not show the pressure from {outside:?}"));
        let mut sources = stack.iter().filter(|source| named.iter().any(|name| gives(source, name)));
        let can_act = (has_durations && layer.setting("time_budget").is_some())
            || (sources.any(|source| Self::of(source, stack, log).is_rehearsed) && (has_durations || !is_degrade));
        match outside {
            Some(outside) if !can_act => Self::none(outside),
            None if !can_act && !has_durations => Self::none(NO_DURATIONS),
            None if !can_act => {
                Self::none("it has no pressure or time budget to act on, and a log has no replies to keep")
            }
            outside => Self::without([
                outside,
                is_degrade
                    .then(|| "those that a fallback or a last good reply would answer count as refused".to_owned()),
            ]),
        }
    }
}
