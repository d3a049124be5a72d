//! A backlog in front of a backend that the test steers.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_weir_backlog::store::Store;
use tower_weir_backlog::{Backlog, BacklogBuilder, Failure, JobId, Submitted};

use crate::{MILLISECOND, SECOND};

/// Jobs are numbers, so that their order is plain to see.
pub type Job = u32;

/// One backlog's place in a store: a file, or a key on a server. It starts empty.
pub trait Site: Sync {
    /// Attaches a new instance.
    fn open(&self) -> impl Future<Output = impl Store>;
}

/// What the backend does with an attempt.
#[derive(Clone, Copy, Debug)]
pub enum Verdict {
    /// Applies it.
    Apply,
    /// Applies it after this long.
    ApplyAfter(Duration),
    /// Fails, and names no culprit.
    Fail,
    /// Fails, and blames itself.
    Unavailable,
    /// Fails, and blames the job.
    Permanent,
    /// Panics.
    Panic,
}

struct Backend {
    is_degraded: AtomicBool,
    judge: Mutex<Box<dyn FnMut(Job) -> Verdict + Send>>,
    attempts: Mutex<Vec<(JobId, Job)>>,
    applied: Mutex<Vec<Job>>,
}

impl Backend {
    async fn handle(self: Arc<Self>, id: JobId, job: Job) -> Result<(), Failure> {
        let verdict = self.judge.lock().unwrap()(job);
        self.attempts.lock().unwrap().push((id, job));
        match verdict {
            Verdict::Apply => {}
            Verdict::ApplyAfter(time) => sleep(time).await,
            Verdict::Fail => return Err(format!("job {job} failed").into()),
            Verdict::Unavailable => return Err(Failure::unavailable("no connection")),
            Verdict::Permanent => return Err(Failure::permanent("no such product")),
            Verdict::Panic => panic!("job {job} is cursed"),
        }
        self.applied.lock().unwrap().push(job);
        Ok(())
    }
}

/// It starts degraded, with a backend that applies everything.
pub struct Rig {
    /// The backlog under test.
    pub backlog: Backlog<Job>,
    backend: Arc<Backend>,
}

impl std::fmt::Debug for Rig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.backlog.fmt(f)
    }
}

impl Rig {
    /// With a pace and a backoff that are quick in real time.
    pub async fn start(site: &impl Site) -> Self {
        Self::with(site, |builder| builder).await
    }

    /// With further settings.
    pub async fn with(site: &impl Site, set: impl FnOnce(BacklogBuilder<Job>) -> BacklogBuilder<Job>) -> Self {
        let backend = Arc::new(Backend {
            is_degraded: AtomicBool::new(true),
            judge: Mutex::new(Box::new(|_| Verdict::Apply)),
            attempts: Mutex::default(),
            applied: Mutex::default(),
        });
        let (signal, handler) = (Arc::clone(&backend), Arc::clone(&backend));
        let builder = Backlog::builder()
            .store(site.open().await)
            .degraded_when(move || signal.is_degraded.load(SeqCst))
            .handler(move |id, job| Arc::clone(&handler).handle(id, job))
            .pace(10_000, SECOND)
            .backoff(MILLISECOND, 2 * MILLISECOND);
        Self { backlog: set(builder).build().unwrap(), backend }
    }

    /// Sets the health signal.
    pub fn set_degraded(&self, is_degraded: bool) {
        self.backend.is_degraded.store(is_degraded, SeqCst);
    }

    /// Reports the feature healthy, and lets `judge` decide each attempt.
    pub fn run(&self, judge: impl FnMut(Job) -> Verdict + Send + 'static) {
        *self.backend.judge.lock().unwrap() = Box::new(judge);
        self.set_degraded(false);
    }

    /// Submits each job in turn, and checks that it was stored.
    pub async fn store(&self, jobs: impl IntoIterator<Item = Job>) -> Vec<JobId> {
        let mut ids = Vec::new();
        for job in jobs {
            let submitted = self.backlog.submit(&job).await.unwrap();
            assert_eq!(submitted, Submitted::Stored(submitted.id()));
            ids.push(submitted.id());
        }
        ids
    }

    /// Every call of the handler.
    pub fn attempts(&self) -> Vec<(JobId, Job)> {
        self.backend.attempts.lock().unwrap().clone()
    }

    /// Waits until the handler has been called `count` times.
    pub async fn attempted(&self, count: usize) {
        until(|| self.backend.attempts.lock().unwrap().len() >= count).await;
    }

    /// Waits for an empty line, and gives the jobs that were applied.
    pub async fn drained(&self) -> Vec<Job> {
        until(|| self.backlog.stats().waiting == 0).await;
        self.backend.applied.lock().unwrap().clone()
    }

    /// The jobs among the dead letters.
    pub async fn dead(&self) -> Vec<Job> {
        self.backlog.dead_letters(None, 1000).await.unwrap().iter().map(|letter| letter.job().unwrap()).collect()
    }
}

/// Waits for `condition`, and fails the test after a minute.
pub async fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + 60 * SECOND;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        sleep(MILLISECOND).await;
    }
}
