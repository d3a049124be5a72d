//! Numbers, words and header names.

use std::fmt::Display;

use http::HeaderName;
use toml::de::DeValue;

use super::{Read, Value};
use crate::error::suggest;

pub(crate) fn whole<T: TryFrom<i128> + Display>(value: Value<'_>) -> Read<T> {
    let digits = value.toml.as_integer().ok_or_else(|| value.expected("a whole number, without quotes"))?;
    let number = i128::from_str_radix(digits.as_str(), digits.radix()).ok();
    match number.and_then(|number| T::try_from(number).ok()) {
        Some(number) => {
            let words = number.to_string();
            Ok((number, words))
        }
        None if digits.as_str().starts_with('-') && T::try_from(-1).is_err() => Err(value.expected("0 or more")),
        None => Err(value.fault("which is too large; lower it")),
    }
}

pub(crate) fn number(value: Value<'_>) -> Read<f64> {
    let number = match value.toml {
        DeValue::Float(digits) => digits.as_str().parse().ok(),
        DeValue::Integer(_) => Some(whole::<i64>(value)?.0 as f64),
        _ => None,
    };
    number
        .map(|number| (number, number.to_string()))
        .ok_or_else(|| value.expected("a number such as 0.5, without quotes"))
}

/// A number that is described as a percentage.
pub(crate) fn share(value: Value<'_>) -> Read<f64> {
    number(value).map(|(share, _)| (share, format!("{}%", (share * 100.0) as f32)))
}

/// Reads one of several words. Each comes with its meaning, and that meaning in words.
///
/// Letter case and what parts the words do not matter, so `TokenBucket` is `token_bucket`.
pub(crate) fn choice<T: Copy>(choices: &[(&str, T, &str)]) -> impl Fn(Value<'_>) -> Read<T> {
    let letters = |word: &str| word.replace(['_', '-', ' '], "").to_ascii_lowercase();
    move |value| {
        let names = || choices.iter().map(|(name, ..)| *name);
        let word = value.text(&format!("one of {}", names().collect::<Vec<_>>().join(", ")))?;
        match choices.iter().find(|(name, ..)| letters(name) == letters(word)) {
            Some(&(_, meaning, words)) => Ok((meaning, words.to_owned())),
            None => Err(value.fault(format_args!("which is unknown; {}", suggest(word, names())))),
        }
    }
}

pub(crate) fn header(value: Value<'_>) -> Read<HeaderName> {
    let name = value.text("a header's name")?.parse::<HeaderName>();
    name.map(|name| (name.clone(), name.to_string())).map_err(|_| value.expected("a header's name, like \"x-user-id\""))
}
