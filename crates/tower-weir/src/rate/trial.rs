//! Tries a quota on requests whose times are known.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, SystemTime};

use super::rule::Rule;
use crate::base::clock::Moment;
use crate::request::quota::Quota;

impl Quota {
    /// Whether one caller could make all of these requests without being refused or held back.
    ///
    /// A request is its start and its end. Each of those is a time since `built`, the date when the limiter was built,
    /// and a cost: the estimate, and then what is settled. Give them in order of their starts. A quota that `build`
    /// would refuse admits nothing.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    /// use tower_weir::Quota;
    ///
    /// let requests = [0, 1, 4].map(|second| [(Duration::from_secs(second), 1); 2]);
    /// assert!(Quota::exact(2, Duration::from_secs(4)).admits_all(SystemTime::now(), requests));
    /// assert!(!Quota::exact(2, Duration::from_secs(5)).admits_all(SystemTime::now(), requests));
    /// ```
    // For the `weir` command, which suggests quotas with it.
    #[doc(hidden)]
    pub fn admits_all(&self, built: SystemTime, requests: impl IntoIterator<Item = [(Duration, u64); 2]>) -> bool {
        let Ok(rule) = Rule::new(self) else { return false };
        let (built, capacity) = (Moment::of(built), rule.capacity());
        let (mut usage, mut unsettled) = (rule.fresh(built), BinaryHeap::new());
        requests.into_iter().all(|[(start, estimate), (end, cost)]| {
            let now = built + start.into();
            while let Some(&Reverse((end, start, estimate, cost))) =
                unsettled.peek().filter(|due: &&Reverse<(Moment, _, _, _)>| due.0.0 <= now)
            {
                unsettled.pop();
                match u64::checked_sub(cost, estimate) {
                    Some(more) => rule.charge(&mut usage, end, end, more),
                    None => rule.refund(&mut usage, start, end, estimate - cost),
                }
            }
            let fits = estimate.max(1) <= capacity && rule.earliest(&usage, now, estimate) <= now;
            rule.charge(&mut usage, now, now, estimate);
            unsettled.extend((cost != estimate).then_some(Reverse((built + end.into(), now, estimate, cost))));
            fits
        })
    }
}
