use parking_lot::Mutex;
use tower_weir_backlog::store::Usage;

/// The newest usage that Redis has reported, though replies to parallel calls are read in any order.
#[derive(Debug, Default)]
pub(super) struct Gauge(Mutex<Reading>);

#[derive(Debug, Default)]
struct Reading {
    usage: Usage,
    /// Redis's count of changes when it measured `usage`.
    revision: u64,
    /// How many readings have been kept.
    number: u64,
}

/// The reading that stood when a call began.
pub(super) struct Mark(u64);

impl Gauge {
    pub(super) fn mark(&self) -> Mark {
        Mark(self.0.lock().number)
    }

    pub(super) fn record(&self, began: Mark, revision: u64, usage: Usage) {
        let mut kept = self.0.lock();
        // A call that began after the kept reading is newer whatever its revision: Redis may have lost data.
        if revision >= kept.revision || began.0 == kept.number {
            *kept = Reading { usage, revision, number: kept.number + 1 };
        }
    }

    pub(super) fn usage(&self) -> Usage {
        self.0.lock().usage
    }
}
