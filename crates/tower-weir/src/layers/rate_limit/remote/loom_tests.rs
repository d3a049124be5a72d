//! The store's health, and the versions that outdate a remembered refusal.

use std::sync::Arc;

use super::exhausted::{Exhausted, Refused};
use crate::base::clock::{Moment, Nanos};
use crate::base::sync::model::{HOUR, check, crowd, race};
use crate::rate::plan::{Ask, Plan, PlanId};
use crate::store::Health;
use crate::{Key, Quota};

fn second(seconds: u64) -> Moment {
    Moment::ZERO + Nanos::from_secs(seconds)
}

fn time_out(health: &Health) {
    health.failed(second(1), second(2), Nanos::SECOND);
}

/// A store that is left alone until second 3.
fn resting() -> Arc<Health> {
    let health = Arc::new(Health::default());
    (0..3).for_each(|_| time_out(&health));
    assert!(!health.may_call(second(2)));
    health
}

#[test]
fn one_of_three_callers_probes_a_resting_store() {
    check(|| {
        let health = resting();
        assert_eq!(crowd(3, move |_| health.may_call(second(3))).into_iter().filter(|&may| may).count(), 1);
    });
}

#[test]
fn a_probe_that_races_with_an_answer_does_not_put_the_store_back_to_rest() {
    check(|| {
        let health = resting();
        let prober = health.clone();
        race(move || prober.may_call(second(3)), || health.answered(second(3)));
        assert!(health.may_call(second(3)) && health.may_call(second(3)));
    });
}

#[test]
fn a_store_that_rests_is_known_to_be_failing_so_that_an_answer_ends_the_rest() {
    check(|| {
        let health = Arc::new(Health::default());
        (0..2).for_each(|_| time_out(&health));
        let failing = health.clone();
        race(move || time_out(&failing), || health.answered(second(2)));
        assert!(health.may_call(second(2)) || health.is_failing());
    });
}

#[test]
fn a_refusal_that_was_on_its_way_during_a_refund_is_not_repeated() {
    check(|| {
        let (exhausted, key) = (Arc::new(Exhausted::new()), Key::from("key"));
        exhausted.longest.set(HOUR.into());
        let plan = Arc::new(Plan::new([Quota::exact(1, HOUR)]).unwrap());
        let (now, ask) = (second(1), Ask { plan: PlanId::DEFAULT, cost: 1, max_wait: Nanos::ZERO, waits: false });
        let refuse = |version| {
            let (plan, wait, status) = (plan.clone(), HOUR.into(), Vec::new());
            exhausted.remember(
                key,
                Refused { plan, id: PlanId::DEFAULT, cost: 1, version, sent: now, heard: now, wait, status },
            );
        };
        let refunder = exhausted.clone();
        let call_then_refund = |exhausted: &Exhausted, key| {
            let version = exhausted.version(&key);
            exhausted.outdate(&key);
            version
        };
        let (one, other) = race(move || call_then_refund(&refunder, key), || call_then_refund(&exhausted, key));
        // Neither refund may go missing in the other, or a call that was sent between them would seem up to date.
        refuse(one.min(other) + 1);
        assert!(exhausted.recall(&key, &plan, ask, now).is_none());
        refuse(exhausted.version(&key));
        assert!(exhausted.recall(&key, &plan, ask, now).is_some());
    });
}
