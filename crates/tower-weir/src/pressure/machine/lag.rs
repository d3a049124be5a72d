//! How long the runtime takes to get to a task that is ready.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::sampler::Gauge;
use crate::pressure::Signal;

/// A task that reports how long it waited. Only one is under way, so a stuck runtime does not pile them up.
struct Probe {
    sent: Instant,
    waited: oneshot::Receiver<Duration>,
}

impl Probe {
    fn send(runtime: &Handle) -> Self {
        let (sent, (report, waited)) = (Instant::now(), oneshot::channel());
        runtime.spawn(async move {
            // A task from outside skips the worker's own queue. Yielding puts it at the back of that one too.
            tokio::task::yield_now().await;
            _ = report.send(sent.elapsed());
        });
        Self { sent, waited }
    }
}

pub(super) struct Lag {
    runtime: Handle,
    busy_at: Duration,
    full_at: Duration,
    probe: Probe,
    lag: Duration,
}

impl Lag {
    pub(super) fn new(runtime: Handle, busy_at: Duration, full_at: Duration) -> Self {
        Self { probe: Probe::send(&runtime), runtime, busy_at, full_at, lag: Duration::ZERO }
    }
}

impl Gauge for Lag {
    const NAME: &'static str = "runtime_lag";
    /// Lag sums the excess of work over capacity, as a queue does, so smoothing it would only add delay to the loop.
    const SIGNAL: Signal = Signal::Queue;
    const INTERVAL: Duration = Duration::from_millis(10);

    fn sample(&mut self) -> Result<f64, String> {
        match self.probe.waited.try_recv() {
            Ok(waited) => (self.lag, self.probe) = (waited, Probe::send(&self.runtime)),
            // A probe that is overdue tells of the lag before it has run.
            Err(TryRecvError::Empty) => self.lag = self.lag.max(self.probe.sent.elapsed()),
            Err(TryRecvError::Closed) => return Err("the runtime has shut down".into()),
        }
        Ok(match self.lag.checked_sub(self.busy_at) {
            None => self.lag.div_duration_f64(self.busy_at),
            Some(excess) => 1.0 + excess.div_duration_f64(self.full_at - self.busy_at).min(1.0),
        })
    }
}
