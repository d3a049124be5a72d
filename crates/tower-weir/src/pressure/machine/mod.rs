//! Pressure from the machine: its CPU, its memory, and the tokio runtime's lag.
//!
//! CPU use is an average, so it takes a few seconds to notice a surge. Lag shows one at once. Use both.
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
//! Each signal has a thread of its own, which a busy runtime cannot starve. A request only loads the last result. The
//! thread ends when the last clone of its [`Pressure`] is dropped. All of it runs in real time, not tokio's.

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

/// Where the signals are read. Each method starts a sampler, so call it once and clone the [`Pressure`].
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
    /// The machine or container that this process runs in.
    pub fn new() -> Self {
        Self::under("/")
    }

    /// Reads `proc` and the cgroup mounts under `root` and not under `/`, such as a directory that a test fills.
    pub fn under(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The share of the usable CPU time that is spent, averaged over about a second. It needs Linux.
    ///
    /// Each cgroup with a quota, from this process's up to the top, is measured against that quota, and the fullest
    /// counts. Unless a quota is below the number of CPUs that the process may run on, the use of those CPUs by any
    /// process counts too. Limits are read again for each sample, ten times a second.
    pub fn cpu(&self) -> Result<Pressure, ConfigError> {
        let sample = cpu::gauge(self.root.clone()).map_err(|problem| lacking("cpu", &problem))?;
        // The usual period of a quota, so that a sample holds one burst and its throttled rest.
        sampler::start("cpu", Signal::Steady, Duration::from_millis(100), sample)
    }

    /// The share of the usable memory that is taken, leaving out file cache that is not in use. It needs Linux.
    ///
    /// The fullest of the machine and of each cgroup with a limit counts. It is sampled four times a second.
    /// Refusing requests lowers it only if your allocator gives memory back.
    pub fn memory(&self) -> Result<Pressure, ConfigError> {
        sampler::start("memory", Signal::Steady, Duration::from_millis(250), memory::gauge(&self.root))
    }

    /// How long a task that is ready waits to run on the current tokio runtime. It is sampled every 10 ms.
    ///
    /// Ready tasks are a queue, and this reads like one: 1.0 at a lag of `busy_at`, and 2.0 from `full_at` on.
    /// [`PriorityShedLayer`](crate::PriorityShedLayer) sheds all up to `NORMAL` by the middle of that range.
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
