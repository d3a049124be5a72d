//! Group commit: the changes that arrive during one commit share the next.
//!
//! The work runs on tokio's blocking pool rather than on a thread of ours, because paused time waits for that pool.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tower_weir_batch::{Batcher, Lane};

use super::tables::{Change, Changed};
use super::volume::Volume;
use crate::BacklogError;
use crate::store::Usage;

pub(super) struct GroupCommit {
    volume: Mutex<Volume>,
    /// A copy that can be read during a commit.
    usage: Mutex<Usage>,
    /// One lane, since a file has one writer.
    batcher: Batcher<(), Waiter>,
}

type Waiter = (Change, oneshot::Sender<Changed>);

impl GroupCommit {
    pub(super) fn new(volume: Volume) -> Arc<Self> {
        Arc::new(Self {
            usage: Mutex::new(volume.tally.usage),
            volume: Mutex::new(volume),
            batcher: Batcher::default(),
        })
    }

    pub(super) fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    pub(super) async fn change(self: &Arc<Self>, change: Change) -> Changed {
        let (caller, answer) = oneshot::channel();
        // The backlog already bounds the submits that are under way.
        if let Ok(Some(lane)) = self.batcher.join((), (change, caller), usize::MAX) {
            let this = Arc::clone(self);
            tokio::task::spawn_blocking(move || this.serve(lane));
        }
        answer.await.unwrap_or(Err(BacklogError::Closed))
    }

    fn serve(&self, mut lane: Lane<(), Waiter>) {
        let mut group = Vec::new();
        while lane.fill(&mut group, usize::MAX) {
            let mut volume = self.volume.lock();
            // Those that came while a reader had the volume.
            lane.fill(&mut group, usize::MAX);
            let (changes, callers): (Vec<_>, Vec<_>) = group.drain(..).unzip();
            let answers = volume.commit(&changes);
            *self.usage.lock() = volume.tally.usage;
            // A reader that waits goes before the next commit.
            MutexGuard::unlock_fair(volume);
            for (caller, answer) in callers.into_iter().zip(answers) {
                let _ = caller.send(answer);
            }
        }
    }

    /// Runs `work` between two commits.
    pub(super) async fn with_volume<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Volume) -> Result<T, BacklogError> + Send + 'static,
    ) -> Result<T, BacklogError> {
        let this = Arc::clone(self);
        let task = tokio::task::spawn_blocking(move || {
            let mut volume = this.volume.lock();
            let answer = work(&mut volume);
            *this.usage.lock() = volume.tally.usage;
            answer
        });
        task.await.unwrap_or(Err(BacklogError::Closed))
    }
}
