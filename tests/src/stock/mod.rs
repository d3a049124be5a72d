//! What a stock promises on any store. [`stock_scenarios!`](crate::stock_scenarios) makes a test of each promise.

pub mod scenarios;

use std::sync::Arc;

use tower_weir_stock::{Restocked, Stock, StockError};

/// How a scenario ends.
pub type Outcome = Result<(), StockError>;

/// Which time a stock's holds follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// tokio's, paused: a deadline can be checked to the millisecond.
    Paused,
    /// A server's.
    Real,
}

/// Where the scenarios open their sales.
pub trait Site {
    /// A new sale of `total` items.
    fn open(&self, total: u64) -> impl Future<Output = Arc<dyn Stock>>;

    /// The clock of those sales.
    fn clock(&self) -> Clock;

    /// The largest total that the store accepts.
    fn max_total(&self) -> u64;
}

/// Checks that a restock was refused for good, with a cause that contains `naming`.
#[track_caller]
pub fn assert_restock_refused(answer: Result<Restocked, StockError>, naming: &str) {
    assert!(matches!(&answer, Err(StockError::RestockRefused { cause }) if cause.contains(naming)), "{answer:?}");
}

/// Makes one test for each scenario, which runs it on all the sites at once:
/// `stock_scenarios!(#[tokio::test] [OneSite::new(), OneSite::larger()])`.
#[macro_export]
macro_rules! stock_scenarios {
    (#[$test:meta] $sites:expr) => {
        $crate::stock_scenarios!(@each #[$test] $sites,
            sells_exactly_the_total
            buyer_gets_the_same_ticket_even_when_sold_out
            quantity_is_all_or_none
            second_release_returns_nothing
            stale_number_cannot_touch_the_next_ticket
            one_buyer_cannot_use_the_number_of_another
            hold_expires_at_its_first_deadline
            confirmed_hold_never_expires
            confirm_after_expiry_fails_though_the_item_is_unsold
            claim_confirms_a_hold_and_hold_leaves_a_sale_alone
            released_hold_does_not_come_back_again_at_its_deadline
            bad_input_is_refused_and_changes_nothing
            values_at_the_limits_work
            restock_reopens_a_sold_out_sale_with_new_numbers
            repeated_restock_adds_nothing_even_after_its_items_are_sold
            bad_restock_is_refused_and_leaves_its_id_free
            restocks_stop_at_the_largest_total
        );
    };
    (@each #[$test:meta] $sites:expr, $($scenario:ident)*) => {
        $(
            #[$test]
            async fn $scenario() -> $crate::stock::Outcome {
                futures_util::future::try_join_all($sites.iter().map($crate::stock::scenarios::$scenario)).await?;
                Ok(())
            }
        )*
    };
}
