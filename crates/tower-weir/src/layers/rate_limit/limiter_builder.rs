//! The builder of a limiter without a layer, and the methods that the layer's builder shares with it.

use std::fmt;

use super::limiter::RateLimiter;
use super::settings::{KIND, LimiterSettings};
use crate::admission::CommonSettings;
use crate::base::config::ConfigError;
use crate::request::key::Shape;
use crate::stats::Meter;

/// The methods of a builder with a field `limiter`.
macro_rules! limiter_settings {
    () => {
        /// Adds a quota to the default plan, which can have up to 8.
        ///
        /// A request passes only if every quota has room for it. It is charged to all of them or to none.
        pub fn quota(mut self, quota: $crate::Quota) -> Self {
            self.limiter.quotas.push(quota);
            self
        }

        /// Adds a named set of quotas, such as a paid tier. A plan with no quotas is unlimited.
        ///
        /// You can add up to 64 plans besides the one named `default`. A key has a separate budget on each plan.
        pub fn plan(mut self, name: impl Into<String>, quotas: impl IntoIterator<Item = $crate::Quota>) -> Self {
            self.limiter.plans.push((name.into(), quotas.into_iter().collect()));
            self
        }

        /// Gives one key its own quotas, in place of its plan's.
        ///
        /// This method, `allow` and `deny` together accept up to 100,000 keys. In all three, the key may be an address
        /// [range](crate::key::range) such as `"10.0.0.0/8"`. Each client in a range gets a separate budget.
        pub fn quotas_for(
            mut self,
            key: impl Into<$crate::Key>,
            quotas: impl IntoIterator<Item = $crate::Quota>,
        ) -> Self {
            self.limiter.overrides.push((key.into(), Some(quotas.into_iter().collect())));
            self
        }

        /// Exempts this key from the limit.
        pub fn allow(self, key: impl Into<$crate::Key>) -> Self {
            self.quotas_for(key, [])
        }

        /// Always refuses this key, with a 403.
        pub fn deny(mut self, key: impl Into<$crate::Key>) -> Self {
            self.limiter.overrides.push((key.into(), None));
            self
        }

        /// Locks a key out for this long when it exceeds its quota, even if the quota refills sooner. By default there
        /// is no lockout.
        ///
        /// Requests during a lockout do not extend it, and [`reset`](crate::RateLimiter::reset) ends it. Lockouts apply
        /// on every plan and override. A request that is allowed to wait for quota does not start one.
        pub fn lockout(mut self, length: std::time::Duration) -> Self {
            self.limiter.lockout = Some(length);
            self
        }

        /// Sets the most keys to track at once. The default is 1,000,000.
        ///
        /// Only keys in use take memory. A key is forgotten once it has regained all its quota, and never earlier.
        pub fn max_keys(mut self, keys: usize) -> Self {
            self.limiter.max_keys = Some(keys);
            self
        }

        /// Sets what happens to a request with a new key when `max_keys` keys are already tracked. By default it is
        /// refused with a 503.
        pub fn when_full(mut self, choice: $crate::rate_limit::WhenFull) -> Self {
            self.limiter.when_full = choice;
            self
        }

        /// Keeps usage in a [`Store`](crate::store::Store), so that all processes with a limit of this
        /// [`name`](Self::name) share the budgets.
        ///
        /// `build` fails if the store does not support one of the quotas. The store does not have to be reachable at
        /// that time.
        pub fn store(mut self, store: impl $crate::store::Store) -> Self {
            self.limiter.store.store = Some(std::sync::Arc::new(store));
            self
        }

        /// Turns on [`SharedOverrides`](crate::rate_limit::SharedOverrides), which are kept in the store and apply to
        /// every limit with this name.
        ///
        /// A background task polls for changes twice a second. `build` fails if there is no store, or if the store does
        /// not support overrides.
        pub fn share_overrides(mut self) -> Self {
            self.limiter.shares_overrides = true;
            self
        }

        /// Sets how long a call to the store may take before it counts as failed. The default is 250 ms.
        pub fn store_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.limiter.store.timeout = timeout;
            self
        }

        /// Sets what happens to requests while the store is failing. By default each process enforces the limit on its
        /// own.
        pub fn when_store_down(mut self, choice: $crate::rate_limit::WhenStoreDown) -> Self {
            self.limiter.store.when_down = choice;
            self
        }

        /// Sets how long, at most, this process goes on refusing a key that the store has refused, without asking the
        /// store again.
        ///
        /// The default is 1 s, and with 0 the store is always asked. A refund or reset by another process can go
        /// unnoticed for this long. Refusals are remembered for up to 10,000 keys.
        pub fn remember_refusals(mut self, longest: std::time::Duration) -> Self {
            self.limiter.store.remember_refusals = longest;
            self
        }

        /// Takes a busy key's quota from the store in batches of up to `largest_batch`, so that most of its requests
        /// need no round trip.
        ///
        /// This is off by default, and has no effect without a store. The total is never exceeded, and the store still
        /// decides each request of a key that is rarely used or has little quota left.
        ///
        /// A process holds a batch for up to 1 s, so a sliding window or a burst can be off by one batch per process.
        /// If a process crashes, the rest of its batches is not refunded.
        ///
        /// `build` fails if `largest_batch` is below 2, or if the limit has a lockout or a `smooth` or `warming_up`
        /// quota.
        pub fn prepay(mut self, largest_batch: u64) -> Self {
            self.limiter.store.prepay = Some(largest_batch);
            self
        }

        /// Sets the date and time that the limiter assumes at `build`, for testing calendar windows in paused time.
        ///
        /// By default the limiter reads the system clock at `build`. In both cases it follows a monotonic clock from
        /// then on, even across a `rebuild`.
        pub fn starting_at(mut self, time: std::time::SystemTime) -> Self {
            self.limiter.wall_clock = Some(time);
            self
        }

        /// Reads time from the CPU's counter. That is faster than tokio's clock, but keeps running when a test pauses
        /// time.
        #[cfg(feature = "quanta")]
        pub fn cpu_clock(mut self) -> Self {
            self.limiter.cpu_clock = true;
            self
        }
    };
}

pub(super) use limiter_settings;

/// Builds a [`RateLimiter`]. It needs at least one [`quota`](Self::quota).
#[must_use]
pub struct RateLimiterBuilder {
    common: CommonSettings,
    limiter: LimiterSettings,
}

impl RateLimiter {
    /// Returns a builder for a limiter.
    pub fn builder() -> RateLimiterBuilder {
        RateLimiterBuilder { common: CommonSettings::new(KIND), limiter: LimiterSettings::default() }
    }
}

impl RateLimiterBuilder {
    /// Sets the name that identifies the limiter in its refusals and in a store. The default is `rate_limit`.
    ///
    /// A name has 1 to 63 printable ASCII characters, without quotes or backslashes.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.common.name = name.into();
        self
    }

    limiter_settings!();

    /// Builds the limiter, or returns an error if a setting is invalid.
    pub fn build(self) -> Result<RateLimiter, ConfigError> {
        let name = self.common.checked_name()?;
        let layout = self.limiter.layout(self.common.subject(), Some(&Shape::Any))?;
        Ok(RateLimiter::new(self.limiter.start(name, &Meter::new(KIND, name, None), layout, None)))
    }
}

impl fmt::Debug for RateLimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimiterBuilder").field("name", &self.common.name).finish_non_exhaustive()
    }
}
