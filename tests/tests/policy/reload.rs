//! What a reload changes, and what it keeps.

use futures_util::future::join_all;
use tokio::time::Instant;
use tower_weir::degrade::Switch;
use tower_weir::{AnyLayer, Enforcement};
use weir_tests::{SECOND, get, send, settle};

use crate::rig::{api, daily, layer, layer_names, passes, serve, status};

const ADA: &[(&str, &str)] = &[("x-user", "ada")];

fn per_user(count: usize) -> String {
    format!("[[stacks.api.rate_limit]]\nkey = 'header:x-user'\n{}\n", daily(count))
}

#[tokio::test(start_paused = true)]
async fn spent_quota_stays_when_its_limit_changes_and_another_is_put_before_it() {
    let (policy, service) = serve(&per_user(2));
    assert_eq!(passes(&service, ADA).await, 2);
    policy.reload(&api(&format!("[[stacks.api.rate_limit]]\n{}\n{}", daily(1000), per_user(5)))).unwrap();
    assert_eq!((passes(&service, ADA).await, policy.generation()), (3, 2));
    assert_eq!(layer(&policy, "api.rate_limit.x-user").stats().admitted, 5);
}

#[tokio::test(start_paused = true)]
async fn service_made_earlier_gains_and_loses_layers() {
    let (policy, service) = serve("");
    assert_eq!(passes(&service, ADA).await, 10);
    policy.reload(&api(&per_user(2))).unwrap();
    assert_eq!(passes(&service, ADA).await, 2);
    policy.reload(&api("")).unwrap();
    assert_eq!((passes(&service, ADA).await, layer_names(&policy).len()), (10, 0));
}

#[tokio::test(start_paused = true)]
async fn mistake_in_the_last_layer_leaves_the_first_as_it_was() {
    let (policy, service) = serve(&per_user(2));
    let error = policy.reload(&api(&format!("{}[stacks.web.circuit_breaker]\nprobes = 0", per_user(9)))).unwrap_err();
    assert_eq!((passes(&service, ADA).await, policy.generation(), policy.last_error()), (2, 1, Some(error)));
    policy.reload(&api(&per_user(3))).unwrap();
    assert_eq!((policy.generation(), policy.last_error()), (2, None));
}

#[tokio::test(start_paused = true)]
async fn stack_cannot_be_dropped_while_a_service_uses_it() {
    let (policy, service) = serve(&format!("[stacks.unused]\n{}", per_user(2)));
    let renamed = api(&per_user(9)).replace("stacks.api", "stacks.apis");
    let message = policy.reload(&renamed).unwrap_err().to_string();
    assert!(message.contains(r#""api" is in use"#) && message.contains(r#"nearest is "apis""#), "{message}");
    assert_eq!(passes(&service, ADA).await, 2);
    drop(service);
    policy.reload(&renamed).unwrap();
}

#[tokio::test(start_paused = true)]
async fn waiters_keep_their_places() {
    let workers =
        |limit| format!("concurrency_limit = {{ limit = {limit}, queue = {{ capacity = 9, max_wait = '1h' }} }}");
    let (policy, service) = serve(&workers(1));
    let replies = [(); 5].map(|()| send(&service, get(&[("x-takes-ms", "1000")])));
    settle().await;
    policy.reload(&api(&workers(2))).unwrap();
    settle().await;
    let stats = layer(&policy, "api.concurrency_limit").stats();
    assert_eq!((stats.in_flight, stats.waiting), (2, 3));
    assert!(join_all(replies).await.into_iter().all(|reply| reply.unwrap().status() == 200));
}

#[tokio::test(start_paused = true)]
async fn waiters_of_removed_layers_go_at_once_even_if_they_came_two_reloads_ago() {
    let queue = "leaky_queue = { rate = { count = 1, per = '1m' }, max_wait = '1h' }";
    let rate = "rate_limit = { max_wait = '1h', quotas = { algorithm = 'exact', count = 1, per = '1m' } }";
    let workers = "concurrency_limit = { limit = 1, queue = { capacity = 9, max_wait = '1h' } }";
    for lines in [queue, rate, workers, &format!("{queue}\n{rate}\nconcurrency_limit.limit = 1")] {
        let (policy, service) = serve(lines);
        let (start, replies) = (Instant::now(), [(); 5].map(|()| send(&service, get(&[("x-takes-ms", "1000")]))));
        settle().await;
        policy.reload(&api(lines)).unwrap();
        policy.reload(&api("")).unwrap();
        assert!(join_all(replies).await.into_iter().all(|reply| reply.unwrap().status() == 200), "{lines}");
        assert!(start.elapsed() < 2 * SECOND, "{lines}");
    }
}

#[tokio::test(start_paused = true)]
async fn request_does_not_meet_a_layer_that_was_added_while_it_waited() {
    let queue = "leaky_queue.rate = { count = 1, per = '1s' }";
    let (policy, service) = serve(queue);
    let [_, waiting] = [(); 2].map(|()| send(&service, get(&[])));
    policy.reload(&api(&format!("{queue}\nconcurrency_limit.limit = 0"))).unwrap();
    assert_eq!((waiting.await.unwrap().status().as_u16(), status(&service, &[]).await), (200, 503));
}

#[tokio::test(start_paused = true)]
async fn open_circuit_and_last_good_replies_stay() {
    let lines = "degrade = { key = 'header:x-user', last_good = '1h' }\ncircuit_breaker.consecutive_failures = 1";
    let (policy, service) = serve(lines);
    weir_tests::text(send(&service, get(ADA)).await.unwrap()).await;
    assert_eq!(status(&service, &[("x-status", "500")]).await, 500);
    policy.reload(&api(&lines.replace("= 1", "= 5"))).unwrap();
    assert_eq!(status(&service, &[]).await, 503);
    assert_eq!(send(&service, get(ADA)).await.unwrap().headers()["x-degraded"], "stale");
}

#[test]
fn reload_undoes_settings_made_by_hand_but_not_switches() {
    let lines = "degrade = {}\nconcurrency_limit.limit = 4";
    let (policy, _) = serve(lines);
    let handles = || match [layer(&policy, "api.degrade"), layer(&policy, "api.concurrency_limit")] {
        [AnyLayer::Degrade(feature), AnyLayer::ConcurrencyLimit(workers)] => (feature, workers),
        other => panic!("{other:?}"),
    };
    let (feature, workers) = handles();
    feature.set_switch(Switch::Off);
    workers.set_limit(9);
    workers.set_enforcement(Enforcement::Shadow);
    policy.reload(&api(lines)).unwrap();
    let (feature, workers) = handles();
    assert_eq!(feature.switch(), Switch::Off);
    assert_eq!((workers.stats().limit, workers.enforcement()), (Some(4), Enforcement::Enforce));
}
