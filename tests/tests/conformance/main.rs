//! The same scenarios for rate limits on every store, in real time.

mod fleet;
mod rollout;
mod scenarios;
mod waiting;

use fleet::Fleet;
use weir_tests::servers::{Memcached, RedisCluster, RedisServer};

macro_rules! tests {
    ($store:ident, $start:expr, $($module:ident::$scenario:ident)*) => {
        mod $store {
            use super::*;
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $scenario() {
                    let (_server, fleet) = $start;
                    $module::$scenario(&fleet).await;
                }
            )*
        }
    };
}

macro_rules! suite {
    (every_store: [$($common:ident,)*], stores_of_every_kind: [$($ahead:ident,)*], shared_stores: [$($mixed:ident,)*],) => {
        tests!(memory, ((), Fleet::in_memory()), $(scenarios::$common)* $(waiting::$ahead)*);
        tests!(redis, on_redis().await, $(scenarios::$common)* $(waiting::$ahead)* $(rollout::$mixed)*);
        tests!(memcached, on_memcached().await, $(scenarios::$common)* $(rollout::$mixed)*);

        /// A Cluster takes seconds to form, so the scenarios share one.
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn a_cluster_of_three_passes_every_scenario() {
            let cluster = RedisCluster::start().await;
            let urls = cluster.urls();
            let fleet = Fleet::on_redis(move || tower_weir_redis::Redis::cluster(&urls).build().unwrap());
            $(scenarios::$common(&fleet).await;)*
            $(waiting::$ahead(&fleet).await;)*
            $(rollout::$mixed(&fleet).await;)*
            for node in cluster.nodes() {
                assert!(node.run::<u64>(&["DBSIZE"]).await > 0, "the keys spread over the nodes");
            }
        }
    };
}

suite! {
    every_store: [
        parallel_callers_get_exactly_the_count,
        a_cost_is_spent_whole_or_not_at_all,
        a_refusal_by_one_quota_spends_nothing_of_another,
        keys_of_any_bytes_have_budgets_of_their_own,
        plans_and_limits_have_budgets_of_their_own,
        a_refund_makes_room,
        a_late_charge_lands_beyond_the_count,
        a_reset_forgets_one_key,
        a_lowered_limit_holds_for_keys_that_exist,
        a_period_of_300_ms_holds_and_ends,
        a_layer_answers_429_with_the_quota,
    ],
    stores_of_every_kind: [
        reservations_line_up_and_the_last_can_be_cancelled,
        a_smooth_quota_passes_any_cost_and_the_next_caller_pays,
        a_warming_quota_starts_at_a_third_of_its_rate,
        a_calendar_window_ends_at_midnight,
    ],
    shared_stores: [
        a_process_with_fewer_quotas_keeps_the_usage_of_the_others,
        a_reset_by_a_process_with_fewer_quotas_forgets_the_others_too,
        only_the_eight_quotas_that_were_dropped_last_are_kept,
    ],
}

async fn on_redis() -> (RedisServer, Fleet) {
    let server = RedisServer::start().await;
    let url = server.url();
    (server, Fleet::on_redis(move || tower_weir_redis::Redis::open(&url).unwrap()))
}

async fn on_memcached() -> ([Memcached; 2], Fleet) {
    let servers = [Memcached::start().await, Memcached::start().await];
    let fleet = Fleet::on_memcached(servers.iter().map(|server| server.address()).collect());
    (servers, fleet)
}
