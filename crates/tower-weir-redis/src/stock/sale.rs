//! Selling across the servers: finding a buyer's home, bringing items to it, and knowing when there are none.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tower_weir_stock::{StockError, Ticket};

use super::shard::{Answer, Issue, Order, Shard};
use super::view::{Parcel, View};

/// The longest pause of a caller whose items were taken by another while it gathered them.
const MAX_JITTER: Duration = Duration::from_millis(5);

pub(super) struct Sale {
    /// Never empty.
    shards: Vec<Shard>,
    lease: Duration,
    latest: RwLock<Option<Arc<View>>>,
    surveying: Mutex<()>,
}

impl Sale {
    pub(super) fn new(shards: Vec<Shard>, lease: Duration) -> Self {
        Self { shards, lease, latest: RwLock::default(), surveying: Mutex::default() }
    }

    /// This hash is part of the stored format: with another, a buyer could get a second ticket.
    pub(super) fn home(&self, buyer: &str) -> &Shard {
        let digest = Sha256::digest(buyer);
        let hash = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
        &self.shards[hash as usize % self.shards.len()]
    }

    /// The server that takes restocks. Their items reach the others like any items: when those run short.
    pub(super) fn first(&self) -> &Shard {
        &self.shards[0]
    }

    pub(super) fn local_refusal(&self, buyer: &str) -> Option<StockError> {
        let refusal = self.latest.read().as_ref().filter(|view| view.is_leased())?.refusal(1)?;
        (!self.home(buyer).may_know(buyer)).then_some(refusal)
    }

    /// A view that is true now, or that was begun after this call. Callers who wait together share one.
    pub(super) async fn survey(&self) -> Arc<View> {
        let asked = Instant::now();
        let recent = || self.latest.read().clone().filter(|view| view.started > asked || view.is_leased());
        if let Some(view) = recent() {
            return view;
        }
        let _turn = self.surveying.lock().await;
        if let Some(view) = recent() {
            return view;
        }
        let started = Instant::now();
        let readings = join_all(self.shards.iter().map(|shard| shard.read(self.lease))).await;
        let view = Arc::new(View::new(started, self.lease, readings));
        *self.latest.write() = Some(Arc::clone(&view));
        view
    }

    /// A stock that was last seen empty is surveyed again. That lists its winners, so the crowd need not ask one by one.
    async fn surveyed_refusal(&self, buyer: &str) -> Option<StockError> {
        let (home, was_bare) = (self.home(buyer), self.latest.read().as_ref().is_some_and(|view| view.is_bare()));
        if !was_bare || home.may_know(buyer) {
            return None;
        }
        self.survey().await.refusal(1).filter(|_| !home.may_know(buyer))
    }

    pub(super) async fn ticket(&self, buyer: &str) -> Answer<Option<Ticket>> {
        match self.surveyed_refusal(buyer).await {
            Some(StockError::SoldOut { .. }) => Ok(None),
            _ => self.home(buyer).ticket(buyer).await,
        }
    }

    /// Each step is safe to drop or repeat, so the caller bounds this by time alone.
    pub(super) async fn issue(&self, order: Order<'_>) -> Answer<Ticket> {
        if let Some(refusal) = self.surveyed_refusal(order.buyer).await {
            return Err(refusal);
        }

        let home = self.home(order.buyer);
        let mut refusal = None;
        loop {
            let gatherings = home.gatherings.load(Relaxed);
            let shelved = match home.issue(order, &[]).await? {
                Issue::Ticket(ticket) => return Ok(ticket),
                Issue::Frozen(wait) => {
                    sleep(wait).await;
                    refusal = None;
                    continue;
                }
                Issue::Short { left } => left,
            };
            if let Some(refusal) = refusal {
                return Err(refusal);
            }
            let view = self.survey().await;
            if let Some(refusal) = view.refusal(1).filter(|_| !home.may_know(order.buyer)) {
                return Err(refusal);
            }
            // Not final until the home is asked again: another request of this buyer may have taken the last items.
            refusal = view.refusal(order.quantity);
            if refusal.is_some() {
                continue;
            }

            let _turn = home.gathering.lock().await;
            if home.gatherings.load(Relaxed) == gatherings {
                let parcels = self.gather(home.place(), order.quantity.saturating_sub(shelved), &view).await;
                // Credited and sold in one step, so that nobody else can take them in between.
                let issue = home.issue(order, &parcels).await;
                home.gatherings.fetch_add(1, Relaxed);
                if let Issue::Ticket(ticket) = issue? {
                    return Ok(ticket);
                }
                sleep(MAX_JITTER.mul_f64(fastrand::f64())).await;
            }
        }
    }

    /// Has other servers send `needed` items to `home`. Failures are left for the next survey to find.
    async fn gather(&self, home: usize, mut needed: u64, view: &View) -> Vec<Parcel> {
        let (mut parcels, strays): (Vec<_>, Vec<_>) = view.parcels().partition(|parcel| parcel.to == home);
        needed = parcels.iter().fold(needed, |needed, parcel| needed.saturating_sub(parcel.items));
        for giver in view.givers().into_iter().filter(|&giver| giver != home) {
            if needed == 0 {
                break;
            }
            if let Ok(parcel) = self.shards[giver].send(home, needed).await {
                needed = needed.saturating_sub(parcel.items);
                parcels.push(parcel);
            }
        }
        if needed > 0 {
            join_all(strays.into_iter().map(|parcel| self.shards[parcel.to].receive(parcel))).await;
        }
        parcels
    }
}
