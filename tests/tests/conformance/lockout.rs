//! Lockouts and calendar weeks, as every instance sees them.

use std::time::{Duration, SystemTime};

use tower_weir::rate_limit::CalendarUnit;
use tower_weir::{Quota, RateLimiter};
use weir_tests::budgets::{fits, left};
use weir_tests::{MILLISECOND, SECOND};

use crate::fleet::{Fleet, MONTH};

async fn wait(limiter: &RateLimiter) -> Duration {
    limiter.try_acquire_async("ann", 2).await.unwrap_err().retry_after().unwrap()
}

pub(crate) async fn a_lockout_holds_on_every_instance_until_a_reset(fleet: &Fleet) {
    for kind in fleet.kinds {
        let layers = fleet.layers_with(&[kind(2, MILLISECOND * 100)], |builder| builder.lockout(MONTH));
        let [here, there] = layers.each_ref().map(|layer| layer.limiter());
        while fits(here, "ann", 2).await {}
        let first = wait(there).await;
        tokio::time::sleep(MILLISECOND * 200).await;
        let later = wait(there).await;
        assert!(MONTH - SECOND * 600 < later && later < first - MILLISECOND * 100, "{first:?} {later:?}");
        assert_eq!((left(here, "ann").await, left(here, "bo").await), (vec![0], vec![2]));
        for (key, is_locked_out) in [("ann", true), ("bo", false)] {
            assert_eq!(there.status_async(key).await.unwrap()[0].is_locked_out, is_locked_out);
        }
        here.set_quotas([kind(9, SECOND)]).unwrap();
        assert!(!fits(here, "ann", 1).await);
        there.reset_async("ann").await.unwrap();
        assert!(fits(here, "ann", 2).await);
    }
}

pub(crate) async fn a_reset_ends_a_lockout_that_is_remembered(fleet: &Fleet) {
    let quota = Quota::fixed_window(2, MONTH);
    let [layer, _] = fleet.layers_with(&[quota], |builder| builder.lockout(MONTH * 2).remember_refusals(MONTH));
    let limiter = layer.limiter();
    assert!(fits(limiter, "ann", 2).await);
    assert!(wait(limiter).await > MONTH && wait(limiter).await > MONTH);
    limiter.reset_async("ann").await.unwrap();
    assert!(fits(limiter, "ann", 2).await);
}

pub(crate) async fn a_calendar_week_ends_on_monday(fleet: &Fleet) {
    const WEEK: u64 = 7 * 86_400;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    // 1970 began three days into a week. Of two clocks a day apart, one is far from the week's end.
    let to_monday = |minutes: i32| WEEK - now.saturating_add_signed(3 * 86_400 + i64::from(minutes) * 60) % WEEK;
    let minutes = [-720, 720].into_iter().max_by_key(|&minutes| to_monday(minutes)).unwrap();
    let [here, there] = fleet.limiters(&[Quota::calendar_window(2, CalendarUnit::Week).utc_offset_minutes(minutes)]);
    assert!(fits(&here, "ann", 2).await);
    assert!(wait(&there).await.as_secs().abs_diff(to_monday(minutes)) < 600);
}
