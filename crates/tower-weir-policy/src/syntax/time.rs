//! Durations and dates.

use std::time::{Duration, SystemTime};

use humantime::DurationError;
use toml::de::DeValue;
use toml_datetime::{Datetime, Offset, Time};

use super::{Read, Value};
use crate::error::suggest;

const UNITS: [(&str, u128); 7] = [
    ("days", 86_400_000_000_000),
    ("hours", 3_600_000_000_000),
    ("minutes", 60_000_000_000),
    ("seconds", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// humantime panics on a sum at the very end of a `Duration`'s range. This many digits cannot reach it, even as years.
const MAX_DIGITS: usize = 11;
/// Spellings that humantime knows only in short.
const SHORT_ONLY: [(&[&str], &str); 3] = [
    (&["millisecond", "milliseconds"], "ms"),
    (&["microsecond", "microseconds", "µs"], "us"),
    (&["nanosecond", "nanoseconds"], "ns"),
];

pub(crate) fn duration(value: Value<'_>) -> Read<Duration> {
    let no_unit = || value.fault("which has no unit; write a time such as \"5s\" or \"200ms\"");
    if value.toml.is_integer() || value.toml.is_float() {
        return Err(no_unit());
    }
    let text = value.text("a time such as \"5s\"")?;
    if text.parse::<f64>().is_ok() {
        return Err(no_unit());
    }
    if text.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS {
        return Err(value.fault(format_args!("which is too long; use a larger unit, and at most {MAX_DIGITS} digits")));
    }
    if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M") {
        return Err(value.fault("which could be minutes or months; write \"min\", or a number of days"));
    }
    // humantime would read "1 30s" as 130 s.
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut neighbours = text.split_whitespace().zip(text.split_whitespace().skip(1));
    if neighbours.any(|(left, right)| left.ends_with(is_numeric) && right.starts_with(is_numeric)) {
        return Err(value.expected("a number and a unit for each part, as in \"1m 30s\""));
    }
    match humantime::parse_duration(&with_short_units(&text.to_ascii_lowercase())) {
        Ok(time) => Ok((time, in_words(time))),
        Err(DurationError::UnknownUnit { unit, .. }) if unit.is_empty() => Err(no_unit()),
        Err(DurationError::UnknownUnit { unit, .. }) => {
            Err(value.fault(format_args!("whose unit is unknown; {}", suggest(&unit, UNITS.map(|(name, _)| name)))))
        }
        Err(DurationError::NumberOverflow) => {
            Err(value.fault("which is too precise; use a smaller unit and no fraction"))
        }
        Err(_) => Err(value.expected("a number and a unit, such as \"5s\", \"1.5 hours\" or \"200ms\"")),
    }
}

fn with_short_units(text: &str) -> String {
    let ends_word = |letter: char| !letter.is_alphabetic();
    let shorten = |piece| {
        let (word, end) = str::split_at(piece, piece.trim_end_matches(ends_word).len());
        [SHORT_ONLY.iter().find(|(long, _)| long.contains(&word)).map_or(word, |(_, short)| short), end]
    };
    text.split_inclusive(ends_word).flat_map(shorten).collect()
}

/// In the largest unit that needs no fraction.
fn in_words(time: Duration) -> String {
    let nanos = time.as_nanos();
    match UNITS.into_iter().find(|(_, length)| nanos >= *length && nanos.is_multiple_of(*length)) {
        None => "0 seconds".to_owned(),
        Some((unit, length)) if nanos == length && unit.len() > 2 => format!("1 {}", unit.trim_end_matches('s')),
        Some((unit, length)) => format!("{} {unit}", nanos / length),
    }
}

pub(crate) fn date(value: Value<'_>) -> Read<SystemTime> {
    let text = match value.toml {
        DeValue::Datetime(date) => date.to_string(),
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    match text.parse().ok().and_then(moment) {
        Some(moment) => Ok((moment, text)),
        None => {
            Err(value.expected("a date and time with its zone, such as 2030-01-31T23:59:00Z or ...T09:00:00+01:00"))
        }
    }
}

/// humantime reads only UTC, and only with seconds.
fn moment(date: Datetime) -> Option<SystemTime> {
    let time = date.time.map(|time| Time { second: time.second.or(Some(0)), ..time });
    let as_utc = humantime::parse_rfc3339(&Datetime { time, offset: Some(Offset::Z), ..date }.to_string()).ok()?;
    let Offset::Custom { minutes } = date.offset? else { return Some(as_utc) };
    let shift = Duration::from_secs(60 * u64::from(minutes.unsigned_abs()));
    if minutes < 0 { as_utc.checked_add(shift) } else { as_utc.checked_sub(shift) }
}
