//! A quota through serde, spelled as in a policy file.

use std::time::Duration;

use serde::de::Error;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::rule::Rule;
use crate::request::quota::{Algorithm, CalendarUnit, Quota};

const DEFAULT_SLOTS: u32 = 10;
/// humantime panics on a sum at the very end of a `Duration`'s range. This many digits cannot reach it.
const MAX_DIGITS: usize = 11;

const ALGORITHMS: [&str; 7] =
    ["exact", "fixed_window", "calendar_window", "sliding_window", "token_bucket", "smooth", "warming_up"];
const CALENDAR: [(&str, CalendarUnit); 4] = [
    ("hour", CalendarUnit::Hour),
    ("day", CalendarUnit::Day),
    ("week", CalendarUnit::Week),
    ("month", CalendarUnit::Month),
];
/// In nanoseconds, longest first.
const UNITS: [(&str, u64); 7] = [
    ("d", 86_400_000_000_000),
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

#[derive(Deserialize)]
#[serde(rename = "Quota", deny_unknown_fields)]
struct Fields {
    algorithm: String,
    count: u64,
    per: Option<String>,
    unit: Option<String>,
    utc_offset_minutes: Option<i32>,
    slots: Option<u32>,
    burst: Option<u64>,
    warm_up: Option<String>,
    cold_factor: Option<f64>,
}

/// Deserializing fails for any quota that `build` would reject. It does not check whether a store supports the quota.
impl<'de> Deserialize<'de> for Quota {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fields::deserialize(deserializer)?.read().map_err(|problem| D::Error::custom(format_args!("a quota {problem}")))
    }
}

impl Fields {
    /// The error is the rest of a sentence.
    fn read(mut self) -> Result<Quota, String> {
        let (name, count) = (ALGORITHMS[choose("algorithm", &self.algorithm, &ALGORITHMS)?], self.count);
        let mut per = || time("per", self.per.take());
        let quota = match name {
            "exact" => Quota::exact(count, per()?),
            "fixed_window" => Quota::fixed_window(count, per()?),
            "token_bucket" => Quota::token_bucket(count, per()?),
            "smooth" => Quota::smooth(count, per()?),
            "sliding_window" => Quota::sliding_window(count, per()?, self.slots.take().unwrap_or(DEFAULT_SLOTS)),
            "warming_up" => Quota::warming_up(count, per()?, time("warm_up", self.warm_up.take())?),
            _ => {
                let unit = self.unit.take().ok_or("has no unit; give one, such as \"day\"")?;
                Quota::calendar_window(count, CALENDAR[choose("unit", &unit, &CALENDAR.map(|(name, _)| name))?].1)
            }
        };
        let unread = [
            ("per", self.per.is_some()),
            ("unit", self.unit.is_some()),
            ("slots", self.slots.is_some()),
            ("warm_up", self.warm_up.is_some()),
        ];
        if let Some((field, _)) = unread.iter().find(|(_, is_there)| *is_there) {
            return Err(format!("has {field}, which {name} does not take; drop it"));
        }
        let quota = self.burst.into_iter().fold(quota, Quota::burst);
        let quota = self.cold_factor.into_iter().fold(quota, Quota::cold_factor);
        let quota = self.utc_offset_minutes.into_iter().fold(quota, Quota::utc_offset_minutes);
        Rule::new(&quota).map(|_| quota)
    }
}

/// The word's place among `names`. Letter case and what parts the words do not matter.
fn choose(field: &str, word: &str, names: &[&str]) -> Result<usize, String> {
    let letters = |word: &str| word.replace(['_', '-', ' '], "").to_ascii_lowercase();
    let place = names.iter().position(|name| letters(name) == letters(word));
    place.ok_or_else(|| format!("has the unknown {field} {:?}; give one of {}", shortened(word), names.join(", ")))
}

fn time(field: &str, text: Option<String>) -> Result<Duration, String> {
    let text = text.ok_or_else(|| format!("has no {field}; give a time such as \"1s\""))?;
    in_one_unit(&text).or_else(|| in_words(&text)).ok_or_else(|| {
        format!("has {field} = {:?}; give a time such as \"5s\", \"1.5 hours\" or \"1m 30s\"", shortened(&text))
    })
}

/// What `spell` writes, of any length.
fn in_one_unit(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    let (_, length) = UNITS.into_iter().find(|(name, _)| *name == unit)?;
    let nanos = number.parse::<u128>().ok()?.checked_mul(length.into())?;
    Some(Duration::new((nanos / 1_000_000_000).try_into().ok()?, (nanos % 1_000_000_000) as u32))
}

fn in_words(text: &str) -> Option<Duration> {
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut neighbours = text.split_whitespace().zip(text.split_whitespace().skip(1));
    // humantime would read "1 30s" as 130 s, and "M" as months where minutes may be meant.
    let is_unclear = neighbours.any(|(left, right)| left.ends_with(is_numeric) && right.starts_with(is_numeric))
        || text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M")
        || text.parse::<f64>().is_ok();
    if is_unclear || text.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS {
        return None;
    }
    let short_only = [("millisecond", "ms"), ("microsecond", "us"), ("nanosecond", "ns")];
    let text = short_only.iter().fold(text.to_ascii_lowercase().replace("µs", "us"), |text, (long, short)| {
        text.replace(&format!("{long}s"), short).replace(long, short)
    });
    humantime::parse_duration(&text).ok()
}

fn shortened(text: &str) -> String {
    text.chars().take(40).collect()
}

/// In the largest unit that needs no fraction.
fn spell(time: Duration) -> String {
    let nanos = time.as_nanos();
    let (unit, length) =
        UNITS.into_iter().find(|&(_, length)| nanos.is_multiple_of(length.into())).unwrap_or(("ns", 1));
    format!("{}{unit}", nanos / u128::from(length))
}

impl Serialize for Quota {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut unit, mut slots, mut warming) = (None, None, None);
        let algorithm = match self.algorithm() {
            Algorithm::Exact => "exact",
            Algorithm::FixedWindow => "fixed_window",
            Algorithm::TokenBucket { .. } => "token_bucket",
            Algorithm::Smooth { .. } => "smooth",
            Algorithm::CalendarWindow { unit: its, .. } => {
                unit = CALENDAR.into_iter().find(|(_, known)| *known == its).map(|(name, _)| name);
                "calendar_window"
            }
            Algorithm::SlidingWindow { slots: its } => {
                slots = Some(its);
                "sliding_window"
            }
            Algorithm::WarmingUp { warm_up, .. } => {
                warming = Some(spell(warm_up));
                "warming_up"
            }
        };
        let (per, (burst, offset, cold)) = (unit.is_none().then(|| spell(self.period())), self.options());
        // A binary format may know its fields only by their order.
        let skips = serializer.is_human_readable();
        macro_rules! write_with {
            ($($name:literal: $value:ident),+) => {{
                let length = 2 $(+ usize::from(!skips || $value.is_some()))+;
                let mut fields = serializer.serialize_struct("Quota", length)?;
                fields.serialize_field("algorithm", algorithm)?;
                fields.serialize_field("count", &self.count())?;
                $(if !skips || $value.is_some() { fields.serialize_field($name, &$value)? })+
                fields.end()
            }};
        }
        write_with!(
            "per": per, "unit": unit, "utc_offset_minutes": offset, "slots": slots, "burst": burst,
            "warm_up": warming, "cold_factor": cold
        )
    }
}
