//! The input is a time in a policy file. It must be refused, or mean what a person would take it to.

#![no_main]

use std::time::Duration;

use tower_weir::AnyLayer;
use tower_weir_policy::Policy;

const SECOND: u128 = 1_000_000_000;
const UNITS: &[(&str, u128)] = &[
    ("ns nsec nanos nanosecond nanoseconds", 1),
    ("us µs usec microsecond microseconds", 1000),
    ("ms msec millis millisecond milliseconds", 1_000_000),
    ("s sec secs second seconds", SECOND),
    ("m min mins minute minutes", 60 * SECOND),
    ("h hr hrs hour hours", 3600 * SECOND),
    ("d day days", 86_400 * SECOND),
    ("w wk wks week weeks", 604_800 * SECOND),
    ("month months", 2_630_016 * SECOND),
    ("y yr yrs year years", 31_557_600 * SECOND),
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let escaped: String = text.chars().map(|letter| format!("\\U{:08X}", u32::from(letter))).collect();
    let quota = format!("{{ algorithm = 'exact', count = 1, per = \"{escaped}\" }}");
    match Policy::builder().load(&format!("version = 1\n[[stacks.api.rate_limit]]\nquotas = [{quota}]")) {
        Ok(policy) => {
            let [(_, AnyLayer::RateLimit(limit))] = &policy.layers()[..] else { panic!("one rate limit") };
            assert_eq!(Some(limit.limiter().quotas()[0].period().as_nanos()), nanos(text), "{text:?}");
        }
        Err(error) => {
            assert_eq!(error.line(), Some(3), "{error}");
            let is_plain = text.len() <= 11 && !text.contains(['.', 'M']);
            let meant = nanos(text).filter(|&nanos| is_plain && nanos > 0 && nanos < Duration::MAX.as_nanos());
            assert_eq!(meant, None, "{error}");
        }
    }
});

/// The sum of one or more terms, each a number and a unit, with any white space between those.
fn nanos(text: &str) -> Option<u128> {
    let (text, mut total) = (text.to_ascii_lowercase(), None);
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit() && letter != '.')?);
        let after = after.trim_start();
        let (unit, after) = after.split_at(after.find(|letter: char| !letter.is_alphabetic()).unwrap_or(after.len()));
        let (_, length) = UNITS.iter().find(|(names, _)| names.split(' ').any(|name| name == unit))?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
        let part = fraction.parse::<u128>().ok()?.checked_mul(*length)? / 10_u128.checked_pow(fraction.len() as u32)?;
        let term = whole.parse::<u128>().ok()?.checked_mul(*length)?.checked_add(part)?;
        (total, rest) = (Some(term.checked_add(total.unwrap_or(0))?), after.trim_start());
    }
    total
}
