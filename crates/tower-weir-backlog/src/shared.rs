//! What submitting and replay have in common, and the guards around the user's code.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{Notify, Semaphore};

use crate::failure::{Failure, Fault};
use crate::id::{Ids, JobId};
use crate::stats::Counters;
use crate::store::{Limits, Store};

/// Submits under way at once. More wait for their turn.
pub(crate) const MAX_SUBMITS: u32 = 4096;
/// Direct runs under way at once. More are stored, so a backend that hangs cannot take every turn.
pub(crate) const MAX_DIRECT_RUNS: usize = 1024;

/// Decodes a payload and starts the user's handler on it.
pub(crate) type Handler = Box<dyn Fn(JobId, &[u8]) -> Attempt + Send + Sync>;
type Attempt = Result<BoxFuture<'static, Result<(), Failure>>, serde_json::Error>;

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) is_degraded: Box<dyn Fn() -> bool + Send + Sync>,
    pub(crate) pace: (u64, Duration),
    pub(crate) timeout: Duration,
    pub(crate) first_backoff: Duration,
    pub(crate) max_backoff: Duration,
    pub(crate) dead_after: u32,
    pub(crate) limits: Limits,
    pub(crate) max_job_bytes: usize,
}

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) store: Box<dyn Store>,
    pub(crate) handler: Handler,
    pub(crate) ids: Ids,
    pub(crate) counters: Counters,
    pub(crate) submits: Arc<Semaphore>,
    pub(crate) direct_runs: Semaphore,
    /// Told when a job joins the line.
    pub(crate) arrival: Notify,
}

impl Shared {
    /// A signal that panics counts as degraded, so that jobs are kept.
    pub(crate) fn is_degraded(&self) -> bool {
        catch_unwind(AssertUnwindSafe(&self.settings.is_degraded)).unwrap_or(true)
    }

    /// Runs the handler once. A panic or a hang is a failure like any other.
    pub(crate) async fn attempt(&self, id: JobId, payload: &[u8]) -> Result<(), Failure> {
        let run = async {
            let undecodable = |error| Failure::permanent(format_args!("the job no longer decodes: {error}"));
            let handling = (self.handler)(id, payload).map_err(undecodable)?;
            let timeout = self.settings.timeout;
            tokio::time::timeout(timeout, handling).await.unwrap_or_else(|_| {
                Err(Failure::new(Fault::Unknown, format_args!("the handler took longer than {timeout:?}")))
            })
        };
        let outcome = AssertUnwindSafe(run).catch_unwind().await.unwrap_or_else(|panic| {
            Err(Failure::new(Fault::Unknown, format_args!("the handler panicked: {}", panic_text(&*panic))))
        });
        outcome.inspect_err(|_| self.counters.failed_attempts.add_one())
    }
}

pub(crate) fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
