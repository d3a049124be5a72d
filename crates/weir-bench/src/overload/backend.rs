//! The simulated backend, which all instances share.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, Response};
use tokio::sync::oneshot::{self, error::RecvError};
use tokio::time::Instant;
use tower::Service;

use super::scenario::Discipline;

/// A request's body: how long it takes a worker at full speed.
pub(super) struct Work(pub(super) Duration);

/// In the order of arrival.
type JobId = u64;

struct Jobs {
    discipline: Discipline,
    workers: usize,
    last_id: JobId,
    waiting: BTreeMap<JobId, (Work, oneshot::Sender<()>)>,
    /// By the progress at which each ends.
    running: BTreeMap<(Duration, JobId), oneshot::Sender<()>>,
    ends: BTreeMap<JobId, Duration>,
    /// The work that a job would have had done, had it run from the start. All running jobs have one speed.
    progress: Duration,
    updated: Instant,
}

impl Jobs {
    /// How many times as long as usual a running job takes now.
    fn slowdown(&self) -> f64 {
        let crowding = (self.running.len() as f64 / self.workers as f64).max(1.0);
        match self.discipline {
            Discipline::Thrashing { penalty } => crowding * (1.0 + penalty * (crowding - 1.0)),
            Discipline::Pool | Discipline::Cancelling => 1.0,
        }
    }

    /// Brings the progress up to date, makes the change, and begins the jobs that can begin.
    fn update(&mut self, change: impl FnOnce(&mut Self)) {
        let now = Instant::now();
        self.progress += (now - self.updated).div_f64(self.slowdown());
        self.updated = now;
        change(self);
        while (self.running.len() < self.workers || matches!(self.discipline, Discipline::Thrashing { .. }))
            && let Some((id, (Work(work), done))) = self.waiting.pop_first()
        {
            self.running.insert((self.progress + work, id), done);
            self.ends.insert(id, self.progress + work);
        }
    }

    fn remove(&mut self, id: JobId) -> Option<oneshot::Sender<()>> {
        self.waiting.remove(&id);
        self.running.remove(&(self.ends.remove(&id)?, id))
    }
}

#[derive(Clone)]
pub(super) struct Backend(Arc<Mutex<Jobs>>);

impl Backend {
    pub(super) fn new(discipline: Discipline, workers: usize) -> Self {
        Self(Arc::new(Mutex::new(Jobs {
            discipline,
            workers,
            last_id: 0,
            waiting: BTreeMap::new(),
            running: BTreeMap::new(),
            ends: BTreeMap::new(),
            progress: Duration::ZERO,
            updated: Instant::now(),
        })))
    }

    fn jobs(&self) -> MutexGuard<'_, Jobs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_workers(&self, workers: usize) {
        self.jobs().update(|jobs| jobs.workers = workers);
    }

    pub(super) fn next_end(&self) -> Option<Instant> {
        let jobs = self.jobs();
        let (end, _) = jobs.running.keys().next()?;
        Some(jobs.updated + end.saturating_sub(jobs.progress).mul_f64(jobs.slowdown()))
    }

    pub(super) fn end_next_job(&self) {
        self.jobs().update(|jobs| {
            let next = jobs.running.keys().next().copied();
            // The caller may have given up.
            _ = next.and_then(|(_, id)| jobs.remove(id)).map(|done| done.send(()));
        });
    }
}

pub(super) struct Call {
    id: JobId,
    done: oneshot::Receiver<()>,
    /// Set until the reply, if the backend drops abandoned work.
    cancels: Option<Backend>,
}

impl Future for Call {
    type Output = Result<Response<String>, RecvError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let done = std::task::ready!(self.done.poll_unpin(cx));
        self.cancels = None;
        Poll::Ready(done.map(|()| Response::default()))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(backend) = &self.cancels {
            backend.jobs().update(|jobs| drop(jobs.remove(self.id)));
        }
    }
}

impl Service<Request<Work>> for Backend {
    type Response = Response<String>;
    type Error = RecvError;
    type Future = Call;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), RecvError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Work>) -> Call {
        let (sender, done) = oneshot::channel();
        let mut jobs = self.jobs();
        jobs.last_id += 1;
        let id = jobs.last_id;
        jobs.update(|jobs| _ = jobs.waiting.insert(id, (request.into_body(), sender)));
        Call { id, done, cancels: (jobs.discipline != Discipline::Pool).then(|| self.clone()) }
    }
}
