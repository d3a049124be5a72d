//! What a key has spent stays spent when its quotas change.

use std::time::Duration;

use tower_weir::{Quota, RateLimiter};
use weir_tests::MILLISECOND;
use weir_tests::budgets::{fits, left, passes};
use weir_tests::servers::eventually;

use crate::fleet::{Fleet, MONTH};

/// The default and the paid plan of one instance, where `ann` has spent 30 of the paid plan and 1 of the other.
async fn plans(fleet: &Fleet, quotas: &[Quota]) -> [RateLimiter; 2] {
    let [default, _] = fleet.limiters(quotas);
    let paid = default.plan("paid").unwrap();
    assert!(fits(&paid, "ann", 30).await && fits(&default, "ann", 1).await);
    [default, paid]
}

pub(crate) async fn an_override_starts_from_what_was_spent_on_the_plan(fleet: &Fleet) {
    for kind in fleet.kinds {
        let [default, paid] = plans(fleet, &[kind(100, MONTH)]).await;
        default.set_quotas_for("ann", [kind(20, MONTH)]).unwrap();
        assert_eq!(left(&paid, "ann").await, [0]);
        default.set_quotas_for("ann", [kind(40, MONTH)]).unwrap();
        assert_eq!(passes(&paid, "ann", 50).await, 10);
    }
}

pub(crate) async fn what_was_spent_under_an_override_stays_on_the_plan(fleet: &Fleet) {
    for kind in fleet.kinds {
        for (spent, remains) in [(400, 0), (20, 50)] {
            let [default, paid] = plans(fleet, &[kind(100, MONTH)]).await;
            default.set_quotas_for("ann", [kind(500, MONTH)]).unwrap();
            assert!(fits(&paid, "ann", spent / 2).await);
            paid.charge_async("ann", spent / 2).await.unwrap();
            default.deny("ann").unwrap();
            default.clear_override("ann");
            assert_eq!(left(&paid, "ann").await, [remains]);
        }
    }
}

pub(crate) async fn an_override_is_one_budget_on_every_plan(fleet: &Fleet) {
    for [default, _] in fleet.monthly(100) {
        let paid = default.plan("paid").unwrap();
        default.set_quotas_for("ann", [Quota::fixed_window(10, MONTH)]).unwrap();
        assert_eq!([passes(&default, "ann", 6).await, passes(&paid, "ann", 9).await], [6, 4]);
        assert_eq!([left(&default, "ann").await, left(&paid, "ann").await], [[0], [0]]);
    }
}

pub(crate) async fn a_quota_that_an_override_lacks_is_still_spent_afterwards(fleet: &Fleet) {
    for kind in fleet.kinds {
        let [default, paid] = plans(fleet, &[kind(100, MONTH), kind(50, MONTH * 2)]).await;
        default.set_quotas_for("ann", [kind(500, MONTH)]).unwrap();
        assert!(fits(&paid, "ann", 0).await && fits(&default, "ann", 0).await);
        default.clear_override("ann");
        assert_eq!([left(&paid, "ann").await, left(&default, "ann").await[1..].to_vec()], [vec![70, 20], vec![49]]);
    }
}

pub(crate) async fn an_override_of_a_short_period_does_not_wipe_a_long_one(fleet: &Fleet) {
    for kind in fleet.kinds {
        let [default, paid] = plans(fleet, &[kind(100, MONTH)]).await;
        default.set_quotas_for("ann", [kind(500, MILLISECOND * 50)]).unwrap();
        assert!(fits(&paid, "ann", 0).await);
        tokio::time::sleep(Duration::from_millis(100)).await;
        assert!(fits(&paid, "ann", 0).await);
        default.clear_override("ann");
        assert_eq!(left(&paid, "ann").await, [70]);
    }
}

pub(crate) async fn a_refund_reaches_a_booking_from_before_the_override(fleet: &Fleet) {
    for kind in fleet.kinds {
        let [default, paid] = plans(fleet, &[kind(100, MONTH)]).await;
        let reservation = paid.reserve_async("ann", 10).await.unwrap();
        default.set_quotas_for("ann", [kind(50, MONTH)]).unwrap();
        reservation.settle(0);
        eventually("the refund lands", || async { (left(&paid, "ann").await == [20]).then_some(()) }).await;
    }
}
