//! The promises of `Stock`, checked through `Arc<dyn Stock>` on each implementation.

mod resending;
mod scenarios;

macro_rules! contract {
    ($($scenario:ident),* $(,)?) => {
        contract!(@on memory, tower_weir_stock::MemoryStock::new, $($scenario)*);
        contract!(@on resent, crate::resending::Resending::new, $($scenario)*);
    };
    (@on $module:ident, $open:path, $($scenario:ident)*) => {
        mod $module {
            $(
                #[tokio::test(start_paused = true)]
                async fn $scenario() -> crate::scenarios::Outcome {
                    crate::scenarios::$scenario(|total| std::sync::Arc::new($open(total))).await
                }
            )*
        }
    };
}

contract!(
    sells_exactly_the_total,
    buyer_gets_the_same_ticket_even_when_sold_out,
    quantity_is_all_or_none,
    second_release_returns_nothing,
    stale_number_cannot_touch_the_next_ticket,
    one_buyer_cannot_use_the_number_of_another,
    hold_expires_at_its_first_deadline,
    confirmed_hold_never_expires,
    confirm_after_expiry_fails_though_the_item_is_unsold,
    claim_confirms_a_hold_and_hold_leaves_a_sale_alone,
    released_hold_does_not_come_back_again_at_its_deadline,
    bad_input_is_refused_and_changes_nothing,
    values_at_the_limits_work,
);
