//! Tries a quota on requests whose times are known.

use std::time::{Duration, SystemTime};

use super::rule::Rule;
use crate::base::clock::Moment;
use crate::request::quota::Quota;

impl Quota {
    /// Whether one caller could make all of these requests without being refused or held back.
    ///
    /// Each request is its time since `built`, the date when the limiter was built, and its cost. Give them in order
    /// of time. A quota that `build` would refuse admits nothing.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    /// use tower_weir::Quota;
    ///
    /// let requests = [0, 1, 4].map(|second| (Duration::from_secs(second), 1));
    /// assert!(Quota::exact(2, Duration::from_secs(4)).admits_all(SystemTime::now(), requests));
    /// assert!(!Quota::exact(2, Duration::from_secs(5)).admits_all(SystemTime::now(), requests));
    /// ```
    // For the `weir` command, which suggests quotas with it.
    #[doc(hidden)]
    pub fn admits_all(&self, built: SystemTime, requests: impl IntoIterator<Item = (Duration, u64)>) -> bool {
        let Ok(rule) = Rule::new(self) else { return false };
        let (built, capacity) = (Moment::of(built), rule.capacity());
        let mut usage = rule.fresh(built);
        requests.into_iter().all(|(since, cost)| {
            let now = built + since.into();
            let fits = cost.max(1) <= capacity && rule.earliest(&usage, now, cost) <= now;
            rule.charge(&mut usage, now, now, cost);
            fits
        })
    }
}
