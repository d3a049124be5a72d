//! Shed load when the machine is busy, as measured by its CPU use, its memory use or the tokio runtime's lag.
//!
//! ```no_run
//! use std::time::Duration;
//! use tower_weir::{Priority, PriorityShedLayer, machine::Machine};
//!
//! let machine = Machine::new();
//! let lag = machine.runtime_lag(Duration::from_millis(10), Duration::from_millis(200))?;
//! let shed = PriorityShedLayer::builder()
//!     .pressure(machine.cpu()?.max(lag))
//!     .classify(|head| if head.uri().path() == "/checkout" { Priority::HIGH } else { Priority::NORMAL })
//!     .build()?;
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```
//!
//! CPU use is an average, so it takes a few seconds to show a surge. Runtime lag shows a surge at once. Use both.
//!
//! Each signal is sampled on its own thread, so a busy runtime cannot delay it, and a request only reads the latest
//! sample. The thread ends when the last clone of its [`Pressure`] is dropped. Sampling runs in real time, even when
//! tokio's time is paused.

mod cgroup;
mod cpu;
mod files;
mod lag;
mod memory;
mod sampler;

use std::path::PathBuf;
use std::time::Duration;

use tokio::runtime::Handle;

use self::sampler::{SUBJECT, lacking};
use crate::base::config::ConfigError;
use crate::pressure::{Pressure, Signal};

/// A source of [`Pressure`] readings for a machine or container.
///
/// Every call to `cpu`, `memory` or `runtime_lag` starts a sampling thread, so call each once and clone the result.
#[derive(Clone, Debug)]
#[must_use]
pub struct Machine {
    root: PathBuf,
}

impl Default for Machine {
    fn default() -> Self {
        Self::new()
    }
}

impl Machine {
    /// Returns the machine or container that this process runs in.
    pub fn new() -> Self {
        Self::under("/")
    }

    /// Returns a machine that reads `proc` and the cgroup mounts under `root` instead of `/`. A test can fill that
    /// directory with its own files.
    pub fn under(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Measures the share of the available CPU time that is in use, averaged over about a second. It needs Linux, and
    /// returns an error elsewhere.
    ///
    /// The reading is the highest of these:
    ///
    /// - For each cgroup with a CPU quota, from this process's cgroup up to the root, the share of that quota in use.
    /// - The load that all processes put on the CPUs that this process may run on. This is left out if a quota is below
    ///   the number of those CPUs.
    ///
    /// It is sampled ten times a second, and the quotas are read again each time.
    pub fn cpu(&self) -> Result<Pressure, ConfigError> {
        let sample = cpu::gauge(self.root.clone()).map_err(|problem| lacking("cpu", &problem))?;
        // The usual period of a quota, so that a sample holds one burst and its throttled rest.
        sampler::start("cpu", Signal::Steady, Duration::from_millis(100), sample)
    }

    /// Measures the share of the available memory that is in use. It needs Linux, and returns an error elsewhere.
    ///
    /// Memory that the kernel can reclaim, such as file cache, does not count. The reading is the highest share among
    /// the machine and each cgroup that has a memory limit. It is sampled four times a second. Refusing requests lowers
    /// it only if your allocator returns memory to the system.
    pub fn memory(&self) -> Result<Pressure, ConfigError> {
        sampler::start("memory", Signal::Steady, Duration::from_millis(250), memory::gauge(&self.root))
    }

    /// Measures how long a ready task waits before the current tokio runtime runs it. It is sampled every 10 ms.
    ///
    /// Ready tasks form a queue, so this pressure reads like a queue's: 1.0 at a lag of `busy_at`, and 2.0 at `full_at`
    /// or more. Halfway between the two, a [`PriorityShedLayer`](crate::PriorityShedLayer) is already shedding every
    /// request of priority `NORMAL` or lower.
    ///
    /// It fails outside a tokio runtime, and unless `busy_at` is above zero and below `full_at`.
    pub fn runtime_lag(&self, busy_at: Duration, full_at: Duration) -> Result<Pressure, ConfigError> {
        SUBJECT.not_zero("runtime_lag", busy_at)?;
        if full_at <= busy_at {
            let problem = format_args!("is full at {full_at:?} but busy at {busy_at:?}; make the second time longer");
            return Err(SUBJECT.error("runtime_lag", problem));
        }
        let runtime = Handle::try_current()
            .map_err(|_| SUBJECT.error("runtime_lag", "finds no tokio runtime; call it inside the one to watch"))?;
        // Lag sums the excess of work over capacity, as a queue does, so smoothing it would only add delay to the loop.
        sampler::start("runtime_lag", Signal::Queue, Duration::from_millis(10), lag::gauge(runtime, busy_at, full_at))
    }
}
