//! Accepting, keeping and replaying jobs.

#![expect(missing_docs, reason = "a scenario's name is its description")]

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_weir_backlog::{BacklogError, Submitted};

use super::{Rig, Site, Verdict, until};
use crate::{MILLISECOND, SECOND};

pub async fn healthy_feature_runs_a_job_at_once(site: &impl Site) {
    let rig = Rig::start(site).await;
    rig.set_degraded(false);
    let Ok(Submitted::Ran(id)) = rig.backlog.submit(&7).await else { panic!("the job did not run") };
    assert_eq!(rig.attempts(), [(id, 7)]);
    let stats = rig.backlog.stats();
    assert_eq!((stats.ran, stats.stored, stats.waiting), (1, 0, 0));
}

pub async fn degraded_feature_stores_jobs_and_replays_them_in_order(site: &impl Site) {
    let rig = Rig::start(site).await;
    let ids = rig.store(0..20).await;
    sleep(300 * MILLISECOND).await;
    assert_eq!(rig.attempts(), []);
    let stats = rig.backlog.stats();
    assert_eq!((stats.stored, stats.waiting, stats.bytes), (20, 20, 30));

    rig.set_degraded(false);
    rig.drained().await;
    assert_eq!(rig.attempts(), Vec::from_iter(ids.into_iter().zip(0..)));
    let stats = rig.backlog.stats();
    assert_eq!((stats.replayed, stats.bytes), (20, 0));
    assert!(matches!(rig.backlog.submit(&20).await, Ok(Submitted::Ran(_))));
}

pub async fn new_job_waits_behind_stored_ones(site: &impl Site) {
    let rig = Rig::start(site).await;
    rig.store([1]).await;
    rig.run(|job| if job == 1 { Verdict::Unavailable } else { Verdict::Apply });
    rig.store([2]).await;
    rig.run(|_| Verdict::Apply);
    assert_eq!(rig.drained().await, [1, 2]);
}

pub async fn failed_direct_run_is_replayed_with_its_id(site: &impl Site) {
    let rig = Rig::start(site).await;
    let mut first = Some(Verdict::Fail);
    rig.run(move |_| first.take().unwrap_or(Verdict::Apply));
    let id = rig.store([7]).await[0];
    assert_eq!(rig.drained().await, [7]);
    assert_eq!(rig.attempts(), [(id, 7), (id, 7)]);
    assert_eq!(rig.backlog.stats().failed_attempts, 1);
}

pub async fn job_whose_caller_left_is_not_lost(site: &impl Site) {
    let rig = Rig::with(site, |builder| builder.timeout(SECOND)).await;
    let mut first = Some(Verdict::ApplyAfter(3600 * SECOND));
    rig.run(move |_| first.take().unwrap_or(Verdict::Apply));
    tokio::select! {
        biased;
        () = rig.attempted(1) => {}
        answer = rig.backlog.submit(&7) => panic!("answered too soon: {answer:?}"),
    }
    rig.attempted(2).await;
    assert_eq!(rig.drained().await, [7]);
    assert_eq!(rig.attempts()[0], rig.attempts()[1]);
}

pub async fn full_backlog_refuses_and_accepts_again_once_drained(site: &impl Site) {
    let rig = Rig::with(site, |builder| builder.max_jobs(3).max_bytes(6).max_job_bytes(5)).await;
    rig.store([10, 11]).await;
    assert_eq!(rig.backlog.submit(&100_000).await, Err(BacklogError::TooLarge { bytes: 6, limit: 5 }));
    assert_eq!(rig.backlog.submit(&100).await, Err(BacklogError::Full { setting: "max_bytes", limit: 6 }));
    rig.store([1]).await;
    assert_eq!(rig.backlog.submit(&2).await, Err(BacklogError::Full { setting: "max_jobs", limit: 3 }));
    assert_eq!(rig.backlog.stats().refused, 3);

    rig.run(|job| if job == 1 { Verdict::Permanent } else { Verdict::Apply });
    assert_eq!(rig.drained().await, [10, 11]);
    rig.set_degraded(true);
    rig.store([3, 4]).await;
    assert!(rig.backlog.submit(&5).await.is_err(), "the dead letter takes the third place");
}

pub async fn parallel_submits_never_pass_the_bound(site: &impl Site) {
    let rig = Rig::with(site, |builder| builder.max_jobs(25)).await;
    let jobs = Vec::from_iter(0..200);
    let answers = join_all(jobs.iter().map(|job| rig.backlog.submit(job))).await;
    let accepted = Vec::from_iter(jobs.into_iter().zip(answers).filter_map(|(job, answer)| answer.ok().map(|_| job)));
    assert_eq!(accepted.len(), 25);
    rig.set_degraded(false);
    let mut applied = rig.drained().await;
    applied.sort_unstable();
    assert_eq!(applied, accepted);
}

pub async fn jobs_and_dead_letters_outlive_a_restart(site: &impl Site) {
    let first = Rig::start(site).await;
    first.store([0, 1]).await;
    first.run(|job| if job == 0 { Verdict::Permanent } else { Verdict::Apply });
    first.drained().await;
    first.set_degraded(true);
    let mut ids = first.store([2, 3]).await;
    first.backlog.shutdown().await.unwrap();

    let second = Rig::start(site).await;
    ids.extend(second.store([4]).await);
    let stats = second.backlog.stats();
    assert_eq!((stats.waiting, stats.dead, stats.bytes), (3, 1, 4));
    second.set_degraded(false);
    second.drained().await;
    assert_eq!(second.attempts(), Vec::from_iter(ids.into_iter().zip(2..)));
    assert_eq!(second.dead().await, [0]);
}

pub async fn shutdown_finishes_the_running_job_and_refuses_new_ones(site: &impl Site) {
    let first = Rig::with(site, |builder| builder.pace(1, 3600 * SECOND)).await;
    first.store([1, 2]).await;
    first.run(|_| Verdict::ApplyAfter(200 * MILLISECOND));
    first.attempted(1).await;
    first.backlog.shutdown().await.unwrap();
    assert_eq!(first.backlog.submit(&3).await, Err(BacklogError::Closed));
    assert_eq!(first.backlog.shutdown().await, Ok(()));

    let second = Rig::start(site).await;
    second.set_degraded(false);
    second.attempted(1).await;
    assert_eq!(second.drained().await, [2]);
}

pub async fn next_instance_takes_over_from_one_that_died(site: &impl Site) {
    // Dropping a runtime stops its tasks wherever they stand: here, within the first job.
    let live_and_die = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let rig = Rig::with(site, |builder| builder.timeout(SECOND)).await;
            let ids = rig.store([1, 2, 3]).await;
            rig.run(|_| Verdict::ApplyAfter(3600 * SECOND));
            rig.attempted(1).await;
            ids
        })
    };
    let ids = std::thread::scope(|scope| scope.spawn(live_and_die).join().unwrap());

    let heir = Rig::start(site).await;
    heir.set_degraded(false);
    until(|| heir.backlog.stats().replayed == 3).await;
    assert_eq!(heir.attempts(), Vec::from_iter(ids.into_iter().zip(1..)));
}
