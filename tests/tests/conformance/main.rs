//! The same scenarios for rate limits on every store, in real time.

mod fleet;
mod lockout;
mod overrides;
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
    (every_store: [$($module:ident::$common:ident,)*], stores_of_every_kind: [$($ahead:ident,)*], shared_stores: [$($mixed:ident,)*],) => {
        tests!(memory, ((), Fleet::in_memory()), $($module::$common)* $(waiting::$ahead)*);
        tests!(redis, on_redis().await, $($module::$common)* $(waiting::$ahead)* $(rollout::$mixed)*);
        tests!(memcached, on_memcached().await, $($module::$common)* $(rollout::$mixed)*);

        /// A Cluster takes seconds to form, so the scenarios share one.
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn a_cluster_of_three_passes_every_scenario() {
            let cluster = RedisCluster::start().await;
            let urls = cluster.urls();
            let fleet = Fleet::on_redis(move || tower_weir_redis::Redis::cluster(&urls).build().unwrap());
            $($module::$common(&fleet).await;)*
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
        scenarios::parallel_callers_get_exactly_the_count,
        scenarios::a_cost_is_spent_whole_or_not_at_all,
        scenarios::a_refusal_by_one_quota_spends_nothing_of_another,
        scenarios::keys_of_any_bytes_have_budgets_of_their_own,
        scenarios::plans_and_limits_have_budgets_of_their_own,
        scenarios::a_refund_makes_room,
        scenarios::a_late_charge_lands_beyond_the_count,
        scenarios::a_reset_forgets_one_key,
        scenarios::a_lowered_limit_holds_for_keys_that_exist,
        scenarios::a_period_of_300_ms_holds_and_ends,
        scenarios::a_layer_answers_429_with_the_quota,
        overrides::an_override_starts_from_what_was_spent_on_the_plan,
        overrides::what_was_spent_under_an_override_stays_on_the_plan,
        overrides::an_override_is_one_budget_on_every_plan,
        overrides::a_quota_that_an_override_lacks_is_still_spent_afterwards,
        overrides::an_override_of_a_short_period_does_not_wipe_a_long_one,
        overrides::a_refund_reaches_a_booking_from_before_the_override,
        lockout::a_lockout_holds_on_every_instance_until_a_reset,
        lockout::a_reset_ends_a_lockout_that_is_remembered,
        lockout::a_calendar_week_ends_on_monday,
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
