//! Prepaid batches, with the calls counted by the server.

use futures_util::future::join_all;
use tower_weir::{Quota, RateLimiter};
use tower_weir_redis::RedisLimits;
use weir_tests::budgets::{fits, left};
use weir_tests::servers::{RedisServer, eventually};

use crate::rig::{DAY, strict};

/// Four instances, whose every call to the store is a script call.
fn fleet(server: &RedisServer, quota: Quota) -> [RateLimiter; 4] {
    [(); 4].map(|()| strict(RedisLimits::new(server.redis()).without_batching(), &[quota]).prepay(500).build().unwrap())
}

/// How many requests pass, when each instance has four callers who each send `tries` or stop at a refusal.
async fn admitted(fleet: &[RateLimiter], tries: u64) -> u64 {
    let caller = async |limiter| {
        let mut passed = 0;
        while passed < tries && fits(limiter, "k", 1).await {
            passed += 1;
        }
        passed
    };
    join_all(fleet.iter().cycle().take(4 * fleet.len()).map(caller)).await.into_iter().sum()
}

#[tokio::test]
async fn a_busy_key_makes_fifty_times_fewer_calls_and_gets_back_what_it_did_not_spend() {
    let server = RedisServer::start().await;
    let fleet = fleet(&server, Quota::fixed_window(1_000_000, DAY));
    assert_eq!(admitted(&fleet, 2000).await, 32_000);
    let calls = server.calls("evalsha").await;
    assert!(calls <= 32_000 / 50, "{calls}");
    let is_exact = || async { (left(&fleet[0], "k").await == [1_000_000 - 32_000]).then_some(()) };
    eventually("the leftovers are refunded", is_exact).await;
}

#[tokio::test]
async fn a_fleet_spends_the_whole_quota_and_no_more() {
    const COUNT: u64 = 5000;
    let year = 365 * DAY;
    for quota in
        [Quota::token_bucket(COUNT, year), Quota::fixed_window(COUNT, DAY), Quota::sliding_window(COUNT, DAY, 24)]
    {
        let server = RedisServer::start().await;
        let fleet = fleet(&server, quota);
        let first = admitted(&fleet, COUNT).await;
        // On a slow machine a batch can lapse, and be refunded only after the others have been refused.
        assert_eq!(first + admitted(&fleet, COUNT).await, COUNT, "{quota:?}");
    }
}
