//! A shared limit in a policy file, and its metrics.

use metrics_exporter_prometheus::PrometheusBuilder;
use tower::{Layer, ServiceExt};
use tower_weir_policy::Policy;
use tower_weir_redis::RedisLimits;
use weir_tests::servers::RedisServer;
use weir_tests::{Backend, get};

use crate::rig::*;

const FILE: &str = "version = 1
    [stacks.api.concurrency_limit]
    name = 'streams'
    key = 'header:x-user'
    limit_per_key = 1
    plan.pro = 2
    plan_fn = 'tier'
    hold_through_body = '1h'
    hold_through_upgrade = true
    store_timeout = '1m'
    lease_time = '1h'
    when_store_down = 'refuse'
";

#[tokio::test]
async fn a_policy_shares_slots_only_in_a_store_that_it_names() {
    let server = RedisServer::start().await;
    for (store, expected) in [("", [200; 3]), ("store = 'memory'", [200; 3]), ("store = 'redis'", [200, 200, 429])] {
        let mut replies = Vec::new();
        for _ in 0..3 {
            let redis = RedisLimits::new(server.redis());
            let names = Policy::builder().default_store(redis.clone()).store("redis", redis).plan_fn("tier", |_| "pro");
            let stack = names.load(&format!("{FILE}{store}")).unwrap().stack("api").unwrap();
            replies.push(stack.layer(Backend::default()).oneshot(get(&[("x-user", "ann")])).await.unwrap());
        }
        assert_eq!(replies.iter().map(|reply| reply.status().as_u16()).collect::<Vec<_>>(), expected, "{store}");
    }
}

#[tokio::test]
async fn calls_errors_and_decisions_without_the_store_are_in_the_metrics() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let server = RedisServer::start().await;
    let layer = instance(server.redis()).build().unwrap();
    let _running = stream(&layer, "ann").await;
    server.kill();
    assert_eq!(status(&layer, "ann").await, 503);

    let (stats, page) = (layer.stats(), recorder.handle().render());
    assert!(stats.store_failures > 0 && stats.store_calls == stats.store_failures + 1, "{stats:?}");
    for (name, value) in [
        ("store_calls_total", stats.store_calls),
        ("store_errors_total", stats.store_failures),
        ("decided_without_store_total", 1),
        ("in_flight", 1),
    ] {
        let line = format!("weir_{name}{{kind=\"concurrency_limit\",layer=\"streams\"}} {value}\n");
        assert!(page.contains(&line), "{line} in {page}");
    }
}
