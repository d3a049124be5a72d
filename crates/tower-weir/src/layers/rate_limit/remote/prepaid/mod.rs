//! Quota that is booked in the store a batch at a time, and spent in this process.
//!
//! Nothing is spent before the store has charged it, so the total holds whatever becomes of this process.

mod batch;
mod demand;

use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::oneshot;

use self::batch::{Batch, Payment};
use self::demand::Demand;
use super::budgets::Budgets;
use super::client::{Down, Remote};
use super::decide::Decided;
use crate::base::clock::Moment;
use crate::base::sync::Mutex;
use crate::rate::plan::{Ask, PlanId};
use crate::request::key::Key;
use crate::request::quota::{Algorithm, Quota};

const MAX_KEYS: usize = 10_000;

/// Whether a quota can be prepaid. The error is the rest of a sentence.
pub(super) fn check(quota: &Quota) -> Result<(), &'static str> {
    match quota.algorithm() {
        Algorithm::Smooth { .. } | Algorithm::WarmingUp { .. } => {
            Err("spaces requests evenly, which prepay would undo; use a token bucket, or leave out prepay")
        }
        _ => Ok(()),
    }
}

/// One key on one plan.
#[derive(Default)]
struct Account {
    demand: Demand,
    /// Dropping the sender has what is left of the batch refunded.
    batch: Option<(Arc<Batch>, oneshot::Sender<()>)>,
}

pub(super) struct Prepaid {
    largest_batch: u64,
    accounts: Cache<(Key, usize), Arc<Mutex<Account>>>,
}

impl Prepaid {
    pub(super) fn new(largest_batch: u64) -> Self {
        Self { largest_batch, accounts: Cache::new(MAX_KEYS) }
    }

    /// For a reset, after which a refund would take from what was spent since.
    pub(super) fn discard(&self, key: Key, plan: PlanId) {
        if let Some((_, account)) = self.accounts.remove(&(key, plan.0))
            && let Some((batch, _)) = &account.lock().batch
        {
            batch.take_rest();
        }
    }

    /// Books from the key's batch, or from a new one if the key is busy and has plenty left, or else in the store.
    pub(super) async fn book(
        &self,
        remote: &Arc<Remote>,
        budgets: &Budgets,
        ask: Ask,
        now: Moment,
    ) -> Result<Decided, Down> {
        if ask.cost == 0 || budgets.first.plan.quotas().iter().any(|quota| check(quota).is_err()) {
            return remote.book_in_store(budgets, ask, now).await;
        }
        let name = (budgets.first.key, ask.plan.0);
        let Ok(account) = self.accounts.get_or_insert_with(&name, || Ok::<_, std::convert::Infallible>(Arc::default()));
        if let Some((batch, left)) = self.claim(remote, &account, budgets, ask, now) {
            let payment = batch.payment().await;
            match &*payment {
                Payment::Made(paid) => {
                    account.lock().demand.heard(&paid.status);
                    return Ok(paid.admit(left, remote.clock.now()));
                }
                Payment::Refused => {}
                Payment::Failed => {
                    account.lock().demand.heard(&[]);
                    return Err(Down);
                }
            }
        }
        let decided = remote.book_in_store(budgets, ask, remote.clock.now()).await;
        let status = decided.as_ref().ok().and_then(|decided| decided.details.status.as_deref());
        account.lock().demand.heard(status.unwrap_or_default());
        decided
    }

    /// Sets the cost aside in a batch, which may not be paid for yet, and tells what that leaves of it.
    fn claim(
        &self,
        remote: &Arc<Remote>,
        account: &Mutex<Account>,
        budgets: &Budgets,
        ask: Ask,
        now: Moment,
    ) -> Option<(Arc<Batch>, u64)> {
        let (old, next) = {
            let mut account = account.lock();
            let size = account.demand.batch_for(ask.cost, now).min(self.largest_batch);
            if let Some((batch, _)) = &account.batch
                && let Some(left) = batch.claim(&budgets.first.plan, ask.cost, now)
            {
                return Some((batch.clone(), left));
            }
            let old = account.batch.take();
            let next = (size / 2 >= ask.cost).then(|| {
                let (keeper, kept) = oneshot::channel();
                let (batch, buy) = Batch::order(remote, budgets, Ask::now(ask.plan, size), ask.cost, now, kept);
                account.batch = Some((batch.clone(), keeper));
                (batch, size - ask.cost, buy)
            });
            (old, next)
        };
        // The refund goes first, so that this process's own leftover never gets a request refused.
        old.iter().for_each(|(batch, _)| batch.refund_rest(remote));
        let (batch, left, buy) = next?;
        // A caller who hangs up must not take the batch along.
        remote.detach(buy);
        Some((batch, left))
    }
}
