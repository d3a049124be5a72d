//! What the stores must do that keep every kind of quota, and book for later times.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tower_weir::rate_limit::CalendarUnit;
use tower_weir::{Quota, RateLimiter};
use weir_tests::budgets::{fits, left};

use crate::fleet::{Fleet, MONTH};

const HOUR: Duration = Duration::from_secs(3600);

/// To the nearest hour, so that the time which a test takes does not show.
fn hours(time: Duration) -> u64 {
    (time + HOUR / 2).as_secs() / 3600
}

async fn hours_until_one_fits(limiter: &RateLimiter) -> u64 {
    hours(limiter.try_acquire_async("k", 1).await.unwrap_err().retry_after().unwrap())
}

pub(crate) async fn reservations_line_up_and_the_last_can_be_cancelled(fleet: &Fleet) {
    for [here, there] in fleet.monthly(1) {
        assert!(fits(&here, "k", 1).await);
        let (second, third) = (there.reserve_async("k", 1).await.unwrap(), here.reserve_async("k", 1).await.unwrap());
        assert_eq!([hours(second.delay()), hours(third.delay())], [hours(MONTH), hours(MONTH * 2)]);
        second.cancel();
        assert_eq!(hours_until_one_fits(&there).await, hours(MONTH * 3));
        third.cancel();
        assert_eq!(hours_until_one_fits(&here).await, hours(MONTH * 2));
    }
}

pub(crate) async fn a_smooth_quota_passes_any_cost_and_the_next_caller_pays(fleet: &Fleet) {
    let [here, there] = fleet.limiters(&[Quota::smooth(1, HOUR)]);
    assert!(fits(&here, "k", 50).await);
    assert_eq!(hours_until_one_fits(&there).await, 50);
}

pub(crate) async fn a_warming_quota_starts_at_a_third_of_its_rate(fleet: &Fleet) {
    let [here, there] = fleet.limiters(&[Quota::warming_up(1, HOUR, HOUR * 1000)]);
    assert!(fits(&here, "k", 2).await);
    assert_eq!(hours_until_one_fits(&there).await, 6);
}

pub(crate) async fn a_calendar_window_ends_at_midnight(fleet: &Fleet) {
    // In a time zone where it is noon, so that the day cannot end during the test.
    let minute_of_day = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 60 % 1440;
    let quota = Quota::calendar_window(3, CalendarUnit::Day).utc_offset_minutes(720 - minute_of_day as i32);
    let [here, there] = fleet.limiters(&[quota]);
    assert!(fits(&here, "k", 3).await);
    assert_eq!(left(&there, "k").await, [0]);
    assert_eq!(hours_until_one_fits(&there).await, 12);
}
