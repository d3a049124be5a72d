//! Several live instances on one backlog.

use std::time::Duration;

use futures_util::future::join_all;
use tower_weir_backlog::store::Store;
use weir_tests::backlog::{Rig, Site, Verdict, until};
use weir_tests::servers::{RedisServer, eventually};
use weir_tests::{MILLISECOND, SECOND};

use crate::on;

/// No lease of this length runs out within a test.
const HOUR: Duration = Duration::from_secs(3600);

async fn instance(server: &RedisServer) -> Rig {
    Rig::with(&on(server), |builder| builder.timeout(HOUR)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_of_two_live_instances_replays_and_hands_over_when_it_stops() {
    let server = RedisServer::start().await;
    let rigs = [instance(&server).await, instance(&server).await];
    let mut jobs = Vec::new();
    for job in 0..40 {
        jobs.push((rigs[job as usize % 2].store([job]).await[0], job));
    }

    // Whoever leads gets stuck halfway, for as long as the other needs to ask for the lease many times.
    for rig in &rigs {
        rig.run(|job| if job < 20 { Verdict::ApplyAfter(10 * MILLISECOND) } else { Verdict::Unavailable });
    }
    until(|| rigs.iter().any(|rig| rig.attempts().len() > 120)).await;
    let [leader, follower] = if rigs[0].attempts().is_empty() { [&rigs[1], &rigs[0]] } else { [&rigs[0], &rigs[1]] };
    assert_eq!(follower.attempts(), []);
    assert_eq!(leader.attempts()[..20], jobs[..20]);

    follower.run(|_| Verdict::Apply);
    leader.backlog.shutdown().await.unwrap();
    follower.attempted(20).await;
    follower.drained().await;
    assert_eq!(follower.attempts(), jobs[20..]);
}

#[tokio::test]
async fn lease_has_one_holder_until_it_is_given_up_or_runs_out() {
    let server = RedisServer::start().await;
    let site = on(&server);
    let mut stores = join_all((0..8).map(|_| site.open())).await;
    let answers = join_all(stores.iter().map(|store| async { store.lead(HOUR).await.unwrap() })).await;
    assert_eq!(answers.iter().filter(|leads| **leads).count(), 1);
    let holder = stores.remove(answers.iter().position(|leads| *leads).unwrap());

    stores[0].close().await.unwrap();
    assert_eq!(stores[1].lead(HOUR).await, Ok(false), "only its holder can give a lease up");
    assert_eq!(holder.lead(SECOND / 20).await, Ok(true));
    eventually("the lease runs out", || async { stores[1].lead(HOUR).await.unwrap().then_some(()) }).await;
    holder.close().await.unwrap();
    assert_eq!(stores[2].lead(HOUR).await, Ok(false), "a former holder cannot end its successor's lease");
}

#[tokio::test]
async fn instances_share_one_bound() {
    let server = RedisServer::start().await;
    let site = on(&server);
    let rigs = join_all((0..4).map(|_| Rig::with(&site, |builder| builder.max_jobs(25)))).await;
    let answers = join_all(rigs.iter().cycle().take(200).map(|rig| rig.backlog.submit(&1))).await;
    assert_eq!(answers.iter().flatten().count(), 25);
}
