//! One batch, from its booking to the refund of what is left.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::{oneshot, watch};
use tokio::time::timeout_at;

use crate::base::clock::{Moment, Nanos};
use crate::base::sync::AtomicU64;
use crate::layers::rate_limit::local::Details;
use crate::layers::rate_limit::remote::budgets::{Budgets, Receipt};
use crate::layers::rate_limit::remote::client::{Down, Remote};
use crate::layers::rate_limit::remote::decide::Decided;
use crate::rate::plan::{Ask, Decision, Plan, QuotaStatus};
use crate::request::quota::Algorithm;
use crate::store::Operation;

const LONGEST_LIFE: Nanos = Nanos::SECOND;

pub(super) enum Payment {
    Made(Paid),
    Refused,
    Failed,
}

pub(super) struct Paid {
    receipt: Box<Receipt>,
    /// With the whole batch spent.
    pub(super) status: Vec<QuotaStatus>,
    heard: Moment,
    lapses: Moment,
}

impl Paid {
    /// The decision for a request that leaves `left` of the batch.
    pub(super) fn admit(&self, left: u64, now: Moment) -> Decided {
        let age = (now - self.heard).into();
        let status = self.status.iter().map(|its| QuotaStatus {
            remaining: its.remaining.saturating_add(left),
            more_in: its.more_in.saturating_sub(age),
            ..*its
        });
        let details = Details { status: Some(status.collect()), quota: None };
        Decided { decision: Decision::Booked(now), details, receipt: Some(self.receipt.clone()), now }
    }
}

pub(super) struct Batch {
    plan: Arc<Plan>,
    left: AtomicU64,
    /// The latest time at which it can lapse. The store's answer may give an earlier one.
    lapses: Moment,
    payment: watch::Receiver<Option<Arc<Payment>>>,
}

impl Batch {
    /// A batch of `ask.cost`, of which `claimed` is taken, and the work that books it. That work refunds the rest when
    /// the batch lapses, or when the sender of `kept` is dropped.
    pub(super) fn order(
        remote: &Arc<Remote>,
        budgets: &Budgets,
        ask: Ask,
        claimed: u64,
        sent: Moment,
        kept: oneshot::Receiver<()>,
    ) -> (Arc<Self>, impl Future<Output = ()> + Send + use<>) {
        let (teller, payment) = watch::channel(None);
        let plan = budgets.first.plan.clone();
        let lapses = sent + plan.quotas().iter().map(|quota| quota.period().into()).fold(LONGEST_LIFE, Nanos::min);
        let batch = Arc::new(Self { plan, left: AtomicU64::new(ask.cost - claimed), lapses, payment });
        let (remote, budgets, its) = (remote.clone(), budgets.clone(), batch.clone());
        let buy = async move {
            let payment = match remote.book_in_store(&budgets, ask, sent).await {
                Ok(Decided { receipt: Some(receipt), details, now: heard, .. }) => {
                    let status = details.status.unwrap_or_default();
                    let lapses = status.iter().filter_map(|its| window_end(its, sent)).fold(lapses, Moment::min);
                    Payment::Made(Paid { receipt, status, heard, lapses })
                }
                Ok(_) => Payment::Refused,
                Err(Down) => Payment::Failed,
            };
            let held_until = if let Payment::Made(paid) = &payment { Some(paid.lapses) } else { None };
            teller.send_replace(Some(Arc::new(payment)));
            if let Some(lapses) = held_until {
                _ = timeout_at(remote.clock.instant(lapses), kept).await;
                its.refund_rest(&remote);
            }
        };
        (batch, buy)
    }

    /// Takes `cost` if the batch has it and still holds, and gives what is left.
    pub(super) fn claim(&self, plan: &Arc<Plan>, cost: u64, now: Moment) -> Option<u64> {
        let lapses = match self.payment.borrow().as_deref() {
            None => self.lapses,
            Some(Payment::Made(paid)) => paid.lapses,
            Some(_) => return None,
        };
        if now >= lapses || !(Arc::ptr_eq(plan, &self.plan) || *plan == self.plan) {
            return None;
        }
        self.left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(cost)).ok().map(|before| before - cost)
    }

    pub(super) async fn payment(&self) -> Arc<Payment> {
        // The sender is gone without a word if its runtime has shut down.
        let told = self.payment.clone().wait_for(Option::is_some).await.ok().and_then(|told| told.clone());
        told.unwrap_or_else(|| Arc::new(Payment::Failed))
    }

    pub(super) fn take_rest(&self) -> u64 {
        self.left.swap(0, SeqCst)
    }

    /// Does nothing until the batch is paid for.
    pub(super) fn refund_rest(&self, remote: &Arc<Remote>) {
        let payment = self.payment.borrow().clone();
        if let Some(Payment::Made(paid)) = payment.as_deref()
            && let amount @ 1.. = self.take_rest()
        {
            remote.take_back_soon(&paid.receipt, |at| Operation::Refund { at, amount });
        }
    }
}

/// The earliest time at which a window can close. What was charged to it is not spent in the next.
fn window_end(status: &QuotaStatus, sent: Moment) -> Option<Moment> {
    let closes = matches!(status.quota.algorithm(), Algorithm::FixedWindow | Algorithm::CalendarWindow { .. });
    closes.then(|| sent + status.more_in.into())
}
