//! Which layer goes on from which, and what requests under way see of a change of enforcement.

use futures_util::future::join_all;
use tower::Layer;
use tower_weir::AnyLayer;
use tower_weir::degrade::Switch;
use weir_tests::{Backend, get, send, settle};

use crate::rig::{api, daily, layer, passes, serve, status};

const ADA: &[(&str, &str)] = &[("x-user", "ada")];
const SLOW: &[(&str, &str)] = &[("x-takes-ms", "600000")];
const MINUTELY: &str = "quotas = { algorithm = 'exact', count = 100, per = '1m' }";

fn per_user(name: &str, quotas: &str) -> String {
    let name = if name.is_empty() { String::new() } else { format!("name = '{name}'") };
    format!("[[stacks.api.rate_limit]]\n{name}\nkey = 'user'\n{quotas}\n")
}

#[tokio::test(start_paused = true)]
async fn spent_quota_stays_through_each_edit_of_its_table() {
    let (policy, service) = serve(&per_user("", &daily(2)));
    assert_eq!(passes(&service, ADA).await, 2);
    for lines in [
        per_user("buyer", &daily(2)),
        per_user("buyer", &daily(2)).replace("fixed_window", "exact"),
        per_user("buyer", &daily(2)).replace("'user'", "{ or = ['user', 'host'] }"),
        per_user("buyer", &daily(2)),
        per_user("shopper", &daily(2).replace("1d", "2d")),
        per_user("", &daily(2)),
    ] {
        policy.reload(&api(&lines)).unwrap();
        assert_eq!(passes(&service, ADA).await, 0, "{lines}");
    }
}

#[tokio::test(start_paused = true)]
async fn limit_that_is_named_to_make_room_for_another_keeps_its_own_budget() {
    for newcomer in ["", "burst"] {
        let (policy, service) = serve(&per_user("", &daily(2)));
        assert_eq!(passes(&service, ADA).await, 2);
        policy.reload(&api(&(per_user(newcomer, MINUTELY) + &per_user("daily", &daily(2))))).unwrap();
        assert_eq!((passes(&service, ADA).await, layer(&policy, "daily").stats().admitted), (0, 2), "{newcomer}");
    }
}

#[tokio::test(start_paused = true)]
async fn copy_of_a_limit_neither_takes_its_budget_nor_leaves_its_own_behind() {
    for name in ["buyer", ""] {
        let (policy, service) = serve(&per_user(name, &daily(2)));
        assert_eq!(passes(&service, ADA).await, 2);
        policy.reload(&api(&(per_user("trial", &daily(9)) + &per_user(name, &daily(3))))).unwrap();
        assert_eq!((passes(&service, ADA).await, layer(&policy, "trial").stats().admitted), (1, 9), "{name:?}");
        policy.reload(&api(&per_user(name, &daily(5)))).unwrap();
        assert_eq!(passes(&service, ADA).await, 2, "{name:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn named_limit_takes_its_budget_to_another_stack() {
    let (policy, service) = serve(&per_user("buyer", &daily(2)));
    assert_eq!(passes(&service, ADA).await, 2);
    policy.reload(&api(&per_user("buyer", &daily(3)).replace("stacks.api", "stacks.web"))).unwrap();
    let web = policy.stack("web").unwrap().layer(Backend::default());
    assert_eq!((passes(&web, ADA).await, passes(&service, ADA).await), (1, 10));
}

#[tokio::test(start_paused = true)]
async fn renamed_concurrency_limit_keeps_its_slots_and_waiters_until_it_is_removed() {
    let workers = |name| {
        format!("concurrency_limit = {{ name = '{name}', limit = 1, queue = {{ capacity = 9, max_wait = '1h' }} }}")
    };
    let (policy, service) = serve(&workers("first"));
    let _replies = [(); 3].map(|()| send(&service, get(SLOW)));
    for name in ["second", "third"] {
        policy.reload(&api(&workers(name))).unwrap();
        settle().await;
        let stats = layer(&policy, name).stats();
        assert_eq!((stats.in_flight, stats.waiting), (1, 2));
    }
    let AnyLayer::ConcurrencyLimit(last) = layer(&policy, "third") else { panic!() };
    policy.reload(&api("")).unwrap();
    settle().await;
    assert_eq!(last.stats().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn renamed_breaker_stays_open_and_renamed_feature_stays_off() {
    let (policy, service) = serve("degrade = {}\ncircuit_breaker.consecutive_failures = 1");
    assert_eq!(status(&service, &[("x-status", "500")]).await, 500);
    policy.reload(&api("degrade = {}\ncircuit_breaker = { name = 'shop', consecutive_failures = 1 }")).unwrap();
    assert_eq!(status(&service, &[]).await, 503);

    let feature = |name| if let AnyLayer::Degrade(feature) = layer(&policy, name) { feature } else { panic!() };
    feature("api.degrade").set_switch(Switch::Off);
    policy.reload(&api("degrade.name = 'reviews'")).unwrap();
    assert_eq!(feature("reviews").switch(), Switch::Off);
}

fn paced(queue: &str, workers: &str) -> String {
    format!(
        "leaky_queue = {{ rate = {{ count = 1, per = '1s' }}, enforcement = '{queue}' }}
         concurrency_limit = {{ limit = 1, enforcement = '{workers}' }}"
    )
}

async fn statuses_across(before: &str, after: &str) -> Vec<u16> {
    let (policy, service) = serve(before);
    let replies = [(); 3].map(|()| send(&service, get(SLOW)));
    settle().await;
    policy.reload(&api(after)).unwrap();
    join_all(replies).await.into_iter().map(|reply| reply.unwrap().status().as_u16()).collect()
}

#[tokio::test(start_paused = true)]
async fn waiters_are_not_refused_by_a_layer_that_has_stopped_enforcing() {
    for after in [paced("shadow", "shadow"), paced("enforce", "shadow"), paced("enforce", "off")] {
        assert_eq!(statuses_across(&paced("enforce", "enforce"), &after).await, [200; 3], "{after}");
    }
}

#[tokio::test(start_paused = true)]
async fn waiters_do_not_slip_past_a_layer_that_has_begun_to_enforce() {
    assert_eq!(statuses_across(&paced("enforce", "shadow"), &paced("enforce", "enforce")).await, [200, 503, 503]);
}
