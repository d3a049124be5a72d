//! Keeps a failing server from costing every buyer a timeout and a line in the log.
//!
//! Unlike a rate limit's store, a buyer's server has no stand-in, and each call that is held back loses a sale. So one
//! call is always let through, with no pause between probes, and a silence is forgotten after three seconds.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tower_weir_stock::StockError;

use super::opening::Part;
use crate::{Error, ErrorKind};

/// How long after a timeout surveys pass a server over, unless a buyer's call finds it back.
const SILENCE: Duration = Duration::from_secs(3);
/// A full server fails claims and answers reads, in any order. It has recovered once it has not failed for this long.
const RECOVERY: Duration = Duration::from_secs(1);

pub(super) struct Health {
    timed_out: Mutex<Option<Instant>>,
    failed: Mutex<Option<Instant>>,
    probe: Semaphore,
}

impl Default for Health {
    fn default() -> Self {
        Self { timed_out: Mutex::default(), failed: Mutex::default(), probe: Semaphore::new(1) }
    }
}

impl Health {
    pub(super) fn is_silent(&self) -> bool {
        self.timed_out.lock().is_some_and(|at| at.elapsed() < SILENCE)
    }

    /// A silent server gets one call at a time, which holds the permit.
    pub(super) fn admit(&self) -> Option<Option<SemaphorePermit<'_>>> {
        if self.is_silent() { self.probe.try_acquire().ok().map(Some) } else { Some(None) }
    }

    pub(super) fn note_outcome(&self, failure: Option<&Error>) {
        // A broken connection says nothing of whether the server answers.
        if failure.is_none_or(|error| error.kind() != ErrorKind::Disconnected) {
            *self.timed_out.lock() = failure.is_some_and(Error::is_silence).then(Instant::now);
        }
    }

    pub(super) fn log(&self, part: &Part, failure: Option<&StockError>) {
        let (sale, server) = (&*part.sale, part.redis.address());
        match failure {
            Some(error) if self.failed.lock().replace(Instant::now()).is_none() => {
                tracing::warn!(sale, server, %error, "a server of the stock fails");
            }
            None if self.failed.lock().take_if(|at| at.elapsed() > RECOVERY).is_some() => {
                tracing::info!(sale, server, "a server of the stock works again");
            }
            _ => {}
        }
    }
}
