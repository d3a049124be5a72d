//! What a replay takes from each line of a log.

use http::HeaderName;

/// A field's place in the list of fields, and in each record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldId(pub(crate) usize);

impl FieldId {
    // Every replay starts its list with these.
    pub(crate) const TIME: Self = Self(0);
    pub(crate) const DURATION: Self = Self(1);
    pub(crate) const STATUS: Self = Self(2);
    pub(crate) const ADDRESS: Self = Self(3);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    Time,
    Duration,
    Status,
    Address,
    Route,
    Header(HeaderName),
    /// The header `authorization`, for which a log may hold only the token.
    Bearer,
    Key,
    Plan,
    Cost,
    Priority,
    Condition,
    /// The time that the caller would wait.
    Deadline,
}

/// When it is an error for the log to lack a field. The strictest is last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Never,
    /// Its layer is rehearsed only on a log that has durations.
    WithDurations,
    Always,
}

#[derive(Debug)]
pub(crate) struct Field {
    /// The `NAME` of `--field`.
    pub(crate) name: String,
    pub(crate) meaning: Meaning,
    pub(crate) need: Need,
    /// Whether it is part of the key that tells the stack's callers apart.
    pub(crate) identifies: bool,
    /// The `COLUMN` of `--field`.
    pub(crate) column: Option<String>,
}
