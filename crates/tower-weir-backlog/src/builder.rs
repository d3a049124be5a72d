//! The settings of a backlog.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};

use crate::id::Ids;
use crate::shared::{Handler, MAX_DIRECT_RUNS, MAX_SUBMITS, Settings, Shared};
use crate::stats::Counters;
use crate::store::{Limits, Store};
use crate::{Backlog, ConfigError, Failure, JobId};

const MAX_TIME: Duration = Duration::from_secs(86_400);
const MAX_JOB_BYTES: usize = 64 << 20;

/// Builds a [`Backlog`]. It needs a [`store`](Self::store) and a [`handler`](Self::handler).
#[must_use]
pub struct BacklogBuilder<J> {
    settings: Settings,
    store: Option<Box<dyn Store>>,
    handler: Option<Handler>,
    job: PhantomData<fn(J)>,
}

impl<J: Serialize + DeserializeOwned> Backlog<J> {
    /// Returns a builder for a backlog.
    pub fn builder() -> BacklogBuilder<J> {
        let settings = Settings {
            name: "backlog".to_owned(),
            is_degraded: Box::new(|| false),
            pace: (200, Duration::from_secs(1)),
            timeout: Duration::from_secs(10),
            first_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(5),
            dead_after: 5,
            limits: Limits { jobs: 1_000_000, bytes: 256 << 20 },
            max_job_bytes: 1 << 20,
        };
        BacklogBuilder { settings, store: None, handler: None, job: PhantomData }
    }
}

impl<J: DeserializeOwned> BacklogBuilder<J> {
    /// Sets the name that appears in logs and errors. The default is `backlog`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Sets the store in which jobs wait. The backlog closes the store when it shuts down.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Box::new(store));
        self
    }

    /// Sets the function that applies one job.
    ///
    /// It can be called more than once for the same job, always with the same id, so it must ignore duplicates.
    pub fn handler<F>(mut self, handler: impl Fn(JobId, J) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.handler = Some(Box::new(move |id, payload| Ok(Box::pin(handler(id, serde_json::from_slice(payload)?)))));
        self
    }

    /// Sets a closure that tells whether the feature is degraded. By default it never is.
    ///
    /// While the closure returns true, every job is stored and the handler is not called. The closure must be cheap, as
    /// `DegradeLayer::is_degraded` is.
    pub fn degraded_when(mut self, is_degraded: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.settings.is_degraded = Box::new(is_degraded);
        self
    }

    /// Replays at most `count` jobs in each `period`, evenly spaced. The default is 200 a second.
    ///
    /// New jobs join the queue until it is empty. So keep this well above the rate at which jobs arrive, or the queue
    /// never drains.
    pub fn pace(mut self, count: u64, period: Duration) -> Self {
        self.settings.pace = (count, period);
        self
    }

    /// Sets how long one attempt at a job may take before it is cancelled and counted as failed. The default is 10 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Sets the pause after a failed attempt. It starts at `first`, and doubles with each failure up to `max`. The
    /// defaults are 100 ms and 5 s.
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        (self.settings.first_backoff, self.settings.max_backoff) = (first, max);
        self
    }

    /// Sets how many other jobs must succeed in a row, while one job keeps failing, before that job becomes a dead
    /// letter.
    ///
    /// The default is 5. See [`Failure`].
    pub fn dead_after(mut self, successes: u32) -> Self {
        self.settings.dead_after = successes;
        self
    }

    /// Sets the most jobs that the store may hold, including dead letters. The default is 1,000,000.
    pub fn max_jobs(mut self, jobs: u64) -> Self {
        self.settings.limits.jobs = jobs;
        self
    }

    /// Sets the most bytes of job JSON that the store may hold, including dead letters. The default is 256 MiB.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.settings.limits.bytes = bytes;
        self
    }

    /// Sets the maximum size of one job's JSON, in bytes. The default is 1 MiB, and the most that you can set
    /// is 64 MiB.
    pub fn max_job_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_job_bytes = bytes;
        self
    }

    /// Builds the backlog, and starts the task that replays stored jobs.
    ///
    /// It fails outside a tokio runtime, or if a setting is invalid. Every duration must be above zero and at most a
    /// day.
    pub fn build(self) -> Result<Backlog<J>, ConfigError> {
        let Self { settings, store, handler, .. } = self;
        let error = |setting, problem: &str| ConfigError::new(&settings.name, setting, problem);
        let Settings { pace: (count, period), timeout, first_backoff, max_backoff, max_job_bytes, .. } = settings;
        let times = [("pace", period), ("timeout", timeout), ("backoff", first_backoff), ("backoff", max_backoff)];
        if let Some((setting, time)) = times.into_iter().find(|(_, time)| time.is_zero() || *time > MAX_TIME) {
            return Err(error(setting, &format!("has a time of {time:?}; give one above zero and up to a day")));
        }
        let counts = [("pace", count), ("dead_after", settings.dead_after.into())];
        if let Some((setting, _)) = counts.into_iter().find(|(_, count)| *count == 0) {
            return Err(error(setting, "has a count of 0; give at least 1"));
        }
        if first_backoff > max_backoff {
            return Err(error("backoff", &format!("starts at {first_backoff:?}, above {max_backoff:?}; swap them")));
        }
        if max_job_bytes > MAX_JOB_BYTES {
            return Err(error("max_job_bytes", &format!("({max_job_bytes}) is too high; give up to {MAX_JOB_BYTES}")));
        }
        let handler = handler.ok_or_else(|| error("handler", "is missing; give the function that applies a job"))?;
        let store = store.ok_or_else(|| error("store", "is missing; give one, such as a DiskStore"))?;
        let runtime = Handle::try_current().map_err(|_| error("build", "needs a tokio runtime; call it inside one"))?;
        let shared = Shared {
            settings,
            store,
            handler,
            ids: Ids::new(),
            counters: Counters::default(),
            submits: Arc::new(Semaphore::new(MAX_SUBMITS as usize)),
            direct_runs: Semaphore::new(MAX_DIRECT_RUNS),
            arrival: Notify::new(),
        };
        Ok(Backlog::start(Arc::new(shared), runtime))
    }
}

impl<J> fmt::Debug for BacklogBuilder<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BacklogBuilder").field("name", &self.settings.name).finish_non_exhaustive()
    }
}
