//! Reads the cells other than the time. An error continues "the value ...".

use std::hash::BuildHasher;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use foldhash::quality::FixedState;
use jiff::SignedDuration;

use crate::record::PRIORITIES;

type Read<T> = Result<T, &'static str>;

const MAX_SPAN: Duration = Duration::from_secs(86_400);

/// A unit of time, by its usual names. The first is the short one.
pub(super) const UNITS: [(&[&str], Duration); 4] = [
    (&["s", "sec", "secs", "seconds"], Duration::from_secs(1)),
    (&["ms", "msec", "millis", "milliseconds"], Duration::from_millis(1)),
    (&["us", "µs", "usec", "micros", "microseconds"], Duration::from_micros(1)),
    (&["ns", "nsec", "nanos", "nanoseconds"], Duration::from_nanos(1)),
];

pub(super) fn unit_named(word: &str) -> Option<Duration> {
    UNITS.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(word))).map(|(_, unit)| *unit)
}

/// `unit` is that of a bare number. `None` is the -1 that a balancer writes when no target answered.
pub(super) fn span(text: &str, unit: Duration) -> Read<Option<Duration>> {
    // nginx lists the time of each upstream that it tried, with a dash for one that it did not reach.
    if text.contains(", ") || text.contains(" : ") {
        let mut parts = text.split([',', ':']).map(str::trim).filter(|part| *part != "-");
        return parts.try_fold(None, |sum, part| {
            Ok(span(part, unit)?.into_iter().chain(sum).reduce(|one, other| MAX_SPAN.min(one + other)))
        });
    }
    if text.contains(',') && unit < Duration::from_secs(1) && without_grouping(text).is_some() {
        return Err("has a comma that could mark thousands or a fraction; save the number without grouping");
    }
    let seconds = match text.parse::<f64>().or_else(|_| text.replacen(',', ".", 1).parse()) {
        Ok(-1.0) => return Ok(None),
        Ok(number) => number * unit.as_secs_f64(),
        Err(_) => text.parse::<SignedDuration>().map_err(|_| "is not a length of time")?.as_secs_f64(),
    };
    match Duration::try_from_secs_f64(seconds) {
        Ok(time) if time > MAX_SPAN => {
            Err("is over a day; if it is not in seconds, give its unit, as in duration=COLUMN:ms")
        }
        Ok(time) => Ok(Some(time)),
        Err(_) => Err("is not a length of time"),
    }
}

/// The digits of a number such as `12,345`.
fn without_grouping(text: &str) -> Option<String> {
    let groups: Vec<_> = text.split([',', '\'', '’', '_', ' ', '\u{a0}', '\u{202f}']).collect();
    let (first, rest) = groups.split_first()?;
    let is_grouped = first.len() <= 3 && !first.starts_with('0') && rest.iter().all(|group| group.len() == 3);
    is_grouped.then(|| groups.concat())
}

pub(super) fn whole(text: &str) -> Read<u64> {
    const WRONG: &str = "is not a whole number of 0 or more; a point is not taken to mark thousands";
    text.parse().or_else(|_| match text.rsplit_once(['.', ',']) {
        Some((number, "0" | "00")) => whole(number),
        _ => without_grouping(text).and_then(|digits| digits.parse().ok()).ok_or(WRONG),
    })
}

/// `None` is the 0 that servers write when they sent no reply.
pub(super) fn status(text: &str) -> Read<Option<u64>> {
    match text.parse().or_else(|_| whole(text.split(' ').next().unwrap_or(text))) {
        Ok(0) => Ok(None),
        Ok(status @ 100..=999) => Ok(Some(status)),
        _ => Err("is not an HTTP status"),
    }
}

pub(super) fn rank(text: &str) -> Read<u64> {
    let named = (0..).zip(PRIORITIES).find(|(_, (name, _))| name.eq_ignore_ascii_case(text)).map(|(rank, _)| rank);
    let rank = named.or_else(|| whole(text).ok().filter(|rank| *rank < PRIORITIES.len() as u64));
    rank.ok_or("is not background, low, normal, high or critical, nor their ranks from 0 to 4")
}

pub(super) fn is_true(text: &str) -> bool {
    !["0", "false", "no", "n", "f", "off", "null"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Writes the first address of a list, as `Record::address` reads it.
pub(super) fn address(text: &str, out: &mut Vec<u8>) -> Read<()> {
    let plain = text.parse::<IpAddr>().ok();
    let text = if plain.is_some() { text } else { text.split(',').next().unwrap_or(text).trim() };
    let bare = |text: &str| text.trim_matches(['[', ']']).split('%').next()?.parse::<IpAddr>().ok();
    let without_port = || text.parse::<SocketAddr>().map(|it| it.ip()).ok().or_else(|| bare(text.rsplit_once(':')?.0));
    match plain.or_else(|| bare(text)).or_else(without_port).map(|address| address.to_canonical()) {
        Some(IpAddr::V4(address)) => out.extend(address.octets()),
        Some(IpAddr::V6(address)) => out.extend(address.octets()),
        None if is_host_name(text) => {
            // A network of its own in 100::/8, where no client is.
            let name = text.to_ascii_lowercase();
            let network = 1 << 56 | FixedState::default().hash_one(&name) >> 8;
            out.extend((u128::from(network) << 64).to_be_bytes().into_iter().chain(name.into_bytes()));
        }
        None => return Err("is not an IP address"),
    }
    Ok(())
}

/// Apache writes these with `HostnameLookups`.
fn is_host_name(text: &str) -> bool {
    let ends_in_word =
        text.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(|it: char| it.is_ascii_alphabetic()));
    let is_plain = text.len() <= 253 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    (ends_in_word && is_plain) || text == "localhost"
}

/// The path of a request line, a URL or a path.
pub(super) fn route(text: &str) -> &str {
    let target = text.rsplit_once(" HTTP/").and_then(|(start, _)| start.split(' ').nth(1)).unwrap_or(text);
    let target = target.split(['?', '#']).next().unwrap_or(target);
    match target.split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((_, rest)) => rest.find('/').map_or("/", |slash| &rest[slash..]),
        None => target,
    }
}
