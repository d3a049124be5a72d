//! The handle that jobs are submitted to.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::failure::{Failure, Fault};
use crate::replay::Replay;
use crate::shared::{MAX_SUBMITS, Shared};
use crate::{BacklogError, DeadLetter, JobId, Stats};

const MAX_PAGE: usize = 1000;

/// How a job was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Submitted {
    /// The handler has already applied the job.
    Ran(JobId),
    /// The job is durably stored, and will be applied later.
    Stored(JobId),
}

impl Submitted {
    /// Returns the job's id, which the handler also receives.
    pub fn id(self) -> JobId {
        let (Self::Ran(id) | Self::Stored(id)) = self;
        id
    }
}

/// A queue that applies jobs of type `J` at once if it can, and otherwise stores them for later. The [crate](crate) has
/// an example.
///
/// Clones share one backlog. Dropping the last clone starts a [`shutdown`](Self::shutdown).
pub struct Backlog<J> {
    shared: Arc<Shared>,
    runtime: Handle,
    stop: watch::Sender<bool>,
    closed: watch::Receiver<Option<Result<(), BacklogError>>>,
    job: PhantomData<fn(J)>,
}

impl<J: Serialize + DeserializeOwned> Backlog<J> {
    /// Runs the job at once if the feature is healthy and no other job is waiting. Otherwise, or if that run fails, it
    /// stores the job for later.
    ///
    /// It returns an error if the job cannot be stored, or if the handler rejects it with [`Failure::permanent`].
    /// [`BacklogError`] lists the causes.
    ///
    /// Dropping this future, as a server does when its client disconnects, does not cancel a job that has started. The
    /// job runs on, and is stored if it fails.
    pub async fn submit(&self, job: &J) -> Result<Submitted, BacklogError> {
        let refused = |_: &BacklogError| self.shared.counters.refused.add_one();
        let payload = self.encode(job).inspect_err(refused)?;
        let turn = Arc::clone(&self.shared.submits).acquire_owned().await.ok().filter(|_| !*self.stop.borrow());
        let turn = turn.ok_or(BacklogError::Closed).inspect_err(refused)?;
        let shared = Arc::clone(&self.shared);
        let task = self.runtime.spawn(async move {
            let _turn = turn;
            accept(&shared, payload).await.inspect_err(|_| shared.counters.refused.add_one())
        });
        task.await.unwrap_or_else(|error| Err(BacklogError::Unavailable { cause: error.to_string() }))
    }

    fn encode(&self, job: &J) -> Result<Vec<u8>, BacklogError> {
        let payload = serde_json::to_vec(job).map_err(BacklogError::invalid_job)?;
        let (bytes, limit) = (payload.len(), self.shared.settings.max_job_bytes);
        if bytes > limit {
            return Err(BacklogError::TooLarge { bytes, limit });
        }
        // Some values, such as NaN, encode but never decode. Say so while the caller can still act.
        serde_json::from_slice::<J>(&payload).map_err(BacklogError::invalid_job)?;
        Ok(payload)
    }
}

impl<J> Backlog<J> {
    pub(crate) fn start(shared: Arc<Shared>, runtime: Handle) -> Self {
        let (stop, stopping) = watch::channel(false);
        let (report, closed) = watch::channel(None);
        let own = Arc::clone(&shared);
        runtime.spawn(async move {
            Replay::new(&own).run(stopping).await;
            // With every turn in hand, no submit is under way.
            let _turns = own.submits.acquire_many(MAX_SUBMITS).await;
            own.submits.close();
            report.send_replace(Some(own.store.close().await));
        });
        Self { shared, runtime, stop, closed, job: PhantomData }
    }

    /// Returns a page of dead letters, which are the jobs that the backlog has given up on, ordered by id.
    ///
    /// A page holds up to `limit` of them, and at most 1,000. Pass `None` as `after` for the first page, and the last
    /// id of a page for the next one.
    pub async fn dead_letters(&self, after: Option<JobId>, limit: usize) -> Result<Vec<DeadLetter>, BacklogError> {
        self.shared.store.dead_letters(after, limit.min(MAX_PAGE)).await
    }

    /// Moves a dead letter to the back of the queue, with the same id. Returns false if there is no such dead letter.
    pub async fn retry(&self, id: JobId) -> Result<bool, BacklogError> {
        self.shared.store.retry(id).await.inspect(|_| self.shared.arrival.notify_one())
    }

    /// Deletes a dead letter permanently. Returns false if there is no such dead letter.
    pub async fn discard(&self, id: JobId) -> Result<bool, BacklogError> {
        self.shared.store.discard(id).await
    }

    /// Returns the backlog's name.
    pub fn name(&self) -> &str {
        &self.shared.settings.name
    }

    /// Returns the backlog's counters and current size.
    pub fn stats(&self) -> Stats {
        self.shared.counters.beside(self.shared.store.usage())
    }

    /// Stops accepting jobs, waits for running attempts to finish or time out, and closes the store.
    ///
    /// Waiting jobs stay in the store for the next start.
    pub async fn shutdown(&self) -> Result<(), BacklogError> {
        self.stop.send_replace(true);
        let outcome = self.closed.clone().wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Err(BacklogError::Closed))
    }
}

async fn accept(shared: &Shared, payload: Vec<u8>) -> Result<Submitted, BacklogError> {
    let id = shared.ids.next();
    if !shared.is_degraded()
        // A store that is out of reach must not stop a healthy feature, so its last word stands.
        && !shared.store.has_waiting().await.unwrap_or_else(|_| shared.store.usage().waiting > 0)
        && let Ok(_running) = shared.direct_runs.try_acquire()
    {
        match shared.attempt(id, &payload).await {
            Ok(()) => {
                shared.counters.ran.add_one();
                return Ok(Submitted::Ran(id));
            }
            Err(Failure { fault: Fault::Job, reason }) => return Err(BacklogError::Rejected { reason }),
            Err(_) => {}
        }
    }
    shared.store.push(id, payload, shared.settings.limits).await?;
    shared.counters.stored.add_one();
    shared.arrival.notify_one();
    Ok(Submitted::Stored(id))
}

impl<J> Clone for Backlog<J> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            runtime: self.runtime.clone(),
            stop: self.stop.clone(),
            closed: self.closed.clone(),
            job: PhantomData,
        }
    }
}

impl<J> fmt::Debug for Backlog<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backlog").field("name", &self.name()).field("store", &self.shared.store).finish_non_exhaustive()
    }
}
