//! How many jobs a second reach the disk, beside plain redb with one commit for each job.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use redb::{Database, TableDefinition};
use tokio::runtime::Runtime;
use tower_weir_backlog::{Backlog, DiskStore};

use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::interleave;

const ROUND: Duration = Duration::from_millis(400);
const JOB_BYTES: usize = 200;
const JOBS: TableDefinition<'_, u64, &[u8]> = TableDefinition::new("jobs");
const JOBS_A_SECOND: Unit = Unit { name: "jobs/s", higher_is_better: true };

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.heading("Jobs accepted to disk, beside one redb commit for each job");
    for writers in [1, 64] {
        cases.case(&format!("writers_{writers}"), JOBS_A_SECOND, || compare(writers))?;
    }
    Ok(())
}

fn compare(writers: usize) -> Outcome<[f64; 2]> {
    // Not the system's temporary directory: it is often in memory, where a sync costs nothing.
    let directory = tempfile::Builder::new().prefix("weir-bench-").tempdir_in(".")?;
    let runtime = Runtime::new()?;
    let _inside = runtime.enter();
    let backlog = Backlog::builder()
        .store(runtime.block_on(DiskStore::open(directory.path().join("ours")))?)
        .degraded_when(|| true)
        .handler(|_, _: String| async { Ok(()) })
        .max_jobs(u64::MAX)
        .max_bytes(u64::MAX)
        .build()?;
    let peer = Arc::new((Database::create(directory.path().join("peer"))?, AtomicU64::new(0)));

    let submit = |job: String| {
        let backlog = backlog.clone();
        async move { Ok(backlog.submit(&job).await.map(drop)?) }
    };
    let commit = |job: String| {
        let peer = Arc::clone(&peer);
        async { tokio::task::spawn_blocking(move || commit_one(&peer.0, peer.1.fetch_add(1, Relaxed), &job)).await? }
    };
    let (mut our_error, mut peer_error) = (None, None);
    let mut ours = || runtime.block_on(round(writers, submit)).map_err(|error| our_error = Some(error)).unwrap_or(0.0);
    let mut theirs =
        || runtime.block_on(round(writers, commit)).map_err(|error| peer_error = Some(error)).unwrap_or(0.0);
    let figures = interleave(5, [&mut ours, &mut theirs]);
    runtime.block_on(backlog.shutdown())?;
    our_error.or(peer_error).map_or(Ok(figures), Err)
}

fn commit_one(database: &Database, key: u64, job: &str) -> Outcome {
    let payload = serde_json::to_vec(job)?;
    let transaction = database.begin_write()?;
    transaction.open_table(JOBS)?.insert(key, &payload[..])?;
    Ok(transaction.commit()?)
}

/// Each writer waits until its job is on disk before it sends the next.
async fn round<F: Future<Output = Outcome>>(writers: usize, accept: impl Fn(String) -> F) -> Outcome<f64> {
    let start = Instant::now();
    let writer = async |_| -> Outcome<u32> {
        let mut accepted = 0;
        while start.elapsed() < ROUND {
            accept("x".repeat(JOB_BYTES)).await?;
            accepted += 1;
        }
        Ok(accepted)
    };
    let accepted: u32 = try_join_all((0..writers).map(&writer)).await?.iter().sum();
    Ok(f64::from(accepted) / start.elapsed().as_secs_f64())
}
