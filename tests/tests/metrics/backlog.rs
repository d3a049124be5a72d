//! A backlog's depth.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tokio::time::{sleep, timeout};
use tower_weir_backlog::{Backlog, DiskStore, Failure};
use weir_tests::{MILLISECOND, SECOND};

use crate::rig::Scraper;

async fn until_shown(scraper: &Scraper, expected: [f64; 2]) {
    let shown = || ["backlog_depth", "backlog_dead_letters"].map(|name| scraper.value(name, &["reviews"]));
    let watch = async {
        while scraper.page().is_empty() || shown() != expected {
            sleep(10 * MILLISECOND).await;
        }
    };
    timeout(30 * SECOND, watch).await.unwrap_or_else(|_| panic!("{:?} never became {expected:?}", shown()));
}

#[tokio::test]
async fn depth_follows_the_store_and_namesakes_add_up_until_shutdown() {
    let (directory, is_degraded) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(true)));
    let open = async |file: &str| {
        let (store, is_degraded) = (DiskStore::open(directory.path().join(file)).await.unwrap(), is_degraded.clone());
        let builder = Backlog::builder().name("reviews").store(store).degraded_when(move || is_degraded.load(SeqCst));
        let apply = |_, is_good: bool| async move { if is_good { Ok(()) } else { Err(Failure::permanent("bad")) } };
        builder.handler(apply).build().unwrap()
    };
    let (first, second) = (open("first").await, open("second").await);
    for (backlog, is_good) in [(&first, true), (&first, false), (&second, true)] {
        backlog.submit(&is_good).await.unwrap();
    }
    let scraper = Scraper::install();
    until_shown(&scraper, [3.0, 0.0]).await;
    second.shutdown().await.unwrap();
    until_shown(&scraper, [2.0, 0.0]).await;
    is_degraded.store(false, SeqCst);
    until_shown(&scraper, [0.0, 1.0]).await;
}
