//! Processes that hold different quotas under one name, as they do during a deploy or a reload.

use tower_weir::{Quota, RateLimiter};
use weir_tests::budgets::{fits, left};

use crate::fleet::{Fleet, Kind, MONTH};

/// A process with 10 in two months and 100 in one, and another that lacks the first of these.
fn unlike(fleet: &Fleet, kind: Kind) -> [RateLimiter; 2] {
    let [both, one] = fleet.limiters(&[kind(10, 2 * MONTH), kind(100, MONTH)]);
    one.set_quotas([kind(100, MONTH)]).unwrap();
    [both, one]
}

pub(crate) async fn a_process_with_fewer_quotas_keeps_the_usage_of_the_others(fleet: &Fleet) {
    for &kind in fleet.kinds {
        let [both, one] = unlike(fleet, kind);
        for _ in 0..5 {
            assert!(fits(&both, "ann", 2).await && fits(&one, "ann", 1).await && fits(&one, "ann", 1).await);
        }
        assert_eq!((left(&both, "ann").await, left(&one, "ann").await), (vec![0, 80], vec![80]));
        assert!(!fits(&both, "ann", 1).await);
    }
}

pub(crate) async fn a_reset_by_a_process_with_fewer_quotas_forgets_the_others_too(fleet: &Fleet) {
    for &kind in fleet.kinds {
        let [both, one] = unlike(fleet, kind);
        assert!(fits(&both, "ann", 10).await && fits(&one, "ann", 1).await);
        one.reset_async("ann").await.unwrap();
        assert_eq!(left(&both, "ann").await, [10, 100]);
    }
}

pub(crate) async fn only_the_eight_quotas_that_were_dropped_last_are_kept(fleet: &Fleet) {
    let quota = |months| Quota::fixed_window(100, MONTH * months);
    let [limiter, _] = fleet.limiters(&[quota(1)]);
    for months in 2..=10 {
        for plan in [vec![quota(1), quota(months)], vec![quota(1)]] {
            limiter.set_quotas(plan).unwrap();
            assert!(fits(&limiter, "ann", 1).await);
        }
    }
    limiter.set_quotas([1, 2, 3, 10].map(quota)).unwrap();
    assert_eq!(left(&limiter, "ann").await, [82, 100, 99, 99]);
}
