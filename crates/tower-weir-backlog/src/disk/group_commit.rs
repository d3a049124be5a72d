//! Group commit: the changes that arrive during one commit share the next.
//!
//! The work runs on tokio's blocking pool rather than on a thread of ours, because paused time waits for that pool.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::tables::{Change, Changed};
use super::volume::Volume;
use crate::BacklogError;
use crate::store::Usage;

pub(super) struct Queue {
    volume: Mutex<Volume>,
    /// A copy that can be read during a commit.
    usage: Mutex<Usage>,
    /// `Some` while a worker is on its way to take it.
    gathering: Mutex<Option<Group>>,
}

#[derive(Default)]
struct Group {
    changes: Vec<Change>,
    callers: Vec<oneshot::Sender<Changed>>,
}

impl Queue {
    pub(super) fn new(volume: Volume) -> Arc<Self> {
        Arc::new(Self {
            usage: Mutex::new(volume.tally.usage),
            volume: Mutex::new(volume),
            gathering: Mutex::new(None),
        })
    }

    pub(super) fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    pub(super) async fn change(self: &Arc<Self>, change: Change) -> Changed {
        let (caller, answer) = oneshot::channel();
        if self.join(change, caller) {
            let queue = Arc::clone(self);
            tokio::task::spawn_blocking(move || queue.commit_group());
        }
        answer.await.unwrap_or(Err(BacklogError::Closed))
    }

    /// Answers whether this change starts a group.
    fn join(&self, change: Change, caller: oneshot::Sender<Changed>) -> bool {
        let mut gathering = self.gathering.lock();
        let group = gathering.get_or_insert_default();
        group.changes.push(change);
        group.callers.push(caller);
        group.changes.len() == 1
    }

    fn commit_group(&self) {
        // The group goes on growing while this waits for the commit before it.
        let mut volume = self.volume.lock();
        let Group { changes, callers } = self.gathering.lock().take().unwrap_or_default();
        let answers = volume.commit(&changes);
        *self.usage.lock() = volume.tally.usage;
        for (caller, answer) in callers.into_iter().zip(answers) {
            let _ = caller.send(answer);
        }
    }

    /// Runs `work` between two commits.
    pub(super) async fn with_volume<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Volume) -> Result<T, BacklogError> + Send + 'static,
    ) -> Result<T, BacklogError> {
        let queue = Arc::clone(self);
        let task = tokio::task::spawn_blocking(move || {
            let mut volume = queue.volume.lock();
            let answer = work(&mut volume);
            *queue.usage.lock() = volume.tally.usage;
            answer
        });
        task.await.unwrap_or(Err(BacklogError::Closed))
    }
}
