//! A backend of some workers behind an unbounded first-come queue. It finishes a job even if the caller has gone.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Map;
use http::{Request, Response};
use tokio::sync::oneshot::{self, error::RecvError};
use tokio::time::Instant;
use tower::Service;

/// How service times are spread. Each has a mean of 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Spread {
    Constant,
    Exponential,
    /// 90% take 0.4, 9% take 4, and 1% take 28, which is past any deadline.
    LongTailed,
}

impl Spread {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Constant => "constant",
            Self::Exponential => "exponential",
            Self::LongTailed => "long_tailed",
        }
    }

    pub(crate) fn draw(self, random: &mut fastrand::Rng) -> f64 {
        match (self, random.f64()) {
            (Self::Constant, _) => 1.0,
            (Self::Exponential, uniform) => -(1.0 - uniform).ln(),
            (Self::LongTailed, ..0.9) => 0.4,
            (Self::LongTailed, ..0.99) => 4.0,
            (Self::LongTailed, _) => 28.0,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    pub(super) workers: usize,
    pub(super) service_time: Duration,
}

impl Capacity {
    pub(super) fn per_second(self) -> f64 {
        self.workers as f64 / self.service_time.as_secs_f64()
    }
}

struct Shop {
    capacity: Capacity,
    spread: Spread,
    random: fastrand::Rng,
    waiting: VecDeque<oneshot::Sender<()>>,
    /// By the time that each ends, and then in the order that they began.
    running: BTreeMap<(Instant, u64), oneshot::Sender<()>>,
    begun: u64,
}

impl Shop {
    fn begin_jobs(&mut self) {
        while self.running.len() < self.capacity.workers
            && let Some(job) = self.waiting.pop_front()
        {
            let takes = self.capacity.service_time.mul_f64(self.spread.draw(&mut self.random));
            self.begun += 1;
            self.running.insert((Instant::now() + takes, self.begun), job);
        }
    }
}

#[derive(Clone)]
pub(super) struct Backend(Arc<Mutex<Shop>>);

impl Backend {
    pub(super) fn new(capacity: Capacity, spread: Spread, random: fastrand::Rng) -> Self {
        let shop = Shop { capacity, spread, random, waiting: VecDeque::new(), running: BTreeMap::new(), begun: 0 };
        Self(Arc::new(Mutex::new(shop)))
    }

    fn shop(&self) -> MutexGuard<'_, Shop> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_capacity(&self, capacity: Capacity) {
        let mut shop = self.shop();
        shop.capacity = capacity;
        shop.begin_jobs();
    }

    pub(super) fn next_end(&self) -> Option<Instant> {
        self.shop().running.keys().next().map(|(ends, _)| *ends)
    }

    pub(super) fn end_next_job(&self) {
        let mut shop = self.shop();
        if let Some((_, job)) = shop.running.pop_first() {
            // The caller may have given up.
            _ = job.send(());
        }
        shop.begin_jobs();
    }
}

type Answer = Result<Response<String>, RecvError>;

impl Service<Request<()>> for Backend {
    type Response = Response<String>;
    type Error = RecvError;
    type Future = Map<oneshot::Receiver<()>, fn(Result<(), RecvError>) -> Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), RecvError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<()>) -> Self::Future {
        let (job, done) = oneshot::channel();
        let mut shop = self.shop();
        shop.waiting.push_back(job);
        shop.begin_jobs();
        done.map(|done| done.map(|()| Response::default()))
    }
}
