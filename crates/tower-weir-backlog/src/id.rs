//! The id by which a handler knows a repeat.

use std::error::Error;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

/// The id of a submitted job. It stays the same through every attempt, restart and retry, and prints as 32 hex digits.
///
/// Ids are unique across instances, and sort roughly by time. They can be guessed, so do not use them as secrets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(u128);

impl From<u128> for JobId {
    fn from(bits: u128) -> Self {
        Self(bits)
    }
}

impl From<JobId> for u128 {
    fn from(id: JobId) -> Self {
        id.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JobId({self})")
    }
}

impl FromStr for JobId {
    type Err = ParseJobIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_whole = text.len() == 32 && !text.starts_with('+');
        u128::from_str_radix(text, 16).ok().filter(|_| is_whole).map(Self).ok_or(ParseJobIdError)
    }
}

/// The error for text that is not a valid [`JobId`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ParseJobIdError;

impl fmt::Display for ParseJobIdError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not a job id; give its 32 hex digits")
    }
}

impl Error for ParseJobIdError {}

/// Makes ids without asking the store: 48 bits of milliseconds, then 80 bits that count on from a random start.
pub(crate) struct Ids {
    start: u128,
    issued: AtomicU64,
}

impl Ids {
    pub(crate) fn new() -> Self {
        // The standard hasher takes its keys from the operating system.
        let random = RandomState::new();
        let start = (u128::from(random.hash_one(0)) << 15) ^ u128::from(random.hash_one(1));
        Self { start, issued: AtomicU64::new(0) }
    }

    pub(crate) fn next(&self) -> JobId {
        let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        JobId((millis << 80) | (self.start + u128::from(self.issued.fetch_add(1, Relaxed))))
    }
}
