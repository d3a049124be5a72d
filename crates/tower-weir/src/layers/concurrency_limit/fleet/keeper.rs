//! The one task that claims, renews and releases a layer's leases. It runs only while there are any.
//!
//! With one call in flight, a release never overtakes its claim, and a renewal never brings back what was released.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::time::{timeout, timeout_at};

use super::client::Client;
use super::ledger::{Batch, Ledger, Step};
use crate::base::clock::Nanos;
use crate::base::sync::Mutex;
use crate::request::key::Key;
use crate::store::{Claim, ClaimOutcome};

pub(super) struct Keeper {
    pub(super) client: Client,
    ledger: Mutex<Ledger>,
    has_news: Notify,
}

/// A lease that the store may have. Dropping it releases it.
pub(crate) struct HeldLease {
    keeper: Arc<Keeper>,
    id: u128,
}

impl Keeper {
    pub(super) fn new(client: Client) -> Self {
        Self { ledger: Mutex::new(Ledger::new(client.lease_time)), client, has_news: Notify::new() }
    }

    /// The outcome is `None` if the store gave none in time.
    pub(super) async fn claim(
        self: &Arc<Self>,
        key: Option<Key>,
        limit: usize,
        limit_per_key: usize,
    ) -> (HeldLease, Option<ClaimOutcome>) {
        let (caller, outcome) = oneshot::channel();
        let caller = self.client.is_worth_asking().then_some(caller);
        let id = self.write(|ledger| {
            let lease = ledger.open(key);
            if let Some(caller) = caller {
                ledger.claim(Claim { lease, limit, limit_per_key }, caller);
            }
            lease.id
        });
        // Made before the wait, so that a request which is cancelled releases what it may have been granted.
        let lease = HeldLease { keeper: self.clone(), id };
        (lease, timeout(self.client.timeout.into(), outcome).await.ok().and_then(Result::ok))
    }

    /// Changes the ledger, and sees that the task looks at it.
    fn write<T>(self: &Arc<Self>, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = change(&mut ledger);
        let runtime = if ledger.has_task { None } else { Handle::try_current().ok() };
        ledger.has_task |= runtime.is_some();
        drop(ledger);
        match runtime {
            Some(runtime) => drop(runtime.spawn(Task { keeper: self.clone(), has_stopped: false }.run())),
            None => self.has_news.notify_one(),
        }
        result
    }

    async fn send(&self, mut batch: Batch) {
        let Some(outcomes) = self.client.call(&batch).await else {
            return self.ledger.lock().failed(&mut batch, self.client.clock.now());
        };
        self.ledger.lock().answered(&batch, &outcomes);
        batch.claims.into_iter().zip(outcomes).for_each(|((_, caller), outcome)| _ = caller.send(outcome));
    }
}

struct Task {
    keeper: Arc<Keeper>,
    has_stopped: bool,
}

impl Task {
    async fn run(mut self) {
        while !self.has_stopped {
            let Keeper { client: Client { clock, .. }, ledger, has_news } = &*self.keeper;
            let step = ledger.lock().next_step(clock.now());
            match step {
                Step::Send(batch) => self.keeper.send(batch).await,
                Step::SleepUntil(wake) => _ = timeout_at(clock.instant(wake), has_news.notified()).await,
                Step::Stop => self.has_stopped = true,
            }
        }
    }
}

/// If its runtime shuts down, the next request starts another.
impl Drop for Task {
    fn drop(&mut self) {
        if !self.has_stopped {
            self.keeper.ledger.lock().has_task = false;
        }
    }
}

impl HeldLease {
    /// Its request runs, so it is renewed from now on, whether it was granted or not.
    pub(super) fn start(&self) {
        self.keeper.ledger.lock().start(self.id);
    }

    /// Releases it after `time` at the latest.
    pub(crate) fn end_after(&self, time: Nanos) {
        let keeper = &self.keeper;
        if keeper.ledger.lock().end_at(self.id, keeper.client.clock.now() + time) {
            keeper.has_news.notify_one();
        }
    }
}

impl Drop for HeldLease {
    fn drop(&mut self) {
        let now = self.keeper.client.clock.now();
        self.keeper.write(|ledger| ledger.close(self.id, now));
    }
}
