//! How long the runtime takes to get to a task that is ready.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::oneshot::{self, error::TryRecvError};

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

pub(super) fn gauge(runtime: Handle, busy_at: Duration, full_at: Duration) -> impl FnMut() -> Result<f64, String> {
    let (mut lag, mut probe) = (Duration::ZERO, Probe::send(&runtime));
    move || {
        match probe.waited.try_recv() {
            Ok(waited) => (lag, probe) = (waited, Probe::send(&runtime)),
            // A probe that is overdue tells of the lag before it has run.
            Err(TryRecvError::Empty) => lag = lag.max(probe.sent.elapsed()),
            Err(TryRecvError::Closed) => return Err("the runtime has shut down".into()),
        }
        Ok(match lag.checked_sub(busy_at) {
            None => lag.div_duration_f64(busy_at),
            Some(excess) => 1.0 + excess.div_duration_f64(full_at - busy_at).min(1.0),
        })
    }
}
