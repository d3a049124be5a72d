//! The settings that concern a store.

use std::sync::Arc;
use std::time::Duration;

use crate::base::config::{ConfigError, Subject};
use crate::store::{LeaseStore, Store, WhenStoreDown};

const SHORTEST_LEASE: Duration = Duration::from_secs(1);

pub(crate) struct FleetSettings {
    pub(crate) store: Option<Box<dyn Store>>,
    pub(crate) timeout: Duration,
    pub(crate) when_down: WhenStoreDown,
    pub(crate) lease_time: Duration,
}

impl Default for FleetSettings {
    fn default() -> Self {
        Self {
            store: None,
            timeout: Duration::from_millis(250),
            when_down: WhenStoreDown::default(),
            lease_time: Duration::from_secs(9),
        }
    }
}

impl FleetSettings {
    /// Gives the store's leases, or `None` without a store.
    pub(crate) fn check(&self, subject: Subject<'_>) -> Result<Option<Arc<dyn LeaseStore>>, ConfigError> {
        let Self { timeout, lease_time, .. } = *self;
        subject.not_zero("store_timeout", timeout)?;
        if lease_time < SHORTEST_LEASE {
            return Err(subject.error("lease_time", format_args!("({lease_time:?}) is too short; give at least 1s")));
        }
        if timeout >= lease_time {
            let problem =
                format_args!("({timeout:?}) outlasts a lease of {lease_time:?}; lower it or raise lease_time");
            return Err(subject.error("store_timeout", problem));
        }
        let no_leases = || subject.error("store", "cannot keep leases, so it cannot share slots; use a Redis store");
        self.store.as_ref().map(|store| store.leases().ok_or_else(no_leases)).transpose()
    }
}
