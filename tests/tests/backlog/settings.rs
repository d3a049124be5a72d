//! Pace, backoff and wrong input, which do not depend on the store.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_weir::DegradeLayer;
use tower_weir::degrade::Switch;
use tower_weir_backlog::{Backlog, BacklogBuilder, BacklogError, DiskStore, JobId};
use weir_tests::backlog::{Job, Rig, Site, Verdict};
use weir_tests::{MILLISECOND, SECOND};

use crate::Disk;

#[tokio::test(start_paused = true)]
async fn replay_keeps_its_pace_without_a_burst_after_a_pause() {
    let disk = Disk::new();
    let rig = Rig::with(&disk, |builder| builder.pace(10, SECOND)).await;
    rig.store(0..30).await;
    sleep(60 * SECOND).await;
    rig.set_degraded(false);
    rig.attempted(1).await;
    sleep(1950 * MILLISECOND).await;
    assert_eq!(rig.attempts().len(), 20);
}

#[tokio::test(start_paused = true)]
async fn pause_after_a_failure_doubles_up_to_its_bound() {
    let disk = Disk::new();
    let rig = Rig::with(&disk, |builder| builder.backoff(SECOND, 4 * SECOND)).await;
    rig.store([1]).await;
    rig.run(|_| Verdict::Fail);
    rig.attempted(1).await;
    let start = Instant::now();
    rig.attempted(6).await;
    assert_eq!(start.elapsed().as_secs_f64().round(), 1.0 + 2.0 + 4.0 + 4.0 + 4.0);
}

#[tokio::test(start_paused = true)]
async fn replay_follows_a_degrade_layer() {
    let (disk, degrade) = (Disk::new(), DegradeLayer::builder().build().unwrap());
    let signal = degrade.clone();
    let rig = Rig::with(&disk, |builder| builder.pace(1, SECOND).degraded_when(move || signal.is_degraded())).await;
    degrade.set_switch(Switch::Off);
    rig.store(0..3).await;
    degrade.set_switch(Switch::Auto);
    rig.attempted(1).await;
    degrade.set_switch(Switch::Off);
    sleep(10 * SECOND).await;
    assert_eq!(rig.attempts().len(), 1);
    degrade.set_switch(Switch::Auto);
    assert_eq!(rig.drained().await, [0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_frees_the_file() {
    let disk = Disk::new();
    Rig::start(&disk).await.store([1]).await;
    sleep(SECOND).await;
    assert_eq!(Rig::start(&disk).await.backlog.stats().waiting, 1);
}

#[tokio::test]
async fn job_that_could_never_be_read_back_is_refused() {
    let disk = Disk::new();
    let backlog = Backlog::builder().store(disk.open().await).degraded_when(|| true);
    let backlog = backlog.handler(|_, _: f64| async { Ok(()) }).build().unwrap();
    assert!(matches!(backlog.submit(&f64::NAN).await, Err(BacklogError::InvalidJob { .. })));
    assert_eq!(backlog.stats().waiting, 0);
}

#[tokio::test]
async fn wrong_setting_is_named() {
    let builder = || Backlog::<Job>::builder().name("reviews");
    let cases: [(_, BacklogBuilder<Job>); 8] = [
        ("pace", builder().pace(0, SECOND)),
        ("pace", builder().pace(1, Duration::ZERO)),
        ("timeout", builder().timeout(Duration::MAX)),
        ("backoff", builder().backoff(2 * SECOND, SECOND)),
        ("dead_after", builder().dead_after(0)),
        ("max_job_bytes", builder().max_job_bytes(usize::MAX)),
        ("handler", builder()),
        ("store", builder().handler(|_, _| async { Ok(()) })),
    ];
    for (setting, builder) in cases {
        let error = builder.build().unwrap_err();
        assert_eq!(error.setting(), setting);
        assert!(error.to_string().starts_with(&format!("backlog \"reviews\": {setting} ")), "{error}");
    }
}

#[test]
fn building_outside_a_runtime_is_an_error() {
    let disk = Disk::new();
    let store = tokio::runtime::Runtime::new().unwrap().block_on(DiskStore::open(&disk.path)).unwrap();
    let error = Backlog::builder().store(store).handler(|_, _: Job| async { Ok(()) }).build().unwrap_err();
    assert!(error.to_string().contains("needs a tokio runtime"), "{error}");
}

#[test]
fn id_survives_as_text() {
    let id = JobId::from(0xabc);
    assert_eq!(id.to_string().parse(), Ok(id));
    assert!("abc".parse::<JobId>().is_err());
}

/// The pace and the backoff that a user gets.
fn with_defaults(builder: BacklogBuilder<Job>) -> BacklogBuilder<Job> {
    builder.pace(200, SECOND).backoff(100 * MILLISECOND, 5 * SECOND)
}

#[tokio::test(start_paused = true)]
async fn good_jobs_keep_up_beside_a_steady_share_of_poisoned_ones() {
    for (seed, poisoned_share) in [(1, 0.05), (2, 0.15), (3, 0.35)] {
        let (disk, mut random) = (Disk::new(), fastrand::Rng::with_seed(seed));
        let is_poisoned: Vec<bool> = (0..400).map(|_| random.f64() < poisoned_share).collect();
        let (rig, judge) = (Rig::with(&disk, with_defaults).await, is_poisoned.clone());
        rig.run(move |job| if judge[job as usize] { Verdict::Fail } else { Verdict::Apply });
        for job in 0..400 {
            rig.backlog.submit(&job).await.unwrap();
            sleep(20 * MILLISECOND).await;
        }
        sleep(250 * MILLISECOND).await;
        let tried = rig.attempts();
        let mut good = (0..400).filter(|job| !is_poisoned[*job as usize]);
        assert_eq!(good.find(|job| tried.iter().all(|(_, tried)| tried != job)), None, "at {poisoned_share}");
        assert!(rig.dead().await.iter().all(|job| is_poisoned[*job as usize]));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_after_poisoned_jobs_still_gets_its_pauses() {
    let disk = Disk::new();
    let rig = Rig::with(&disk, with_defaults).await;
    rig.store(0..40).await;
    rig.run(|job| if job == 0 || job >= 20 { Verdict::Fail } else { Verdict::Apply });
    sleep(30 * SECOND).await;
    let before = rig.attempts().len();
    sleep(50 * SECOND).await;
    assert_eq!((rig.attempts().len() - before, rig.dead().await), (20, vec![0]));
}
