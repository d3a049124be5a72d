//! Runs a model: every interleaving of a few threads, and every stale value that their memory orderings allow.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::{Pending, pending};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use loom::thread::{self, JoinHandle};
use tower_layer::Layer;
use tower_service::Service;

use super::modelled::start_execution;
use crate::base::name::Name;
use crate::request::protocol::BoxError;
use crate::stats::Counters;
use crate::{Reason, Rejection};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

const STACK_WORDS: usize = 1 << 15;

thread_local! {
    static SPAWNED_GO_FIRST: Cell<bool> = const { Cell::new(false) };
}

/// Checks the executions in which threads are interrupted up to twice. Time stands still, except through [`advance`].
pub(crate) fn check(model: impl Fn() + Send + Sync + 'static) {
    check_with_interruptions(2, model);
}

/// For a model with too many steps for [`check`]. `LOOM_MAX_PREEMPTIONS` overrides the number.
pub(crate) fn check_with_interruptions(most: usize, model: impl Fn() + Send + Sync + 'static) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _clock = runtime.enter();
    let mut loom = loom::model::Builder::new();
    let most = loom.preemption_bound.unwrap_or(most);
    loom.max_branches = 100_000;
    let (model, executions) = (Arc::new(model), Arc::new(AtomicUsize::new(0)));
    // Loom's pruning misses that a load races with a store if the storing thread has loaded in between. So either
    // thread gets to start, and single interruptions are also tried with no pruning.
    for (spawned_go_first, tries_every_step) in [(false, false), (true, false), (false, true), (true, true)] {
        loom.preemption_bound = Some(if tries_every_step { 1 } else { most });
        SPAWNED_GO_FIRST.set(spawned_go_first);
        let (model, executions) = (model.clone(), executions.clone());
        loom.check(move || {
            executions.fetch_add(1, SeqCst);
            start_execution(tries_every_step);
            let model = model.clone();
            // Loom's first thread has too small a stack to build a layer on.
            join(spawn(move || {
                // Makes the static behind the counters, before there are threads to race for that.
                counters().admitted();
                model();
            }));
        });
    }
    let executions = executions.load(SeqCst);
    println!("{executions} executions");
    assert!(executions > 4, "nothing in this model races");
}

pub(crate) fn counters() -> Counters {
    Counters::new("rate limit", Name::new("model").unwrap(), None)
}

fn let_the_chosen_start() {
    if SPAWNED_GO_FIRST.get() {
        thread::yield_now();
    }
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(STACK_WORDS).spawn(work).expect("a thread")
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().expect("no thread has panicked")
}

/// Runs two things at once. Nest it for a third.
pub(crate) fn race<A: Send + 'static, B>(
    one: impl FnOnce() -> A + Send + 'static,
    other: impl FnOnce() -> B,
) -> (A, B) {
    let thread = spawn(one);
    let_the_chosen_start();
    let other = other();
    (join(thread), other)
}

/// Runs `work` on `threads` threads at once, each with its number.
pub(crate) fn crowd<T: Send + 'static>(threads: u8, work: impl Fn(u8) -> T + Clone + Send + 'static) -> Vec<T> {
    let start = |number| {
        let work = work.clone();
        spawn(move || work(number))
    };
    let others: Vec<_> = (1..threads).map(start).collect();
    let_the_chosen_start();
    [work(0)].into_iter().chain(others.into_iter().map(join)).collect()
}

/// Moves the clock. No timer fires, so a model polls whoever that would wake.
pub(crate) fn advance(time: Duration) {
    _ = pin!(tokio::time::advance(time)).poll(&mut Context::from_waker(Waker::noop()));
}

/// A backend for one request. It notes the call, and never answers.
#[derive(Clone, Default)]
pub(crate) struct Backend(Arc<Flag>);

impl Service<u8> for Backend {
    type Response = ();
    type Error = Infallible;
    type Future = Pending<Result<(), Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: u8) -> Self::Future {
        self.0.wake_by_ref();
        pending()
    }
}

/// The model's own bookkeeping, which loom does not see and which therefore orders nothing.
#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Waiting,
    Running,
    Refused(Reason),
}

/// A request through a plain layer. Dropping it cancels it.
pub(crate) struct Request {
    future: Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>>,
    backend: Backend,
    woken: Arc<Flag>,
    pub(crate) outcome: Outcome,
}

impl Request {
    /// Calls the layer, and polls once.
    pub(crate) fn send<L>(layer: &L, request: u8) -> Self
    where
        L: Layer<Backend, Service: Service<u8, Response = (), Error = BoxError, Future: Send + 'static>>,
    {
        let backend = Backend::default();
        let future = Box::pin(layer.layer(backend.clone()).call(request));
        Self { future, backend, woken: Arc::default(), outcome: Outcome::Waiting }.poll()
    }

    pub(crate) fn poll(mut self) -> Self {
        self.woken.0.store(false, SeqCst);
        if self.outcome == Outcome::Waiting {
            self.outcome = match self.future.as_mut().poll(&mut Context::from_waker(&self.woken.clone().into())) {
                Poll::Ready(result) => Outcome::Refused(Rejection::find(&*result.unwrap_err()).unwrap().reason()),
                Poll::Pending if self.backend.0.0.load(SeqCst) => Outcome::Running,
                Poll::Pending => Outcome::Waiting,
            };
        }
        self
    }

    /// Polls only if the request was woken, as a runtime does. So a lost wake-up leaves it waiting.
    pub(crate) fn resume(self) -> Self {
        if self.woken.0.load(SeqCst) { self.poll() } else { self }
    }
}

pub(crate) fn count(requests: &[Request], outcome: Outcome) -> usize {
    requests.iter().filter(|request| request.outcome == outcome).count()
}
