//! One quota of a rate limit.

use tower_weir::Quota;
use tower_weir::rate_limit::CalendarUnit;

use crate::syntax::{Read, Value, choice, duration, number, whole};

const DEFAULT_SLOTS: u32 = 10;

#[derive(Clone, Copy)]
enum Algorithm {
    Exact,
    FixedWindow,
    CalendarWindow,
    SlidingWindow,
    TokenBucket,
    Smooth,
    WarmingUp,
}

const ALGORITHMS: &[(&str, Algorithm, &str)] = &[
    ("exact", Algorithm::Exact, "at most {count} in any {period}"),
    ("fixed_window", Algorithm::FixedWindow, "{count} in each fixed window of {period}"),
    ("calendar_window", Algorithm::CalendarWindow, "{count} in each calendar {period}"),
    ("sliding_window", Algorithm::SlidingWindow, "{count} in a sliding window of {period}"),
    ("token_bucket", Algorithm::TokenBucket, "{count} per {period} from a token bucket"),
    ("smooth", Algorithm::Smooth, "{count} per {period}, evenly spaced"),
    ("warming_up", Algorithm::WarmingUp, "{count} per {period}, evenly spaced"),
];

const UNITS: &[(&str, CalendarUnit, &str)] = &[
    ("hour", CalendarUnit::Hour, "hour"),
    ("day", CalendarUnit::Day, "day"),
    ("week", CalendarUnit::Week, "week"),
    ("month", CalendarUnit::Month, "month"),
];

impl Algorithm {
    /// Its keys, beside `algorithm` and `count`.
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Exact | Self::FixedWindow => &["per"],
            Self::CalendarWindow => &["unit", "utc_offset_minutes"],
            Self::SlidingWindow => &["per", "slots"],
            Self::TokenBucket | Self::Smooth => &["per", "burst"],
            Self::WarmingUp => &["per", "warm_up", "cold_factor"],
        }
    }
}

pub(super) fn read(table: Value<'_>) -> Read<Quota> {
    let [name, count, options @ ..] = table.fields([
        "algorithm",
        "count",
        "per",
        "unit",
        "utc_offset_minutes",
        "slots",
        "burst",
        "warm_up",
        "cold_factor",
    ])?;
    let name = name.needed("\"token_bucket\"")?;
    let (algorithm, phrase) = choice(ALGORITHMS)(name)?;
    let keys = algorithm.keys();
    if let Some(stray) = options.iter().filter(|option| !keys.contains(&option.key)).find_map(|option| option.value) {
        return Err(stray.problem(format_args!("{name} takes no {}; it takes count, {}", stray.key, keys.join(", "))));
    }
    let [per, unit, utc_offset, slots, burst, warm_up, cold_factor] = options;
    let count: u64 = whole(count.needed("100")?)?.0;
    let period = || duration(per.needed("\"1s\"")?);
    let over_period = |quota: fn(u64, _) -> Quota| period().map(|(period, words)| (quota(count, period), words));
    let mut notes = String::new();
    let (mut quota, period_words) = match algorithm {
        Algorithm::Exact => over_period(Quota::exact)?,
        Algorithm::FixedWindow => over_period(Quota::fixed_window)?,
        Algorithm::TokenBucket => over_period(Quota::token_bucket)?,
        Algorithm::Smooth => over_period(Quota::smooth)?,
        Algorithm::CalendarWindow => {
            choice(UNITS)(unit.needed("\"day\"")?).map(|(unit, words)| (Quota::calendar_window(count, unit), words))?
        }
        Algorithm::SlidingWindow => {
            let slots = slots.optional(whole)?.map_or(DEFAULT_SLOTS, |(slots, _)| slots);
            notes = format!(", in {slots} slots");
            period().map(|(period, words)| (Quota::sliding_window(count, period, slots), words))?
        }
        Algorithm::WarmingUp => {
            let (warm_up, words) = duration(warm_up.needed("\"10s\"")?)?;
            notes = format!(", after warming up for {words}");
            period().map(|(period, words)| (Quota::warming_up(count, period, warm_up), words))?
        }
    };
    if let Some((burst, words)) = burst.optional(whole)? {
        (quota, notes) = (quota.burst(burst), format!("{notes}, with a burst of {words}"));
    }
    if let Some((factor, words)) = cold_factor.optional(number)? {
        (quota, notes) = (quota.cold_factor(factor), format!("{notes}, starting {words} times slower"));
    }
    if let Some((minutes, words)) = utc_offset.optional(whole)? {
        (quota, notes) = (quota.utc_offset_minutes(minutes), format!("{notes}, {words} minutes east of UTC"));
    }
    Ok((quota, phrase.replace("{count}", &count.to_string()).replace("{period}", &period_words) + &notes))
}
