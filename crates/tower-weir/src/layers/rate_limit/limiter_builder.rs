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
        /// Adds a quota to the default plan. A request must fit all of them, and is charged to all or none. At most 8.
        pub fn quota(mut self, quota: $crate::Quota) -> Self {
            self.limiter.quotas.push(quota);
            self
        }

        /// Adds a plan beside the one named `default`. With no quotas it is unlimited. At most 64.
        ///
        /// A key has a separate budget on each plan.
        pub fn plan(mut self, name: impl Into<String>, quotas: impl IntoIterator<Item = $crate::Quota>) -> Self {
            self.limiter.plans.push((name.into(), quotas.into_iter().collect()));
            self
        }

        /// Gives one key quotas of its own, whatever its plan. At most 100,000 keys, with those allowed and denied.
        ///
        /// Here and in `allow` and `deny`, the key may be a [range](crate::key::range) such as `"10.0.0.0/8"`. Each
        /// client in it has these quotas to itself.
        pub fn quotas_for(
            mut self,
            key: impl Into<$crate::Key>,
            quotas: impl IntoIterator<Item = $crate::Quota>,
        ) -> Self {
            self.limiter.overrides.push((key.into(), Some(quotas.into_iter().collect())));
            self
        }

        /// Never limits this key.
        pub fn allow(self, key: impl Into<$crate::Key>) -> Self {
            self.quotas_for(key, [])
        }

        /// Always refuses this key, with a 403.
        pub fn deny(mut self, key: impl Into<$crate::Key>) -> Self {
            self.limiter.overrides.push((key.into(), None));
            self
        }

        /// Refuses a key for this long once it goes over its quota, however soon the quota returns. Further tries do not
        /// lengthen a lockout, and [`reset`](crate::RateLimiter::reset) ends it. By default there is none.
        ///
        /// It applies on every plan and override. A request that waits for its turn is not over its quota.
        pub fn lockout(mut self, length: std::time::Duration) -> Self {
            self.limiter.lockout = Some(length);
            self
        }

        /// The most keys to track. The default is 1,000,000.
        ///
        /// Memory is taken only for live keys. A key is forgotten once it has regained all its quota, never before.
        pub fn max_keys(mut self, keys: usize) -> Self {
            self.limiter.max_keys = Some(keys);
            self
        }

        /// What a new key meets when there are `max_keys` already. By default it is refused.
        pub fn when_full(mut self, choice: $crate::rate_limit::WhenFull) -> Self {
            self.limiter.when_full = choice;
            self
        }

        /// Keeps the budgets in a [`Store`](crate::store::Store), where every limit of this [`name`](Self::name) shares
        /// them. `build` refuses a quota that the store cannot keep, and does not need the store to be up.
        pub fn store(mut self, store: impl $crate::store::Store) -> Self {
            self.limiter.store.store = Some(std::sync::Arc::new(store));
            self
        }

        /// Keeps [`SharedOverrides`](crate::rate_limit::SharedOverrides) in the store, for every limit of this name. A
        /// task reads their changes twice a second. `build` fails if the store cannot keep them.
        pub fn share_overrides(mut self) -> Self {
            self.limiter.shares_overrides = true;
            self
        }

        /// How long a call to the store may take before it counts as failed. The default is 250 ms.
        pub fn store_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.limiter.store.timeout = timeout;
            self
        }

        /// What a request meets when the store fails. By default this process limits it on its own.
        pub fn when_store_down(mut self, choice: $crate::rate_limit::WhenStoreDown) -> Self {
            self.limiter.store.when_down = choice;
            self
        }

        /// For how long, at most, a refusal by the store is repeated without asking it again. The default is 1 s, and 0
        /// always asks. A refund or reset by another process can go unseen for this long. It covers 10,000 keys.
        pub fn remember_refusals(mut self, longest: std::time::Duration) -> Self {
            self.limiter.store.remember_refusals = longest;
            self
        }

        /// Books a busy key's quota in the store in batches of up to `largest_batch`, and spends them in this process
        /// without a round trip. By default, and without a store, there are no batches.
        ///
        /// The total is never exceeded, and a key that is cold or nearly spent is decided by the store. But a batch is
        /// held for up to 1 s, so a sliding window or a burst can be off by one batch for each process, and a crash
        /// leaves its batches spent. `build` refuses this beside a lockout, or a smooth or warming quota.
        pub fn prepay(mut self, largest_batch: u64) -> Self {
            self.limiter.store.prepay = Some(largest_batch);
            self
        }

        /// Says what the date and time are at `build`, for tests of calendar windows in paused time.
        ///
        /// Either way the limiter reads the date once, and follows a monotonic clock from there, also through a
        /// `rebuild`.
        pub fn starting_at(mut self, time: std::time::SystemTime) -> Self {
            self.limiter.wall_clock = Some(time);
            self
        }

        /// Reads the CPU's counter, which is faster than tokio's clock but does not stop in paused time.
        #[cfg(feature = "quanta")]
        pub fn cpu_clock(mut self) -> Self {
            self.limiter.cpu_clock = true;
            self
        }
    };
}

pub(super) use limiter_settings;

/// Builds a [`RateLimiter`].
#[must_use]
pub struct RateLimiterBuilder {
    common: CommonSettings,
    limiter: LimiterSettings,
}

impl RateLimiter {
    /// Starts to build a limiter.
    pub fn builder() -> RateLimiterBuilder {
        RateLimiterBuilder { common: CommonSettings::new(KIND), limiter: LimiterSettings::default() }
    }
}

impl RateLimiterBuilder {
    /// Names the limiter in its refusals: up to 63 printable ASCII characters, without quotes or backslashes.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.common.name = name.into();
        self
    }

    limiter_settings!();

    /// Checks the settings and makes the limiter.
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
