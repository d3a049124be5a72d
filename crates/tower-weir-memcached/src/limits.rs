//! The store: read a record, decide, and write it back if nobody else has.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};
use tower_weir::Quota;
use tower_weir::store::{Algorithm, Answer, Call, OverrideStore, Record, Store, StoreError, StoreFuture};
use tower_weir_batch::{Batcher, Lane};

use crate::item::ItemId;
use crate::server::Server;
use crate::{ConfigError, address, item};

/// Within Memcached's default of 1 MB. It deletes an item that is overwritten with one too large.
const MAX_RECORD_BYTES: usize = 1_000_000;
const MAX_CALLS: usize = 65_536;

struct Waiter {
    call: Call,
    reply: oneshot::Sender<Result<Answer, StoreError>>,
    _permit: OwnedSemaphorePermit,
}

impl Waiter {
    fn still_waits(&self) -> bool {
        !self.reply.is_closed() && Instant::now() < self.call.deadline()
    }
}

/// A store that keeps rate limits in Memcached. It supports fixed, calendar and sliding windows.
///
/// Limits with the same name share their budgets across all processes.
///
/// All the quotas of a key are stored in one item, which is updated with compare-and-swap, so parallel requests are
/// counted exactly. Admitting a request takes two round trips, and refusing one takes one. Calls for the same key that
/// arrive in the meantime are handled together in the next update.
///
/// All clones together use up to 16 connections to each server. Up to 65,536 calls may wait, and further calls fail.
#[derive(Clone)]
pub struct MemcachedLimits {
    servers: Arc<[Server]>,
    /// A lane for each item, so that a process never races with itself.
    batcher: Batcher<ItemId, Waiter>,
    permits: Arc<Semaphore>,
    clock: Arc<dyn Fn() -> SystemTime + Send + Sync>,
}

impl MemcachedLimits {
    /// Creates a store on 1 to 256 servers. It does not connect until the first call.
    ///
    /// Each server is `name:port`, an IPv4 `address:port`, or `unix:///path`.
    ///
    /// Each key lives on one server, which is chosen from the text of the addresses. So every process must list the
    /// same addresses with the same spelling. Their order does not matter.
    pub fn new(servers: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, ConfigError> {
        let servers = address::urls(servers)?.into_iter().map(Server::new).collect();
        let permits = Arc::new(Semaphore::new(MAX_CALLS));
        Ok(Self { servers, batcher: Batcher::default(), permits, clock: Arc::new(SystemTime::now) })
    }

    /// Reads the time from `now` instead of the system clock, so that a test can step through days. Items still expire
    /// in real time.
    #[must_use]
    pub fn with_test_clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(now), batcher: Batcher::default(), ..self }
    }

    async fn serve(self, item: ItemId, mut lane: Lane<ItemId, Waiter>) {
        let Some(server) = self.servers.iter().max_by_key(|server| item.rank(&server.url)) else { return };
        let (name, mut batch) = (item.name(), Vec::new());
        // A call joins before the read, or it could be refused on a record that is older than the call.
        while lane.fill(&mut batch, MAX_CALLS) {
            batch.retain(Waiter::still_waits);
            let Some(deadline) = batch.iter().map(|waiter| waiter.call.deadline()).max() else { continue };
            match timeout_at(deadline, self.attempt(server, &name, &mut batch)).await {
                Ok(Ok(Some(answers))) => {
                    batch.drain(..).zip(answers).for_each(|(waiter, answer)| _ = waiter.reply.send(Ok(answer)));
                }
                Ok(Ok(None)) => {}
                // Never sent again: the write may have landed.
                Ok(Err(error)) => {
                    let error = format!("Memcached at {}: {error}", server.url);
                    batch.drain(..).for_each(|waiter| _ = waiter.reply.send(Err(error.as_str().into())));
                }
                Err(_) => batch.clear(),
            }
        }
    }

    /// The answers, or `None` if another process wrote first and nothing has happened.
    async fn attempt(
        &self,
        server: &Server,
        name: &str,
        batch: &mut Vec<Waiter>,
    ) -> Result<Option<Vec<Answer>>, StoreError> {
        let reading = server.read(name).await?;
        let mut record = reading.value().map(Record::from_bytes).transpose()?.unwrap_or_default();
        batch.retain(Waiter::still_waits);
        let now = (self.clock)();
        let answers = batch.iter().map(|waiter| record.apply(&waiter.call, now)).collect();
        if !record.is_changed() {
            reading.release();
            return Ok(Some(answers));
        }
        let value = record.to_bytes();
        if value.len() > MAX_RECORD_BYTES {
            return Err(format!("a key's record is over {MAX_RECORD_BYTES} bytes; give its windows fewer slots").into());
        }
        Ok(reading.swap(&value, item::expiry(record.keep_for(now))).await?.then_some(answers))
    }
}

impl Store for MemcachedLimits {
    fn check(&self, quota: &Quota) -> Result<(), String> {
        match quota.algorithm() {
            Algorithm::FixedWindow | Algorithm::CalendarWindow { .. } | Algorithm::SlidingWindow { .. } => Ok(()),
            _ => Err("times each request, which takes a shared clock that Memcached lacks; \
                      use fixed_window, calendar_window or sliding_window, or keep it in Redis"
                .into()),
        }
    }

    fn overrides(&self) -> Result<Arc<dyn OverrideStore>, String> {
        Err("Memcached can evict any item and forgets all when it restarts, which would lift a ban; use Redis".into())
    }

    fn call(&self, call: Call) -> StoreFuture {
        let store = self.clone();
        Box::pin(async move {
            let permit = store.permits.clone().try_acquire_owned();
            let _permit = permit.map_err(|_| format!("{MAX_CALLS} calls are waiting for Memcached already"))?;
            let (item, (reply, answer)) = (ItemId::of(&call), oneshot::channel());
            // The permits bound all the lanes together.
            if let Ok(Some(lane)) = store.batcher.join(item, Waiter { call, reply, _permit }, usize::MAX) {
                tokio::spawn(store.serve(item, lane));
            }
            answer.await.map_err(|_| "Memcached did not answer in time")?
        })
    }
}

impl fmt::Debug for MemcachedLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(|server| &server.url).collect();
        f.debug_struct("MemcachedLimits").field("servers", &servers).finish_non_exhaustive()
    }
}
