//! The shapes of the kernel's text files.

use std::fs;
use std::path::Path;

/// Lossy, since a process's name or a mount's path may hold any bytes.
pub(super) fn text(path: &Path) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A file that holds one number. `max` and `-1`, which mean "no limit", give `None`.
pub(super) fn number(path: &Path) -> Option<u64> {
    text(path).ok()?.trim().parse().ok()
}

/// The word after `key`, on the line that starts with it.
pub(super) fn word_after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().map(str::split_whitespace).find_map(|mut words| (words.next()? == key).then(|| words.next())?)
}

pub(super) fn number_after(text: &str, key: &str) -> Option<u64> {
    word_after(text, key)?.parse().ok()
}
