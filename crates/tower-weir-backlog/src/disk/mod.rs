//! The store that keeps its jobs in one file.

mod error;
mod file;
mod group_commit;
mod overlay;
mod tables;
mod volume;

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::TryFutureExt;

pub use self::error::{OpenError, OpenErrorKind};
use self::group_commit::GroupCommit;
use self::tables::Change;
use self::volume::Volume;
use crate::store::{Limits, Position, Store, StoreFuture, Usage, Waiting};
use crate::{DeadLetter, JobId};

/// A store that keeps a backlog in one file, which only one process can use at a time.
///
/// Each change is synced to disk, on tokio's blocking pool, before its call returns. Changes that arrive together share
/// one commit.
pub struct DiskStore {
    path: PathBuf,
    commits: Arc<GroupCommit>,
}

impl DiskStore {
    /// Opens the file at `path`, or creates it and its directories. On Unix, only the owner can read a new file.
    ///
    /// Opening verifies the whole file, and recovers it after a crash. It fails if the file has a newer format, is
    /// damaged, is not a backlog or is already open. The file is then left unchanged.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        let path = path.as_ref().to_owned();
        let own_path = path.clone();
        let opened = tokio::task::spawn_blocking(move || Volume::open(&own_path)).await;
        match opened.unwrap_or_else(|error| Err(io::Error::from(error).into())) {
            Ok(volume) => Ok(Self { path, commits: GroupCommit::new(volume) }),
            Err(kind) => Err(OpenError { path, kind }),
        }
    }
}

impl Store for DiskStore {
    fn push(&self, id: JobId, payload: Vec<u8>, limits: Limits) -> StoreFuture<'_, ()> {
        Box::pin(self.commits.change(Change::Push(id, payload, limits)).map_ok(drop))
    }

    fn has_waiting(&self) -> StoreFuture<'_, bool> {
        Box::pin(ready(Ok(self.usage().waiting > 0)))
    }

    fn lead(&self, _term: Duration) -> StoreFuture<'_, bool> {
        // The lock on the file keeps out every other instance.
        Box::pin(ready(Ok(true)))
    }

    fn next(&self, after: Option<Position>) -> StoreFuture<'_, Option<Waiting>> {
        Box::pin(self.commits.with_volume(move |volume| volume.with_tables(|tables| tables.next(after))))
    }

    fn complete(&self, position: Position) -> StoreFuture<'_, ()> {
        Box::pin(self.commits.change(Change::Complete(position)).map_ok(drop))
    }

    fn bury(&self, position: Position, reason: String) -> StoreFuture<'_, ()> {
        Box::pin(self.commits.change(Change::Bury(position, reason)).map_ok(drop))
    }

    fn dead_letters(&self, after: Option<JobId>, limit: usize) -> StoreFuture<'_, Vec<DeadLetter>> {
        Box::pin(self.commits.with_volume(move |volume| volume.with_tables(|tables| tables.dead_letters(after, limit))))
    }

    fn retry(&self, id: JobId) -> StoreFuture<'_, bool> {
        Box::pin(self.commits.change(Change::Retry(id)))
    }

    fn discard(&self, id: JobId) -> StoreFuture<'_, bool> {
        Box::pin(self.commits.change(Change::Discard(id)))
    }

    fn usage(&self) -> Usage {
        self.commits.usage()
    }

    fn close(&self) -> StoreFuture<'_, ()> {
        Box::pin(self.commits.with_volume(Volume::close))
    }
}

impl fmt::Debug for DiskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiskStore").field("path", &self.path).finish_non_exhaustive()
    }
}
