//! Why a policy was refused.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};

/// Text from a file is cut to this many characters in a message.
const MAX_QUOTED: usize = 80;
/// Up to this many valid names are listed beside the nearest.
const MAX_LISTED: usize = 8;

/// The error for a policy that cannot be read or is invalid. Its message names the file, the line and the cause, and
/// says how to fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
}

impl PolicyError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { path: None, line: None, cause: cause.into() }
    }

    /// An error on the line that starts or goes on after `before`.
    pub(crate) fn after(before: &[u8], cause: impl Into<String>) -> Self {
        Self { line: Some(1 + before.iter().filter(|byte| **byte == b'\n').count()), ..Self::new(cause) }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    /// Returns the number of the line with the error, counted from 1. It is `None` if the error is not on one line,
    /// such as when the file cannot be read.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}, line {line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.cause)
    }
}

impl Error for PolicyError {}

/// A fault at a byte of the text.
pub(crate) struct Problem {
    pub(crate) at: usize,
    pub(crate) cause: String,
}

impl Problem {
    pub(crate) fn locate(self, text: &str) -> PolicyError {
        PolicyError::after(&text.as_bytes()[..self.at.min(text.len())], self.cause)
    }
}

/// A user's text, short and with its control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The one of `valid` that is a slip of the finger away from `name`, if any is.
pub(crate) fn resembling<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.chars().take(MAX_QUOTED).collect::<String>().to_lowercase();
    valid.into_iter().find(|valid| strsim::damerau_levenshtein(&name, &valid.to_lowercase()) <= 1 + valid.len() / 8)
}

/// The end of a message about a name that is not one of `valid`.
pub(crate) fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let wrong = wrong.chars().take(MAX_QUOTED).collect::<String>().to_lowercase();
    let likeness = |name: &str| {
        // Edits find a slip of the finger, and Jaro-Winkler a name that was cut short.
        let name = name.to_lowercase();
        strsim::normalized_damerau_levenshtein(&wrong, &name) + strsim::jaro_winkler(&wrong, &name)
    };
    let valid: Vec<_> = valid.into_iter().collect();
    match valid.iter().rev().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        None => "there is none to choose from".to_owned(),
        Some(nearest) if (2..=MAX_LISTED).contains(&valid.len()) => {
            format!("the nearest is {nearest:?} (of {})", valid.join(", "))
        }
        Some(nearest) => format!("the nearest is {nearest:?}"),
    }
}
