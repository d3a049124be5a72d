//! Why a backlog said no.

use std::error::Error;
use std::fmt;

/// Why a call to a backlog failed.
///
/// If `submit` fails, the job was not accepted. After [`Unavailable`](Self::Unavailable), though, it may still have
/// been stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BacklogError {
    /// The backlog has reached its size limit.
    Full {
        /// Which limit was reached: `max_jobs` or `max_bytes`.
        setting: &'static str,
        /// The value of that setting.
        limit: u64,
    },
    /// The store has run out of space.
    StorageFull {
        /// The store's error message, for the operator.
        cause: String,
    },
    /// The store failed or did not answer, so the call may or may not have taken effect.
    Unavailable {
        /// What went wrong, for the operator.
        cause: String,
    },
    /// The job's JSON is longer than `max_job_bytes`.
    TooLarge {
        /// The length of the job's JSON, in bytes.
        bytes: usize,
        /// The value of `max_job_bytes`.
        limit: usize,
    },
    /// The job cannot be written as JSON, or cannot be read back.
    InvalidJob {
        /// serde's error message.
        cause: String,
    },
    /// The job ran at once, and the handler returned [`Failure::permanent`](crate::Failure::permanent).
    Rejected {
        /// The reason that the handler gave.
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
