//! What the fuzz targets share. Their reference parsers follow the specifications, and share no code with ours.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio::runtime::{Builder, Runtime};

/// Longer times are read as this.
pub const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Runs `work` in paused time.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    let runtime: Runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(work)
}

/// Reads lines of `name: value` up to an empty one, as a server would hand them on. Other lines are skipped.
pub fn headers<'a>(lines: &mut impl Iterator<Item = &'a [u8]>) -> HeaderMap {
    let field = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        Some((HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
    };
    lines.take_while(|line| !line.is_empty()).filter_map(field).collect()
}

pub fn lines(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == b'\n')
}

/// A run of digits, or the most that can be counted.
pub fn digits(text: &str) -> Option<u64> {
    (!text.is_empty() && text.chars().all(|letter| letter.is_ascii_digit())).then(|| text.parse().unwrap_or(u64::MAX))
}

pub fn grpc_timeout(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok().filter(|text| text.len() <= 9)?;
    let second = Duration::from_secs(1);
    let [milli, micro, nano] = [1000, 1_000_000, 1_000_000_000].map(|parts| second / parts);
    let units = [('H', second * 3600), ('M', second * 60), ('S', second), ('m', milli), ('u', micro), ('n', nano)];
    units.into_iter().find_map(|(letter, unit)| Some(unit * digits(text.strip_suffix(letter)?)? as u32))
}

/// Splits from the left at each `separator` outside quotes (RFC 9110, 5.6.4). `None` if a quote is left open.
pub fn split_list(text: &str, separator: char) -> Option<Vec<&str>> {
    let (mut parts, mut start, mut is_quoted, mut letters) = (Vec::new(), 0, false, text.char_indices());
    while let Some((index, letter)) = letters.next() {
        match letter {
            '\\' if is_quoted => _ = letters.next(),
            '"' => is_quoted = !is_quoted,
            _ if letter == separator && !is_quoted => {
                parts.push(&text[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (!is_quoted).then(|| parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect())
}

/// `token` or `token=value`, with the name in lower case and the value without its quotes. Escapes stay.
pub fn parameter(text: &str) -> Option<(String, Option<&str>)> {
    let is_token = |text: &str| HeaderName::from_bytes(text.as_bytes()).is_ok() && !text.contains('"');
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    let value = match value {
        None => None,
        Some(token) if is_token(token) => Some(token),
        Some(quoted) => {
            let inside = quoted.strip_prefix('"')?.strip_suffix('"')?;
            let unescaped = inside.replace("\\\\", "").replace("\\\"", "");
            Some(Some(inside).filter(|_| !unescaped.contains('"') && !unescaped.ends_with('\\'))?)
        }
    };
    is_token(name).then(|| (name.to_ascii_lowercase(), value))
}

/// The members of all the lines of a list field. `None` if one is not well formed.
pub fn members<'a>(headers: &'a HeaderMap, name: &str) -> Option<Vec<&'a str>> {
    let lines = headers.get_all(name).into_iter().map(|line| split_list(line.to_str().ok()?, ','));
    Some(lines.collect::<Option<Vec<_>>>()?.concat())
}
