//! The keys that this process follows, each with its demand and its batch.

use std::convert::Infallible;
use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::oneshot;

use super::batch::Batch;
use super::demand::Demand;
use crate::base::sync::Mutex;
use crate::rate::plan::PlanId;
use crate::request::key::Key;

const MAX_KEYS: usize = 10_000;

/// One key on one plan.
#[derive(Default)]
pub(super) struct Account {
    pub(super) demand: Demand,
    /// Dropping the sender has what is left of the batch refunded.
    pub(super) batch: Option<(Arc<Batch>, oneshot::Sender<()>)>,
}

pub(crate) struct Prepaid {
    pub(super) largest_batch: u64,
    accounts: Cache<(Key, usize), Arc<Mutex<Account>>>,
}

impl Prepaid {
    pub(crate) fn new(largest_batch: u64) -> Self {
        Self { largest_batch, accounts: Cache::new(MAX_KEYS) }
    }

    pub(super) fn account(&self, key: Key, plan: PlanId) -> Arc<Mutex<Account>> {
        let Ok(account) = self.accounts.get_or_insert_with(&(key, plan.0), || Ok::<_, Infallible>(Arc::default()));
        account
    }

    /// For a reset, after which a refund would take from what was spent since.
    pub(crate) fn discard(&self, key: Key, plan: PlanId) {
        if let Some((_, account)) = self.accounts.remove(&(key, plan.0))
            && let Some((batch, _)) = &account.lock().batch
        {
            batch.take_rest();
        }
    }
}
