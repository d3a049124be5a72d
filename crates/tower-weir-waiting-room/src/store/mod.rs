//! Where several instances keep one line.

#[cfg(feature = "redis")]
mod redis;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tower_weir::store::StoreError;

use crate::line::{Line, Reply, Report};

/// Where rooms with the same name keep one line. With the `redis` feature, make one from a `tower_weir_redis::Redis`.
#[derive(Clone)]
pub struct LineStore(Backend);

#[derive(Clone)]
enum Backend {
    Memory(Arc<Mutex<HashMap<String, Line>>>),
    #[cfg(feature = "redis")]
    Redis(tower_weir_redis::Redis),
}

impl LineStore {
    /// A store in this process, for tests and simulations of a fleet. A room on its own needs no store.
    pub fn in_memory() -> Self {
        Self(Backend::Memory(Arc::default()))
    }

    pub(crate) async fn exchange(&self, room: &str, report: &Report) -> Result<Reply, StoreError> {
        match &self.0 {
            Backend::Memory(lines) => Ok(lines.lock().entry(room.to_owned()).or_default().exchange(report, report.now)),
            #[cfg(feature = "redis")]
            Backend::Redis(server) => redis::exchange(server, room, report).await,
        }
    }
}

#[cfg(feature = "redis")]
impl From<tower_weir_redis::Redis> for LineStore {
    fn from(redis: tower_weir_redis::Redis) -> Self {
        Self(Backend::Redis(redis))
    }
}

impl fmt::Debug for LineStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LineStore").finish_non_exhaustive()
    }
}
