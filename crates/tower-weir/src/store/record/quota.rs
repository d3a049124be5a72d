//! A quota as it is stored.

use std::time::Duration;

use crate::base::clock::Nanos;
use crate::rate::algorithm::Words;
use crate::request::quota::{Algorithm, CalendarUnit, Quota};

const UNITS: [CalendarUnit; 3] = [CalendarUnit::Hour, CalendarUnit::Day, CalendarUnit::Month];
/// Marks a fixed window as a calendar week. A release without weeks ignores the mark, and so can still read the record.
const WEEK: u64 = 1;

impl Words for Quota {
    fn write(&self, words: &mut Vec<u64>) {
        words.extend([self.count(), Nanos::from(self.period()).0]);
        words.extend(match self.algorithm() {
            Algorithm::Exact => [0, 0, 0],
            Algorithm::FixedWindow => [1, 0, 0],
            Algorithm::CalendarWindow { unit: CalendarUnit::Week, utc_offset_minutes } => {
                [1, WEEK, utc_offset_minutes as u64]
            }
            Algorithm::CalendarWindow { unit, utc_offset_minutes } => [2, unit as u64, utc_offset_minutes as u64],
            Algorithm::SlidingWindow { slots } => [3, slots.into(), 0],
            Algorithm::TokenBucket { burst } => [4, burst, 0],
            Algorithm::Smooth { burst } => [5, burst.unwrap_or(0), burst.is_some().into()],
            Algorithm::WarmingUp { warm_up, cold_factor } => [6, Nanos::from(warm_up).0, cold_factor.to_bits()],
        });
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let (count, period) = (words.next()?, Duration::from_nanos(words.next()?));
        Some(match (words.next()?, words.next()?, words.next()?) {
            (0, ..) => Self::exact(count, period),
            (1, WEEK, minutes) => Self::calendar_window(count, CalendarUnit::Week).utc_offset_minutes(minutes as i32),
            (1, ..) => Self::fixed_window(count, period),
            (2, unit, minutes) => {
                Self::calendar_window(count, *UNITS.get(unit as usize)?).utc_offset_minutes(minutes as i32)
            }
            (3, slots, _) => Self::sliding_window(count, period, slots.try_into().ok()?),
            (4, burst, _) => Self::token_bucket(count, period).burst(burst),
            (5, _, 0) => Self::smooth(count, period),
            (5, burst, _) => Self::smooth(count, period).burst(burst),
            (6, warm_up, factor) => {
                Self::warming_up(count, period, Duration::from_nanos(warm_up)).cold_factor(f64::from_bits(factor))
            }
            _ => return None,
        })
    }
}
