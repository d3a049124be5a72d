//! Where hours, days, weeks and months end.

use crate::base::clock::{Moment, Nanos};
use crate::request::quota::CalendarUnit;

const DAY: i64 = 86_400;
const WEEK: i64 = 7 * DAY;
/// 5 January 1970.
const FIRST_MONDAY: i64 = 4 * DAY;

/// The start and end of the period that holds the Unix time `at`, on a clock `offset_seconds` east of UTC.
pub(super) fn around(unit: CalendarUnit, at: Moment, offset_seconds: i32) -> (Moment, Moment) {
    let local = (at.0 / Nanos::SECOND.0) as i64 + i64::from(offset_seconds);
    let (start, length) = match unit {
        CalendarUnit::Hour => (local - local.rem_euclid(3600), 3600),
        CalendarUnit::Day => (local - local.rem_euclid(DAY), DAY),
        CalendarUnit::Week => (local - (local - FIRST_MONDAY).rem_euclid(WEEK), WEEK),
        CalendarUnit::Month => {
            let (first_day, days) = month_of(local.div_euclid(DAY));
            (first_day * DAY, days * DAY)
        }
    };
    let moment = |local: i64| Moment::ZERO + Nanos::SECOND.times((local - i64::from(offset_seconds)).max(0) as u64);
    (moment(start), moment(start + length))
}

/// The first day and the length of the month that holds `day`. Days count from 1 January 1970.
fn month_of(day: i64) -> (i64, i64) {
    let leap_years_through = |year: i64| year / 4 - year / 100 + year / 400;
    let new_year = |year: i64| 365 * (year - 1970) + leap_years_through(year - 1) - leap_years_through(1969);
    // No year is shorter than 365 days, so this guess is never too early.
    let mut year = 1970 + day.div_euclid(365);
    while new_year(year) > day {
        year -= 1;
    }
    let february = new_year(year + 1) - new_year(year) - 337;
    let mut first = new_year(year);
    for days in [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if day < first + days {
            return (first, days);
        }
        first += days;
    }
    (first, 31)
}
