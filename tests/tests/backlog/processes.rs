//! A process that is killed, and one that runs out of disk. Each test runs itself again as that process.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use futures_util::future::join_all;
use tower_weir_backlog::{Backlog, BacklogError, DiskStore, JobId};
use weir_tests::backlog::{Job, Rig, until};
use weir_tests::{MILLISECOND, SECOND};

use crate::Disk;

const FILE: &str = "BACKLOG_TEST_FILE";
const ROUND: &str = "BACKLOG_TEST_ROUND";

/// Runs the current test in a child, after the shell commands in `prelude`.
fn rerun(prelude: &str, file: &Path, round: u32) -> Child {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("{prelude} exec \"$@\"")).arg("sh").arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture", "--quiet"]);
    command.env(FILE, file).env(ROUND, round.to_string()).stdout(Stdio::piped()).spawn().unwrap()
}

/// Eight writers and the replay all work on the file, and tell what they have done.
async fn write_until_killed(file: &str, round: u32) {
    println!("opening");
    let backlog = Backlog::builder()
        .store(DiskStore::open(file).await.unwrap())
        .degraded_when(move || round.is_multiple_of(3))
        .pace(100_000, SECOND)
        .backoff(MILLISECOND, MILLISECOND)
        .handler(|id, job: Job| async move {
            if fastrand::u8(..4) == 0 {
                return Err(tower_weir_backlog::Failure::unavailable("a hiccup"));
            }
            println!("applied {job} {id}");
            Ok(())
        });
    let backlog = &backlog.build().unwrap();
    let writer = |writer: u32| async move {
        for job in (0..1000).map(|count| round * 10_000 + writer * 1000 + count) {
            println!("accepted {job} {}", backlog.submit(&job).await.unwrap().id());
        }
    };
    join_all((0..8).map(writer)).await;
    tokio::time::sleep(60 * SECOND).await;
}

#[tokio::test]
async fn no_accepted_job_is_lost_in_fifty_kills() {
    if let Ok(file) = env::var(FILE) {
        return write_until_killed(&file, env::var(ROUND).unwrap().parse().unwrap()).await;
    }
    let (disk, mut random) = (Disk::new(), fastrand::Rng::with_seed(50));
    let (mut accepted, mut applied) = (BTreeSet::new(), BTreeSet::new());
    for round in 0..50 {
        // Every fifth kill is aimed at the creation of the file, or at its recovery from the kill before.
        let mut to_accept = if round % 5 == 0 { 0 } else { random.u32(1..40) };
        let mut delay = Some(Duration::from_micros(random.u64(..if to_accept == 0 { 30_000 } else { 3000 })));
        let mut child = rerun("", &disk.path, round);
        for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
            let entry = |job: &str, id: &str| (id.parse::<JobId>().unwrap(), job.parse::<Job>().unwrap());
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["opening"] => {}
                ["applied", job, id] => drop(applied.insert(entry(job, id))),
                ["accepted", job, id] => {
                    accepted.insert(entry(job, id));
                    to_accept = to_accept.saturating_sub(1);
                }
                _ => continue,
            }
            if let Some(delay) = delay.take_if(|_| to_accept == 0) {
                thread::sleep(delay);
                child.kill().unwrap();
            }
        }
        assert_eq!(child.wait().unwrap().signal(), Some(9), "round {round} ended by itself");
    }

    let rig = Rig::start(&disk).await;
    assert!(accepted.len() >= 500 && rig.backlog.stats().waiting >= 100, "the kills left too little to prove much");
    rig.set_degraded(false);
    rig.drained().await;
    applied.extend(rig.attempts());
    assert_eq!(Vec::from_iter(accepted.difference(&applied)), Vec::<&(JobId, Job)>::new(), "lost");
    let ids: HashMap<_, _> = applied.iter().map(|(id, job)| (job, id)).collect();
    assert_eq!(ids.len(), applied.len(), "a job came back with another id");
}

async fn fill_and_drain(file: &str) {
    let is_degraded = Arc::new(AtomicBool::new(true));
    let signal = Arc::clone(&is_degraded);
    let backlog = Backlog::builder().store(DiskStore::open(file).await.unwrap()).pace(100_000, SECOND);
    let backlog = backlog.degraded_when(move || signal.load(SeqCst)).handler(|_, _: String| async { Ok(()) });
    let (backlog, mut accepted) = (backlog.build().unwrap(), 0);
    // Ever smaller jobs, so that little room is left. A refusal stands for a second.
    for job in [100_000, 10_000, 3000].map(|bytes| "x".repeat(bytes)) {
        let error = loop {
            match backlog.submit(&job).await {
                Ok(_) if accepted < 20_000 => accepted += 1,
                answer => break answer.unwrap_err(),
            }
        };
        assert!(matches!(error, BacklogError::StorageFull { .. }), "{error}");
        tokio::time::sleep(SECOND).await;
    }
    assert!(accepted > 0);
    is_degraded.store(false, SeqCst);
    until(|| backlog.stats().waiting == 0).await;
    assert_eq!(backlog.stats().replayed, accepted, "what was refused must not appear");

    is_degraded.store(true, SeqCst);
    backlog.submit(&"room again".to_owned()).await.unwrap();
    backlog.shutdown().await.unwrap();
}

#[tokio::test]
async fn full_disk_refuses_new_jobs_and_still_drains() {
    if let Ok(file) = env::var(FILE) {
        return fill_and_drain(&file).await;
    }
    // A bound on file size stands in for a small disk, which only root could mount.
    let disk = Disk::new();
    let output = rerun("trap '' XFSZ; ulimit -f 4000;", &disk.path, 0).wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(Rig::start(&disk).await.backlog.stats().waiting, 1);
}
