use futures_util::future::join_all;
use tower_weir::Quota;
use tower_weir_redis::RedisLimits;
use weir_tests::SECOND;
use weir_tests::budgets::{fits, left, passes};
use weir_tests::servers::RedisServer;

use crate::rig::{DAY, daily, strict};

/// How many script calls `work` makes.
async fn trips(server: &RedisServer, work: impl Future) -> u64 {
    let before = server.calls("evalsha").await;
    work.await;
    server.calls("evalsha").await - before
}

#[tokio::test]
async fn all_the_quotas_of_a_key_take_one_round_trip() {
    let server = RedisServer::start().await;
    let quotas = [Quota::exact(5, DAY), Quota::token_bucket(9, DAY), Quota::fixed_window(7, DAY)];
    let limiter = strict(RedisLimits::new(server.redis()), &quotas).build().unwrap();
    assert!(fits(&limiter, "k", 1).await);
    assert_eq!(trips(&server, fits(&limiter, "k", 1)).await, 1);
    assert_eq!(left(&limiter, "k").await, [3, 7, 5]);
}

#[tokio::test]
async fn concurrent_calls_share_trips_and_each_gets_its_own_answer() {
    let server = RedisServer::start().await;
    let limiter = daily(server.redis(), 1000).build().unwrap();
    let keys: Vec<String> = (0..600).map(|cost| cost.to_string()).collect();
    let spend = join_all(keys.iter().map(|key| fits(&limiter, key, key.parse().unwrap())));
    assert!(trips(&server, spend).await < 60);
    let remaining = join_all(keys.iter().map(|key| left(&limiter, key))).await.concat();
    assert_eq!(remaining, (401..=1000).rev().collect::<Vec<u64>>());
    assert!(trips(&server, async { assert_eq!(passes(&limiter, "hot", 2000).await, 1000) }).await < 200);
}

#[tokio::test]
async fn a_status_under_fewer_quotas_sees_its_batch_and_erases_nothing() {
    let server = RedisServer::start().await;
    let store = RedisLimits::new(server.redis());
    let quotas = [Quota::exact(5, DAY), Quota::exact(1000, 30 * DAY)];
    let both = strict(store.clone(), &quotas).build().unwrap();
    let fewer = strict(store, &quotas[..1]).build().unwrap();
    assert!(fits(&both, "k", 1).await);
    assert_eq!(left(&fewer, "k").await, [4]);
    assert_eq!(left(&both, "k").await, [4, 999]);

    // The first call may go alone. The others share a batch.
    let calls = async {
        let answers =
            tokio::join!(biased; left(&both, "other"), fits(&both, "k", 1), left(&fewer, "k"), fits(&both, "k", 1));
        assert_eq!(answers, (vec![5, 1000], true, vec![3], true));
    };
    assert!(trips(&server, calls).await <= 2);
    assert_eq!(left(&both, "k").await, [2, 997]);
}

#[tokio::test]
async fn without_batching_each_call_is_a_trip() {
    let server = RedisServer::start().await;
    let store = RedisLimits::new(server.redis()).without_batching();
    let limiter = strict(store, &[Quota::exact(31, DAY)]).build().unwrap();
    assert!(fits(&limiter, "k", 1).await);
    assert_eq!(trips(&server, async { assert_eq!(passes(&limiter, "k", 50).await, 30) }).await, 50);
}

#[tokio::test]
async fn a_flood_from_an_exhausted_key_does_not_reach_redis() {
    let server = RedisServer::start().await;
    let limiter = daily(server.redis(), 2).remember_refusals(SECOND * 600).build().unwrap();
    assert_eq!(passes(&limiter, "k", 3).await, 2);
    assert!(!fits(&limiter, "k", 1).await);
    assert_eq!(trips(&server, async { assert_eq!(passes(&limiter, "k", 500).await, 0) }).await, 0);
}

#[test]
fn a_store_outlives_a_runtime_that_was_sending_for_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (first, second) = (runtime(), runtime());
    let server = second.block_on(RedisServer::start());
    let limiter = daily(server.redis(), 5).build().unwrap();
    first.block_on(async { limiter.charge("k", 0) });
    drop(first);
    assert_eq!(second.block_on(passes(&limiter, "k", 9)), 5);
}
