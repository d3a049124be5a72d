//! A job that has been given up.

use serde::de::DeserializeOwned;

use crate::{BacklogError, JobId};

/// A job that the backlog has given up on. It stays in the store until you retry or discard it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    id: JobId,
    payload: Vec<u8>,
    reason: String,
}

impl DeadLetter {
    /// Creates a dead letter for a job that failed with `reason`. Only a [`Store`](crate::store::Store) needs this.
    pub fn new(id: JobId, payload: Vec<u8>, reason: String) -> Self {
        Self { id, payload, reason }
    }

    /// Returns the id that the job was given when it was submitted.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// Returns the job's JSON, as it was stored.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Decodes the job. It fails if the JSON is not a valid `J`.
    pub fn job<J: DeserializeOwned>(&self) -> Result<J, BacklogError> {
        serde_json::from_slice(&self.payload).map_err(BacklogError::invalid_job)
    }

    /// Returns the message of the job's last failure, cut to 1 KiB.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}
