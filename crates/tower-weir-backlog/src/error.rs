//! Why a backlog said no.

use std::error::Error;
use std::fmt;

/// Why a call failed. A job whose `submit` failed was not accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BacklogError {
    /// The backlog holds as much as it may.
    Full {
        /// `max_jobs` or `max_bytes`.
        setting: &'static str,
        /// The value of that setting.
        limit: u64,
    },
    /// The store has run out of space.
    StorageFull {
        /// What the store said, for the operator.
        cause: String,
    },
    /// The store gave no certain answer, and the call may or may not have taken effect.
    Unavailable {
        /// What went wrong, for the operator.
        cause: String,
    },
    /// The job's JSON is longer than `max_job_bytes`.
    TooLarge {
        /// Its length.
        bytes: usize,
        /// The value of that setting.
        limit: usize,
    },
    /// The job cannot be written as JSON, or cannot be read back.
    InvalidJob {
        /// What serde said.
        cause: String,
    },
    /// The job ran at once, and its handler answered [`Failure::permanent`](crate::Failure::permanent).
    Rejected {
        /// What the handler said.
        reason: String,
    },
    /// The backlog has shut down.
    Closed,
}

impl BacklogError {
    pub(crate) fn invalid_job(error: serde_json::Error) -> Self {
        Self::InvalidJob { cause: error.to_string() }
    }
}

impl fmt::Display for BacklogError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full { setting, limit } => {
                write!(f, "the backlog has reached {setting} ({limit}); try later, discard dead letters or raise it")
            }
            Self::StorageFull { cause } => write!(f, "the backlog's store is out of space ({cause}); free some"),
            Self::Unavailable { cause } => write!(f, "the backlog's store is unavailable ({cause}); try again"),
            Self::TooLarge { bytes, limit } => {
                write!(f, "the job is {bytes} bytes long, above max_job_bytes ({limit}); shorten it or raise that")
            }
            Self::InvalidJob { cause } => write!(f, "the job does not convert to and from JSON: {cause}"),
            Self::Rejected { reason } => write!(f, "the handler rejected the job: {reason}"),
            Self::Closed => f.write_str("the backlog has shut down"),
        }
    }
}

impl Error for BacklogError {}
