//! What a backlog promises on any store. [`backlog_scenarios!`](crate::backlog_scenarios) makes a test of each.
//!
//! The scenarios hold in paused time and in real time, so a store on a real server can run them too.

pub mod accepting;
pub mod failing;
mod rig;

pub use rig::{Job, Rig, Site, Verdict, until};

/// Makes one test for each scenario: `backlog_scenarios!(#[tokio::test] MySite::start().await)`.
#[macro_export]
macro_rules! backlog_scenarios {
    (#[$test:meta] $site:expr) => {
        $crate::backlog_scenarios!(@each #[$test] $site, accepting:
            healthy_feature_runs_a_job_at_once
            degraded_feature_stores_jobs_and_replays_them_in_order
            new_job_waits_behind_stored_ones
            failed_direct_run_is_replayed_with_its_id
            job_whose_caller_left_is_not_lost
            full_backlog_refuses_and_accepts_again_once_drained
            parallel_submits_never_pass_the_bound
            jobs_and_dead_letters_outlive_a_restart
            shutdown_finishes_the_running_job_and_refuses_new_ones
            next_instance_takes_over_from_one_that_died
        );
        $crate::backlog_scenarios!(@each #[$test] $site, failing:
            unreported_outage_makes_no_dead_letter
            flaky_backend_makes_no_dead_letter
            unavailable_backend_keeps_strict_order
            poisoned_job_becomes_a_dead_letter_and_the_rest_go_on
            poisoned_jobs_do_not_shield_each_other
            poisoned_job_is_found_after_an_outage
            lone_failing_job_waits_for_proof
            handler_that_panics_or_hangs_fails_only_its_job
            permanent_failure_of_a_direct_run_goes_to_the_caller
            dead_letters_can_be_paged_retried_and_discarded
            job_that_no_longer_decodes_is_kept
        );
    };
    (@each #[$test:meta] $site:expr, $module:ident: $($scenario:ident)*) => {
        $(
            #[$test]
            async fn $scenario() {
                $crate::backlog::$module::$scenario(&$site).await;
            }
        )*
    };
}
