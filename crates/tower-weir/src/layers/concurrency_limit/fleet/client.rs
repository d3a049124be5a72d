//! Calls to the store: each within the deadline, and counted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::ledger::Batch;
use crate::base::clock::{Clock, Nanos, after};
use crate::base::name::Name;
use crate::base::sync::AtomicU64;
use crate::stats::{Event, Meter, Stats};
use crate::store::{ClaimOutcome, Health, LeaseCall, LeaseStore};

/// What has come of calls so far. It outlasts a rebuild.
#[derive(Default)]
pub(super) struct History {
    health: Health,
    calls: AtomicU64,
    failures: AtomicU64,
    decided_without: AtomicU64,
}

pub(super) struct Client {
    pub(super) store: Arc<dyn LeaseStore>,
    pub(super) name: Name,
    pub(super) clock: Clock,
    pub(super) timeout: Nanos,
    pub(super) lease_time: Nanos,
    pub(super) meter: Meter,
    pub(super) history: Arc<History>,
}

impl Client {
    /// Whether a request should wait for the store.
    pub(super) fn is_worth_asking(&self) -> bool {
        self.history.health.may_call(self.clock.now())
    }

    /// `None` is a failure, which is already counted and logged.
    pub(super) async fn call(&self, batch: &Batch) -> Option<Vec<ClaimOutcome>> {
        let (History { health, calls, failures, .. }, layer) = (&*self.history, self.name.as_str());
        calls.fetch_add(1, Relaxed);
        self.meter.count(Event::StoreCall);
        let (sent, deadline) = (self.clock.now(), after(Instant::now(), self.timeout));
        let call = LeaseCall {
            limit: self.name,
            lease_time: self.lease_time.into(),
            deadline,
            releases: batch.releases.iter().map(|release| release.lease).collect(),
            renewals: batch.renewals.clone(),
            claims: batch.claims.iter().map(|(claim, _)| *claim).collect(),
        };
        let error = match timeout_at(deadline, self.store.call(call)).await {
            Ok(Ok(outcomes)) if outcomes.len() == batch.claims.len() => {
                if health.answered(self.clock.now()) {
                    tracing::info!(target: "tower_weir::concurrency_limit", layer, "the store answers again");
                }
                return Some(outcomes);
            }
            Ok(Ok(outcomes)) => format!("{} outcomes are no answer to {} claims", outcomes.len(), batch.claims.len()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within the store_timeout of {:?}", Duration::from(self.timeout)),
        };
        failures.fetch_add(1, Relaxed);
        self.meter.count(Event::StoreError);
        if health.failed(sent, self.clock.now(), self.timeout) {
            tracing::warn!(target: "tower_weir::concurrency_limit", layer, error, "the store is failing, so when_store_down applies until it answers");
        }
        None
    }

    /// It is no part of the store's health, which only the calls for requests decide.
    pub(super) async fn count_leases(&self) -> Option<usize> {
        timeout_at(after(Instant::now(), self.timeout), self.store.count(self.name.as_str())).await.ok()?
    }

    pub(super) fn note_decided_without(&self) {
        self.history.decided_without.fetch_add(1, Relaxed);
        self.meter.count(Event::DecidedWithoutStore);
    }

    pub(super) fn report(&self, stats: Stats) -> Stats {
        Stats {
            store_calls: self.history.calls.load(Relaxed),
            store_failures: self.history.failures.load(Relaxed),
            store_is_failing: self.history.health.is_failing(),
            decided_without_store: self.history.decided_without.load(Relaxed),
            ..stats
        }
    }
}
