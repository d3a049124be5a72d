//! What a handler says of a job that it could not apply.

use std::error::Error;
use std::fmt;

const MAX_REASON_BYTES: usize = 1024;

/// The error that a handler returns when it could not apply a job. It tells the backlog whether to retry.
///
/// | The handler | Whose fault | What happens |
/// |---|---|---|
/// | returns [`Failure::unavailable`] | the backend's | the job is retried forever, and no later job overtakes it |
/// | returns [`Failure::permanent`] | the job's | a stored job becomes a dead letter; otherwise `submit` fails |
/// | returns another error with `?`, panics or times out | unknown | the backlog finds out, as described below |
///
/// After a job has failed three times for an unknown cause, the backlog alternates between retrying it and running the
/// jobs behind it. The job becomes a dead letter only if [`dead_after`](crate::BacklogBuilder::dead_after) of those
/// succeed in a row, and it fails again after each of them.
///
/// During an outage no job succeeds, so none becomes a dead letter, even if `degraded_when` does not report the outage.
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
    /// Reports that the backend is unreachable or overloaded, so that any job would fail. The job is retried.
    pub fn unavailable(reason: impl fmt::Display) -> Self {
        Self::new(Fault::Backend, reason)
    }

    /// Reports that this job can never succeed as it is. The job is not retried.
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
