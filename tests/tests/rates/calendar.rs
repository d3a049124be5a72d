use std::time::{Duration, UNIX_EPOCH};

use tokio::time::advance;
use tower_weir::rate_limit::CalendarUnit::{self, Day, Hour, Month, Week};
use tower_weir::{Quota, RateLimiter};

use crate::support::{DAY, HOUR, MINUTE, passes};

/// 1 January 2024, 00:00 UTC.
const NEW_YEAR_2024: Duration = Duration::from_secs(1_704_067_200);
/// 1 January 2100, 00:00 UTC.
const NEW_YEAR_2100: Duration = Duration::from_secs(4_102_444_800);

/// The times from `start` to the next resets.
async fn resets(unit: CalendarUnit, offset: i32, start: Duration, count: usize) -> Vec<Duration> {
    let quota = Quota::calendar_window(2, unit).utc_offset_minutes(offset);
    let limiter = RateLimiter::builder().quota(quota).starting_at(UNIX_EPOCH + start).build().unwrap();
    let mut waits = Vec::new();
    for _ in 0..count {
        assert_eq!(passes(&limiter, "key", 5), 2);
        let wait = limiter.try_acquire("key", 1).unwrap_err().retry_after().unwrap();
        waits.push(wait);
        advance(wait).await;
    }
    waits
}

#[tokio::test(start_paused = true)]
async fn hours_and_days_end_with_the_clock_and_not_with_the_first_request() {
    let start = NEW_YEAR_2024 + HOUR * 22 + MINUTE * 10;
    assert_eq!(resets(Hour, 0, start, 2).await, [MINUTE * 50, HOUR]);
    assert_eq!(resets(Day, 0, start, 2).await, [MINUTE * 110, DAY]);
}

#[tokio::test(start_paused = true)]
async fn an_offset_moves_the_reset_to_local_time() {
    assert_eq!(resets(Hour, 345, NEW_YEAR_2024, 2).await, [MINUTE * 15, HOUR]);
    assert_eq!(resets(Day, 330, NEW_YEAR_2024, 2).await, [HOUR * 18 + MINUTE * 30, DAY]);
    assert_eq!(resets(Month, -480, NEW_YEAR_2024, 2).await, [HOUR * 8, DAY * 31]);
    assert_eq!(resets(Month, -480, Duration::ZERO, 2).await, [HOUR * 8, DAY * 31]);
}

#[tokio::test(start_paused = true)]
async fn months_have_their_true_lengths() {
    let days = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 28];
    assert_eq!(resets(Month, 0, NEW_YEAR_2024, 14).await, days.map(|days| DAY * days));
    assert_eq!(resets(Month, 0, NEW_YEAR_2100, 2).await, [DAY * 31, DAY * 28]);
}

#[tokio::test(start_paused = true)]
async fn weeks_start_on_monday_at_the_offset() {
    // 2024 began on a Monday, and 1970 on a Thursday.
    assert_eq!(resets(Week, 0, NEW_YEAR_2024, 2).await, [DAY * 7, DAY * 7]);
    assert_eq!(resets(Week, 0, NEW_YEAR_2024 - MINUTE, 2).await, [MINUTE, DAY * 7]);
    assert_eq!(resets(Week, 120, NEW_YEAR_2024 + DAY * 2, 2).await, [DAY * 5 - HOUR * 2, DAY * 7]);
    assert_eq!(resets(Week, -480, NEW_YEAR_2024, 2).await, [HOUR * 8, DAY * 7]);
    assert_eq!(resets(Week, 0, Duration::ZERO, 2).await, [DAY * 4, DAY * 7]);
}
