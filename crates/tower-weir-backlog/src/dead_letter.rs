//! A job that has been given up.

use serde::de::DeserializeOwned;

use crate::{BacklogError, JobId};

/// A job that is no longer replayed. It is kept until it is retried or discarded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    id: JobId,
    payload: Vec<u8>,
    reason: String,
}

impl DeadLetter {
    /// For a [`Store`](crate::store::Store): the job that was buried for this `reason`.
    pub fn new(id: JobId, payload: Vec<u8>, reason: String) -> Self {
        Self { id, payload, reason }
    }

    /// The id that the job has had since it was submitted.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// The job as it was stored, in JSON.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The job, if it decodes as a `J`.
    pub fn job<J: DeserializeOwned>(&self) -> Result<J, BacklogError> {
        serde_json::from_slice(&self.payload).map_err(BacklogError::invalid_job)
    }

    /// Its last failure, cut to 1 KiB.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}
