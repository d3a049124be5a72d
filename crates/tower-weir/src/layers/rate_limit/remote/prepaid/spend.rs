//! Booking a batch, admitting requests from it, and refunding the rest.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::accounts::{Account, Prepaid};
use super::batch::{Batch, Payment, Teller};
use crate::base::clock::Moment;
use crate::base::sync::Mutex;
use crate::layers::rate_limit::local::Details;
use crate::layers::rate_limit::remote::budgets::Budgets;
use crate::layers::rate_limit::remote::client::{Down, Remote};
use crate::layers::rate_limit::remote::decide::Decided;
use crate::layers::rate_limit::remote::settings::can_prepay;
use crate::rate::plan::{Ask, Decision};
use crate::store::Operation;

impl Remote {
    /// Books from the key's batch, or from a new one if the key is busy and has plenty left, or else in the store.
    pub(in crate::layers::rate_limit::remote) async fn book_prepaid(
        self: &Arc<Self>,
        prepaid: &Prepaid,
        budgets: &Budgets,
        ask: Ask,
        now: Moment,
    ) -> Result<Decided, Down> {
        if ask.cost == 0 || budgets.first.plan.quotas().iter().any(|quota| can_prepay(quota).is_err()) {
            return self.book_in_store(budgets, ask, now).await;
        }
        let account = prepaid.account(budgets.first.key, ask.plan);
        if let Some((batch, left)) = self.claim(&account, prepaid.largest_batch, budgets, ask, now) {
            match &*batch.payment().await {
                Payment::Made(paid) => {
                    account.lock().demand.heard(&paid.status);
                    let (now, receipt) = (self.clock.now(), Some(paid.receipt.clone()));
                    let details = Details { status: Some(paid.status_with(left, now)), quota: None };
                    return Ok(Decided { decision: Decision::Booked(now), details, receipt, now });
                }
                Payment::Refused => {}
                Payment::Failed => {
                    account.lock().demand.heard(&[]);
                    return Err(Down);
                }
            }
        }
        let decided = self.book_in_store(budgets, ask, self.clock.now()).await;
        let status = decided.as_ref().ok().and_then(|decided| decided.details.status.as_deref());
        account.lock().demand.heard(status.unwrap_or_default());
        decided
    }

    /// Sets the cost aside in a batch, which may not be paid for yet, and tells what that leaves of it.
    fn claim(
        self: &Arc<Self>,
        account: &Mutex<Account>,
        largest_batch: u64,
        budgets: &Budgets,
        ask: Ask,
        now: Moment,
    ) -> Option<(Arc<Batch>, u64)> {
        let mut account = account.lock();
        let size = account.demand.batch_for(ask.cost, now).min(largest_batch);
        if let Some((batch, _)) = &account.batch
            && let Some(left) = batch.claim(&budgets.first.plan, ask.cost, now)
        {
            return Some((batch.clone(), left));
        }
        let old = account.batch.take();
        // What remained may have been heard under a larger quota, and a store books whatever it is asked to.
        let next = (size / 2 >= ask.cost && budgets.first.plan.bars(size, now).is_none()).then(|| {
            let (batch, teller) = Batch::new(budgets.first.plan.clone(), size - ask.cost, now);
            let (keeper, kept) = oneshot::channel();
            account.batch = Some((batch.clone(), keeper));
            (batch, teller, kept)
        });
        drop(account);
        // The refund goes first, so that this process's own leftover does not get a request refused.
        old.iter().for_each(|(batch, _)| self.refund_rest(batch));
        let (batch, teller, kept) = next?;
        // A caller who hangs up must not take the batch along.
        self.detach(self.clone().buy_and_hold(budgets.clone(), Ask::now(ask.plan, size), batch.clone(), teller, kept));
        Some((batch, size - ask.cost))
    }

    /// Books the batch, and refunds the rest when it lapses or the sender of `kept` is dropped.
    async fn buy_and_hold(
        self: Arc<Self>,
        budgets: Budgets,
        ask: Ask,
        batch: Arc<Batch>,
        teller: Teller,
        kept: oneshot::Receiver<()>,
    ) {
        let payment = Arc::new(match self.book_in_store(&budgets, ask, batch.sent).await {
            Ok(Decided { receipt: Some(receipt), details, now, .. }) => {
                Payment::Made(batch.paid(receipt, details.status.unwrap_or_default(), now))
            }
            Ok(_) => Payment::Refused,
            Err(Down) => Payment::Failed,
        });
        teller.send_replace(Some(payment.clone()));
        if let Payment::Made(paid) = &*payment {
            _ = timeout_at(self.clock.instant(paid.lapses), kept).await;
            self.refund_rest(&batch);
        }
    }

    /// Does nothing until the batch is paid for.
    fn refund_rest(self: &Arc<Self>, batch: &Batch) {
        if let Some(Payment::Made(paid)) = batch.payment_so_far().as_deref()
            && let amount @ 1.. = batch.take_rest()
        {
            self.take_back_soon(&paid.receipt, |at| Operation::Refund { at, amount });
        }
    }
}
