//! What every store must do. Each scenario runs once for each kind of quota.

use std::time::Instant;

use futures_util::future::try_join_all;
use tower::Layer;
use tower_weir::Reason;
use weir_tests::budgets::{fits, left, passes};
use weir_tests::servers::eventually;
use weir_tests::{Backend, MILLISECOND, get, send};

use crate::fleet::{Fleet, MONTH};

pub(crate) async fn parallel_callers_get_exactly_the_count(fleet: &Fleet) {
    for instances in fleet.monthly(100) {
        let callers = instances.iter().cycle().take(8).cloned();
        let passed = try_join_all(callers.map(|limiter| tokio::spawn(async move { passes(&limiter, "k", 40).await })));
        assert_eq!(passed.await.unwrap().iter().sum::<usize>(), 100, "{:?}", instances[0].quotas());
    }
}

pub(crate) async fn a_cost_is_spent_whole_or_not_at_all(fleet: &Fleet) {
    for [here, there] in fleet.monthly(10) {
        assert!(fits(&here, "k", 7).await);
        assert!(!fits(&there, "k", 4).await);
        assert_eq!(there.try_acquire_async("k", 11).await.unwrap_err().reason(), Reason::CostTooHigh);
        assert_eq!(left(&here, "k").await, [3]);
        assert!(fits(&there, "k", 3).await);
        assert!(fits(&here, "k", 0).await);
        let wait = here.try_acquire_async("k", 1).await.unwrap_err().retry_after().unwrap();
        assert!(!wait.is_zero() && wait <= MONTH, "{wait:?}");
    }
}

pub(crate) async fn a_refusal_by_one_quota_spends_nothing_of_another(fleet: &Fleet) {
    for (wide, narrow) in fleet.kinds.iter().zip(fleet.kinds.iter().rev()) {
        let [here, there] = fleet.limiters(&[wide(50, MONTH * 2), narrow(5, MONTH), wide(20, MONTH * 3)]);
        let (first, second) = tokio::join!(passes(&here, "k", 30), passes(&there, "k", 30));
        assert_eq!(first + second, 5);
        assert_eq!(left(&here, "k").await, [45, 0, 15]);
    }
}

pub(crate) async fn keys_of_any_bytes_have_budgets_of_their_own(fleet: &Fleet) {
    let long = ["a", "b"].map(|end| "{".repeat(5000) + end);
    let keys = ["", "a", "A", "a b", "a%20b", "{}", "{a}", "}a{", "a:b", "a\r\nb", "\0", "é", &long[0], &long[1]];
    for [here, there] in fleet.monthly(1) {
        for key in keys {
            assert_eq!([fits(&here, key, 1).await, fits(&there, key, 1).await], [true, false], "{key:?}");
        }
    }
}

pub(crate) async fn plans_and_limits_have_budgets_of_their_own(fleet: &Fleet) {
    for ([here, there], [other_limit, _]) in fleet.monthly(3).zip(fleet.monthly(3)) {
        assert_eq!(passes(&here, "k", 5).await, 3);
        assert_eq!(passes(&there.plan("paid").unwrap(), "k", 2).await, 2);
        assert_eq!(passes(&here.plan("paid").unwrap(), "k", 2).await, 1);
        assert_eq!(passes(&other_limit, "k", 5).await, 3);
    }
}

pub(crate) async fn a_refund_makes_room(fleet: &Fleet) {
    for [here, there] in fleet.monthly(10) {
        here.reserve_async("k", 10).await.unwrap().settle(6);
        eventually("the refund lands", || async { (left(&there, "k").await == [4]).then_some(()) }).await;
        assert_eq!(passes(&there, "k", 10).await, 4);
    }
}

pub(crate) async fn a_late_charge_lands_beyond_the_count(fleet: &Fleet) {
    for [here, there] in fleet.monthly(10) {
        here.charge_async("k", 4).await.unwrap();
        assert_eq!(left(&there, "k").await, [6]);
        here.charge_async("k", u64::MAX).await.unwrap();
        assert_eq!(passes(&there, "k", 3).await, 0);
    }
}

pub(crate) async fn a_reset_forgets_one_key(fleet: &Fleet) {
    for [here, there] in fleet.monthly(2) {
        assert!(fits(&here, "k", 2).await && fits(&here, "other", 2).await);
        there.reset_async("k").await.unwrap();
        assert_eq!([passes(&here, "k", 5).await, passes(&here, "other", 5).await], [2, 0]);
    }
}

pub(crate) async fn a_lowered_limit_holds_for_keys_that_exist(fleet: &Fleet) {
    for kind in fleet.kinds {
        let [old, new] = fleet.limiters(&[kind(10, MONTH)]);
        assert!(fits(&old, "light", 3).await && fits(&old, "heavy", 8).await);
        new.set_quotas([kind(5, MONTH)]).unwrap();
        assert_eq!([passes(&new, "light", 9).await, passes(&new, "heavy", 9).await], [2, 0]);
    }
}

pub(crate) async fn a_period_of_300_ms_holds_and_ends(fleet: &Fleet) {
    let period = MILLISECOND * 300;
    for kind in fleet.kinds {
        let [here, there] = fleet.limiters(&[kind(2, period)]);
        let (start, mut passed) = (Instant::now(), passes(&here, "k", 10).await);
        while passed < 5 {
            passed +=
                eventually("quota returns", || async { Some(passes(&there, "k", 3).await).filter(|&n| n > 0) }).await;
        }
        // Five passes take three windows, and so span one of them whole, less a slot.
        assert!(start.elapsed() >= period * 9 / 10, "{:?}", here.quotas());
    }
}

pub(crate) async fn a_layer_answers_429_with_the_quota(fleet: &Fleet) {
    for kind in fleet.kinds {
        let backend = Backend::default();
        let services = fleet.layers(&[kind(2, MONTH)]).map(|layer| layer.layer(backend.clone()));
        for service in &services {
            assert_eq!(send(service, get(&[("x-user", "ann")])).await.unwrap().status(), 200);
        }
        let refusal = send(&services[0], get(&[("x-user", "ann")])).await.unwrap();
        assert_eq!((refusal.status().as_u16(), backend.calls()), (429, 2));
        assert!(refusal.headers().contains_key("retry-after"));
        assert!(refusal.headers()["ratelimit"].to_str().unwrap().contains(";r=0;t="));
    }
}
