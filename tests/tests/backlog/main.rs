//! The backlog on disk.

mod files;
#[cfg(unix)]
mod processes;
mod settings;

use std::path::PathBuf;

use tempfile::TempDir;
use tower_weir_backlog::DiskStore;
use tower_weir_backlog::store::Store;
use weir_tests::backlog::Site;

struct Disk {
    path: PathBuf,
    _directory: TempDir,
}

impl Disk {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { path: directory.path().join("jobs.backlog"), _directory: directory }
    }
}

impl Site for Disk {
    async fn open(&self) -> impl Store {
        DiskStore::open(&self.path).await.unwrap()
    }
}

mod paused_time {
    weir_tests::backlog_scenarios!(
        #[tokio::test(start_paused = true)]
        super::Disk::new()
    );
}

mod real_time {
    weir_tests::backlog_scenarios!(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        super::Disk::new()
    );
}
