//! Whose time decides: the server's, or a test's.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::wire::Times;

const LINGER: Duration = Duration::from_secs(1);
/// Keys expire by the server's clock, which a test's may fall behind.
const LINGER_IN_TESTS: Duration = Duration::from_secs(3600);

pub(super) enum Clock {
    Server { built: Instant },
    Test { built: SystemTime, now: Arc<dyn Fn() -> SystemTime + Send + Sync> },
}

impl Clock {
    /// The times of a batch whose callers wait for `patience` at most.
    pub(super) fn times(&self, patience: Duration) -> Times {
        let receipt_life = patience.saturating_add(LINGER);
        match self {
            Self::Server { built } => Times { receipt_life, linger: LINGER, age: built.elapsed(), now: None },
            Self::Test { built, now } => {
                let now = now();
                let since = |start| now.duration_since(start).unwrap_or_default();
                let (age, now) = (since(*built), Some(since(SystemTime::UNIX_EPOCH)));
                Times { receipt_life, linger: LINGER_IN_TESTS, age, now }
            }
        }
    }
}
