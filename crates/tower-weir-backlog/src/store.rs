//! Implement a store of your own for a backlog's jobs. You do not need this module to use an existing store.

use std::fmt::Debug;
use std::pin::Pin;
use std::time::Duration;

use crate::{BacklogError, DeadLetter, JobId};

/// The future that the methods of a [`Store`] return.
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = Result<T, BacklogError>> + Send + 'a>>;

/// Storage for one queue of waiting jobs and one set of dead letters, which several instances may share.
///
/// All instances submit jobs, and one of them, the *leader*, replays them. Every implementation must guarantee the
/// following:
///
/// - Each change is atomic, and is durable before the call returns success.
/// - Reading a job does not remove it. If the leader dies, its jobs are still in the queue for the next leader.
/// - Only `push` fails because of the size limits.
/// - Every call finishes in bounded time. A call that fails with [`BacklogError::Unavailable`] may have taken effect.
///
/// Any method that a later release adds will have a default, so your implementation will keep compiling.
pub trait Store: Debug + Send + Sync + 'static {
    /// Adds a job at the back of the queue, or fails with [`BacklogError::Full`] if that would exceed `limits`.
    fn push(&self, id: JobId, payload: Vec<u8>, limits: Limits) -> StoreFuture<'_, ()>;

    /// Returns whether any job is waiting. The backlog calls this each time before it runs a new job at once.
    fn has_waiting(&self) -> StoreFuture<'_, bool>;

    /// Makes this instance the leader for `term`, or renews its term. Returns false while another instance is the
    /// leader.
    ///
    /// The backlog calls this before each replay attempt, with a term that is longer than the attempt can take.
    fn lead(&self, term: Duration) -> StoreFuture<'_, bool>;

    /// Returns the first waiting job, or the first one after the position `after`. The job at `after` may already be
    /// gone.
    fn next(&self, after: Option<Position>) -> StoreFuture<'_, Option<Waiting>>;

    /// Removes a job from anywhere in the queue. It does nothing if the job is already gone.
    fn complete(&self, position: Position) -> StoreFuture<'_, ()>;

    /// Moves a job from the queue to the dead letters. It does nothing if the job is already gone.
    fn bury(&self, position: Position, reason: String) -> StoreFuture<'_, ()>;

    /// Returns up to `limit` dead letters whose ids are greater than `after`, ordered by id.
    fn dead_letters(&self, after: Option<JobId>, limit: usize) -> StoreFuture<'_, Vec<DeadLetter>>;

    /// Moves a dead letter to the back of the queue. Returns false if there is no such dead letter.
    fn retry(&self, id: JobId) -> StoreFuture<'_, bool>;

    /// Deletes a dead letter. Returns false if there is no such dead letter.
    fn discard(&self, id: JobId) -> StoreFuture<'_, bool>;

    /// Returns how much the store held at the time of this instance's latest call. It must not block.
    fn usage(&self) -> Usage;

    /// Gives up leadership, and releases anything else that this instance holds. Later calls may fail with
    /// [`BacklogError::Closed`].
    fn close(&self) -> StoreFuture<'_, ()>;
}

/// A job's position in the queue. A later job has a greater position, and no position is reused while the store is
/// open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u128);

/// A job that is waiting in the queue, as returned by [`Store::next`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub(crate) position: Position,
    pub(crate) id: JobId,
    pub(crate) payload: Vec<u8>,
}

impl Waiting {
    /// Creates a waiting job from its position, and the `id` and `payload` that it was pushed with.
    pub fn new(position: Position, id: JobId, payload: Vec<u8>) -> Self {
        Self { position, id, payload }
    }
}

/// How much a store may hold, counting both waiting jobs and dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The maximum number of jobs.
    pub jobs: u64,
    /// The maximum total size of their payloads, in bytes.
    pub bytes: u64,
}

impl Limits {
    /// Returns [`BacklogError::Full`] if a store that holds `usage` has no room for another job of `bytes` bytes.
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
    /// Jobs waiting in the queue.
    pub waiting: u64,
    /// Dead letters.
    pub dead: u64,
    /// The total size of the payloads of waiting jobs and dead letters, in bytes.
    pub bytes: u64,
}
