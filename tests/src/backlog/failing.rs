//! Outages, poisoned jobs and dead letters.

#![expect(missing_docs, reason = "a scenario's name is its description")]

use tower_weir_backlog::{Backlog, BacklogError};

use super::{Job, Rig, Site, Verdict, until};
use crate::SECOND;

fn failing_on(poisoned: &'static [Job]) -> impl FnMut(Job) -> Verdict {
    |job| if poisoned.contains(&job) { Verdict::Fail } else { Verdict::Apply }
}

/// `sick` for the first `attempts`, and healthy from then on.
fn outage(attempts: usize, sick: Verdict) -> impl FnMut(Job) -> Verdict {
    let mut left = 0..attempts;
    move |_| left.next().map_or(Verdict::Apply, |_| sick)
}

pub async fn unreported_outage_makes_no_dead_letter(site: &impl Site) {
    let rig = Rig::with(site, |builder| builder.dead_after(1)).await;
    // One outage ends before the head's turn, and the other before a later job's.
    for (jobs, attempts) in [(0..10, 200), (10..20, 201)] {
        rig.set_degraded(true);
        rig.store(jobs).await;
        rig.run(outage(attempts, Verdict::Fail));
        rig.drained().await;
    }
    let mut applied = rig.drained().await;
    let early = applied.remove(10);
    assert_eq!(applied, Vec::from_iter((0..20).filter(|job| *job != early)), "only one job goes early");
    assert_eq!(rig.dead().await, [0; 0]);
}

pub async fn flaky_backend_makes_no_dead_letter(site: &impl Site) {
    let rig = Rig::start(site).await;
    for (round, failure_rate) in [(1, 0.3), (2, 0.5), (3, 0.9)] {
        rig.set_degraded(true);
        rig.store(0..60).await;
        let mut random = fastrand::Rng::with_seed(round);
        rig.run(move |_| if random.f64() < failure_rate { Verdict::Fail } else { Verdict::Apply });
        assert_eq!(rig.drained().await.len() as u64, round * 60);
    }
    assert_eq!(rig.dead().await, [0; 0]);
}

pub async fn unavailable_backend_keeps_strict_order(site: &impl Site) {
    let rig = Rig::start(site).await;
    rig.store(0..10).await;
    rig.run(outage(51, Verdict::Unavailable));
    assert_eq!(rig.drained().await, Vec::from_iter(0..10));
    assert!(rig.attempts()[..52].iter().all(|(_, job)| *job == 0));
}

pub async fn poisoned_job_becomes_a_dead_letter_and_the_rest_go_on(site: &impl Site) {
    let rig = Rig::start(site).await;
    let ids = rig.store(0..10).await;
    rig.run(failing_on(&[2]));
    assert_eq!(rig.drained().await, [0, 1, 3, 4, 5, 6, 7, 8, 9]);
    let letters = rig.backlog.dead_letters(None, 10).await.unwrap();
    let letters = Vec::from_iter(letters.iter().map(|letter| (letter.id(), letter.payload(), letter.reason())));
    assert_eq!(letters, [(ids[2], &b"2"[..], "job 2 failed")]);
}

pub async fn poisoned_jobs_do_not_shield_each_other(site: &impl Site) {
    let rig = Rig::with(site, |builder| builder.dead_after(2)).await;
    rig.store([0, 1, 2]).await;
    rig.run(failing_on(&[0, 1, 2]));
    // Good jobs come so rarely that every poisoned one fails again between them.
    for job in 3..20 {
        rig.backlog.submit(&job).await.unwrap();
        let seen = rig.attempts().len();
        until(|| rig.attempts().len() > seen + 12 || rig.backlog.stats().waiting == 0).await;
    }
    assert_eq!(rig.drained().await, Vec::from_iter(3..20));
    assert_eq!(rig.dead().await, [0, 1, 2]);
}

pub async fn poisoned_job_is_found_after_an_outage(site: &impl Site) {
    let rig = Rig::start(site).await;
    rig.store(0..10).await;
    let mut backend = outage(100, Verdict::Fail);
    rig.run(move |job| if job == 0 { Verdict::Fail } else { backend(job) });
    assert_eq!(rig.drained().await.len(), 9);
    assert_eq!(rig.dead().await, [0]);
}

pub async fn lone_failing_job_waits_for_proof(site: &impl Site) {
    let rig = Rig::start(site).await;
    rig.run(failing_on(&[0]));
    rig.store(0..5).await;
    until(|| rig.backlog.stats().replayed == 4).await;
    rig.attempted(100).await;
    assert_eq!(rig.dead().await, [0; 0]);
    rig.store([5]).await;
    assert_eq!(rig.drained().await.len(), 5);
    assert_eq!(rig.dead().await, [0]);
}

pub async fn handler_that_panics_or_hangs_fails_only_its_job(site: &impl Site) {
    let rig = Rig::with(site, |builder| builder.timeout(SECOND / 10).dead_after(1)).await;
    rig.store(1..4).await;
    rig.run(|job| match job {
        1 => Verdict::ApplyAfter(3600 * SECOND),
        4 => Verdict::Panic,
        _ => Verdict::Apply,
    });
    rig.drained().await;
    rig.store([4, 5]).await;
    assert_eq!(rig.drained().await, [2, 3, 5]);
    let letters = rig.backlog.dead_letters(None, 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(letters.iter().map(|letter| letter.reason())),
        ["the handler took longer than 100ms", "the handler panicked: job 4 is cursed"]
    );
}

pub async fn permanent_failure_of_a_direct_run_goes_to_the_caller(site: &impl Site) {
    let rig = Rig::start(site).await;
    rig.run(|_| Verdict::Permanent);
    assert_eq!(rig.backlog.submit(&1).await, Err(BacklogError::Rejected { reason: "no such product".to_owned() }));
    let stats = rig.backlog.stats();
    assert_eq!((stats.refused, stats.waiting, stats.dead), (1, 0, 0));
}

pub async fn dead_letters_can_be_paged_retried_and_discarded(site: &impl Site) {
    let rig = Rig::start(site).await;
    let (backlog, ids) = (&rig.backlog, rig.store(0..4).await);
    rig.run(|_| Verdict::Permanent);
    rig.drained().await;
    let page = backlog.dead_letters(Some(ids[0]), 2).await.unwrap();
    assert_eq!(Vec::from_iter(page.iter().map(|letter| letter.id())), ids[1..3]);

    rig.set_degraded(true);
    rig.store([4]).await;
    assert_eq!((backlog.retry(ids[1]).await, backlog.retry(ids[1]).await), (Ok(true), Ok(false)));
    assert_eq!((backlog.discard(ids[2]).await, backlog.discard(ids[2]).await), (Ok(true), Ok(false)));
    assert_eq!(backlog.discard(ids[1]).await, Ok(false), "a waiting job cannot be discarded");
    rig.run(|_| Verdict::Apply);
    assert_eq!(rig.drained().await, [4, 1]);
    assert_eq!(rig.attempts().last(), Some(&(ids[1], 1)));
    assert_eq!(rig.dead().await, [0, 3]);
    assert_eq!(backlog.stats().bytes, 2);
}

pub async fn job_that_no_longer_decodes_is_kept(site: &impl Site) {
    let earlier = Backlog::builder().store(site.open().await).degraded_when(|| true);
    let earlier = earlier.handler(|_, _: String| async { Ok(()) }).build().unwrap();
    earlier.submit(&"seven".to_owned()).await.unwrap();
    earlier.shutdown().await.unwrap();

    let rig = Rig::start(site).await;
    rig.store([8]).await;
    rig.set_degraded(false);
    assert_eq!(rig.drained().await, [8]);
    let letter = &rig.backlog.dead_letters(None, 10).await.unwrap()[0];
    assert!(letter.reason().starts_with("the job no longer decodes: invalid type"), "{letter:?}");
    assert_eq!(letter.job(), Ok("seven".to_owned()));
}
