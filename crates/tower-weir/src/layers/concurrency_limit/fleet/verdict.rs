//! Whether a request gets a lease, and what takes its place when the store fails.

use std::sync::Arc;

use super::client::Client;
use super::keeper::{HeldLease, Keeper};
use super::settings::FleetSettings;
use crate::admission::Common;
use crate::base::clock::Clock;
use crate::request::key::Key;
use crate::request::rejection::Reason;
use crate::stats::Stats;
use crate::store::{ClaimOutcome, LeaseStore, WhenStoreDown};

#[derive(Clone)]
pub(crate) struct Fleet {
    keeper: Arc<Keeper>,
    pub(crate) when_down: WhenStoreDown,
}

impl Fleet {
    /// The leases of `previous` stay with its own keeper, which has the store and the name that they were granted by.
    pub(crate) fn new(
        store: Arc<dyn LeaseStore>,
        settings: &FleetSettings,
        common: &Common,
        clock: &Clock,
        previous: Option<&Self>,
    ) -> Self {
        let client = Client {
            store,
            name: common.name,
            clock: clock.clone(),
            timeout: settings.timeout.into(),
            lease_time: settings.lease_time.into(),
            meter: common.counters.meter.clone(),
            history: previous.map_or_else(Arc::default, |previous| previous.keeper.client.history.clone()),
        };
        Self { keeper: Arc::new(Keeper::new(client)), when_down: settings.when_down }
    }

    /// `None` lets the request pass uncounted.
    pub(crate) async fn lease(
        &self,
        key: Option<Key>,
        limit: usize,
        limit_per_key: usize,
    ) -> Result<Option<HeldLease>, Reason> {
        let (lease, outcome) = self.keeper.claim(key, limit, limit_per_key).await;
        if outcome.is_none() {
            self.keeper.client.note_decided_without();
        }
        match (outcome, self.when_down) {
            (Some(ClaimOutcome::Granted), _) | (None, WhenStoreDown::LimitLocally) => {
                lease.start();
                Ok(Some(lease))
            }
            (Some(ClaimOutcome::KeyIsFull), _) => Err(Reason::KeyConcurrencyExceeded),
            (Some(ClaimOutcome::Full), _) => Err(Reason::OverConcurrency),
            (None, WhenStoreDown::Allow) => Ok(None),
            (None, WhenStoreDown::Refuse) => Err(Reason::StoreDown),
        }
    }

    pub(crate) async fn count_leases(&self) -> Option<usize> {
        self.keeper.client.count_leases().await
    }

    pub(crate) fn report(&self, stats: Stats) -> Stats {
        self.keeper.client.report(stats)
    }
}
