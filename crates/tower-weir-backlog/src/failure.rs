//! What a handler says of a job that it could not apply.

use std::error::Error;
use std::fmt;

const MAX_REASON_BYTES: usize = 1024;

/// Why a handler could not apply a job, and whose fault that is.
///
/// | Made by | Whose fault | What follows |
/// |---|---|---|
/// | [`Failure::unavailable`] | the backend's | the job is retried for ever, and none passes it |
/// | [`Failure::permanent`] | the job's | it becomes a dead letter, or in a direct run the caller's error |
/// | `?` on any error, a panic, the timeout | unknown | the backlog finds out, as below |
///
/// A job that fails three times for an unknown cause takes turns with the jobs behind it. It becomes a dead letter
/// only when [`dead_after`](crate::BacklogBuilder::dead_after) of those succeed in a row while it still fails after
/// each. In an outage none succeeds, so nothing is given up, whether or not the health signal knows of it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) fault: Fault,
    pub(crate) reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Backend,
    Job,
    Unknown,
}

impl Failure {
    /// The backend is out of reach or overloaded, and would fail any job.
    pub fn unavailable(reason: impl fmt::Display) -> Self {
        Self::new(Fault::Backend, reason)
    }

    /// This job can never succeed as it is.
    pub fn permanent(reason: impl fmt::Display) -> Self {
        Self::new(Fault::Job, reason)
    }

    pub(crate) fn new(fault: Fault, reason: impl fmt::Display) -> Self {
        let mut reason = reason.to_string();
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        Self { fault, reason }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(Fault::Unknown, error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
