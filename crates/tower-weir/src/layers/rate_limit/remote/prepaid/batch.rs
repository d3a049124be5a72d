//! One batch: what is left of it, whether it is paid for, and when it lapses.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::watch;

use crate::base::clock::{Moment, Nanos};
use crate::base::sync::AtomicU64;
use crate::layers::rate_limit::remote::receipt::Receipt;
use crate::rate::plan::{Plan, QuotaStatus};
use crate::request::quota::Algorithm;

const LONGEST_LIFE: Nanos = Nanos::SECOND;

pub(super) enum Payment {
    Made(Paid),
    Refused,
    Failed,
}

pub(super) struct Paid {
    pub(super) receipt: Box<Receipt>,
    /// With the whole batch spent.
    pub(super) status: Vec<QuotaStatus>,
    heard: Moment,
    pub(super) lapses: Moment,
}

impl Paid {
    /// Where the key stands while `left` of the batch is unspent.
    pub(super) fn status_with(&self, left: u64, now: Moment) -> Vec<QuotaStatus> {
        let age = (now - self.heard).into();
        let status = self.status.iter().map(|its| QuotaStatus {
            remaining: its.remaining.saturating_add(left),
            more_in: its.more_in.saturating_sub(age),
            ..*its
        });
        status.collect()
    }
}

pub(super) type Teller = watch::Sender<Option<Arc<Payment>>>;

pub(super) struct Batch {
    plan: Arc<Plan>,
    left: AtomicU64,
    pub(super) sent: Moment,
    /// The latest time at which it can lapse. The store's answer may give an earlier one.
    lapses: Moment,
    payment: watch::Receiver<Option<Arc<Payment>>>,
}

impl Batch {
    /// A batch that is not paid for yet, and the way to tell it what the store said.
    pub(super) fn new(plan: Arc<Plan>, left: u64, sent: Moment) -> (Arc<Self>, Teller) {
        let (teller, payment) = watch::channel(None);
        let lapses = sent + plan.quotas().iter().map(|quota| quota.period().into()).fold(LONGEST_LIFE, Nanos::min);
        (Arc::new(Self { plan, left: AtomicU64::new(left), sent, lapses, payment }), teller)
    }

    /// What was charged to a window is not spent in the next, so the batch lapses at the earliest that one can close.
    pub(super) fn paid(&self, receipt: Box<Receipt>, status: Vec<QuotaStatus>, heard: Moment) -> Paid {
        let windows = status
            .iter()
            .filter(|its| matches!(its.quota.algorithm(), Algorithm::FixedWindow | Algorithm::CalendarWindow { .. }));
        let lapses = windows.map(|its| self.sent + its.more_in.into()).fold(self.lapses, Moment::min);
        Paid { receipt, status, heard, lapses }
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

    pub(super) fn payment_so_far(&self) -> Option<Arc<Payment>> {
        self.payment.borrow().clone()
    }

    pub(super) async fn payment(&self) -> Arc<Payment> {
        // The sender is gone without a word if its runtime has shut down.
        let told = self.payment.clone().wait_for(Option::is_some).await.ok().and_then(|told| told.clone());
        told.unwrap_or_else(|| Arc::new(Payment::Failed))
    }

    pub(super) fn take_rest(&self) -> u64 {
        self.left.swap(0, SeqCst)
    }
}
