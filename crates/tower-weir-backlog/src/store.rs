//! Where a backlog keeps its jobs. Only those who write a store need this module.

use std::fmt::Debug;
use std::pin::Pin;
use std::time::Duration;

use crate::{BacklogError, DeadLetter, JobId};

/// The future that a [`Store`] answers with.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, BacklogError>> + Send + 'a>>;

/// One line of waiting jobs and one set of dead letters, which several instances may share.
///
/// Every implementation keeps these promises:
///
/// - A change is atomic, and is durable before its reply says so.
/// - Reading takes nothing away, so an instance that dies leaves its jobs in the line for the next leader.
/// - Only `push` is refused for its limits.
/// - Every call ends in bounded time. One that ends in [`BacklogError::Unavailable`] may have taken effect.
///
/// A method that a later release adds will have a default, so an implementation goes on compiling.
pub trait Store: Debug + Send + Sync + 'static {
    /// Adds a job at the back of the line, or fails with [`BacklogError::Full`] if `limits` do not admit it.
    fn push(&self, id: JobId, payload: Vec<u8>, limits: Limits) -> StoreFuture<'_, ()>;

    /// Whether the line holds any job. It is asked before each direct run.
    fn has_waiting(&self) -> StoreFuture<'_, bool>;

    /// Takes or renews, for `term`, the sole right to replay. Answers `false` while another instance has it.
    ///
    /// It is asked before each attempt, with a term that outlasts the attempt.
    fn lead(&self, term: Duration) -> StoreFuture<'_, bool>;

    /// The first job in the line, or the first behind `after`, whether or not that one still waits.
    fn next(&self, after: Option<Position>) -> StoreFuture<'_, Option<Waiting>>;

    /// Removes a job from anywhere in the line. Does nothing if it is gone.
    fn complete(&self, position: Position) -> StoreFuture<'_, ()>;

    /// Moves a job from the line to the dead letters. Does nothing if it is gone.
    fn bury(&self, position: Position, reason: String) -> StoreFuture<'_, ()>;

    /// Up to `limit` dead letters whose ids are above `after`, in the order of their ids.
    fn dead_letters(&self, after: Option<JobId>, limit: usize) -> StoreFuture<'_, Vec<DeadLetter>>;

    /// Moves a dead letter to the back of the line. Answers whether there was one.
    fn retry(&self, id: JobId) -> StoreFuture<'_, bool>;

    /// Deletes a dead letter. Answers whether there was one.
    fn discard(&self, id: JobId) -> StoreFuture<'_, bool>;

    /// What the store held at this instance's latest call. It must not block.
    fn usage(&self) -> Usage;

    /// Gives up the lead and whatever else this instance holds. Later calls may fail with [`BacklogError::Closed`].
    fn close(&self) -> StoreFuture<'_, ()>;
}

/// A place in the line. A later job has a greater one, and none is used twice while a store is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u128);

/// A job in the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub(crate) position: Position,
    pub(crate) id: JobId,
    pub(crate) payload: Vec<u8>,
}

impl Waiting {
    /// The job that was pushed with this `id` and `payload`.
    pub fn new(position: Position, id: JobId, payload: Vec<u8>) -> Self {
        Self { position, id, payload }
    }
}

/// How much a store may hold, waiting jobs and dead letters together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most jobs.
    pub jobs: u64,
    /// The most bytes of payload.
    pub bytes: u64,
}

impl Limits {
    /// Checks that a payload of `bytes` fits beside `usage`.
    pub fn admit(self, usage: Usage, bytes: u64) -> Result<(), BacklogError> {
        if usage.waiting.saturating_add(usage.dead) >= self.jobs {
            return Err(BacklogError::Full { setting: "max_jobs", limit: self.jobs });
        }
        if usage.bytes.saturating_add(bytes) > self.bytes {
            return Err(BacklogError::Full { setting: "max_bytes", limit: self.bytes });
        }
        Ok(())
    }
}

/// How much a store holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Jobs in the line.
    pub waiting: u64,
    /// Dead letters.
    pub dead: u64,
    /// The payloads of both.
    pub bytes: u64,
}
