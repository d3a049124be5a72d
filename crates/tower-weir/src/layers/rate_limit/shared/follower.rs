//! Follows the changes to a store's overrides, in the background.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::applied::{Applied, MAX_OVERRIDES};
use super::value::Override;
use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::name::Name;
use crate::layers::rate_limit::ranges::Ranges;
use crate::rate::plan::Plan;
use crate::request::key::Key;
use crate::store::{OverrideEntry, OverrideFuture, OverridePage, OverrideStore, StoreError};

const READ_EVERY: Duration = Duration::from_millis(500);
/// A failover can lose a change that was already read, and leave no sign of that.
const READ_ALL_EVERY: Nanos = Nanos::from_secs(600);
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// Ends a read of a store that changes faster than it can be read.
pub(super) const MAX_PAGES: usize = 10_000;

/// Whether the store can hold a key to a plan. The error is the rest of a sentence.
pub(crate) type PlanCheck = Box<dyn Fn(&Plan) -> Result<(), String> + Send + Sync>;

pub(crate) struct Follower {
    pub(super) name: Name,
    check: PlanCheck,
    overrides: Arc<dyn OverrideStore>,
    clock: Clock,
    pub(crate) ranges: Ranges,
    pub(crate) applied: Arc<Mutex<Applied>>,
    generation: u64,
    /// Held for the length of a read, so that changes are applied in order.
    position: Arc<tokio::sync::Mutex<Position>>,
    is_running: Shared<bool>,
    /// Whether the first read has ended, in any way, or has kept a request waiting for too long.
    has_tried: Shared<bool>,
    tried: Notify,
}

#[derive(Default)]
struct Position {
    cursor: String,
    /// While all is being read afresh: the latest change from before.
    replaces: Option<u64>,
    read_all_at: Moment,
    is_failing: bool,
}

impl Follower {
    pub(crate) fn start(
        name: Name,
        check: PlanCheck,
        overrides: Arc<dyn OverrideStore>,
        clock: Clock,
        ranges: Ranges,
        applied: Arc<Mutex<Applied>>,
    ) -> Arc<Self> {
        let generation = applied.lock().generation;
        let (position, is_running, tried) = Default::default();
        // After a rebuild the overrides are in force already, and no request need wait for them.
        let has_tried = Shared::new(generation > 0);
        let follower =
            Self { name, check, overrides, clock, ranges, applied, generation, position, is_running, has_tried, tried };
        let follower = Arc::new(follower);
        follower.run();
        follower
    }

    /// False before the first read, and while no runtime runs the task.
    pub(crate) fn is_ready(&self) -> bool {
        self.has_tried.get() && self.is_running.get()
    }

    /// Keeps a process that has just started from serving a banned key.
    pub(crate) async fn get_ready(self: &Arc<Self>, patience: Duration) {
        self.run();
        let tried = self.tried.notified();
        if !self.has_tried.get() {
            _ = timeout(patience, tried).await;
            self.has_tried.set(true);
        }
    }

    fn run(self: &Arc<Self>) {
        /// Lets a later request start the task again, if its runtime shuts down.
        struct Running(Weak<Follower>);

        impl Drop for Running {
            fn drop(&mut self) {
                self.0.upgrade().inspect(|follower| follower.is_running.set(false));
            }
        }

        let Ok(runtime) = Handle::try_current() else { return };
        if self.is_running.change(false, true) {
            let running = Running(Arc::downgrade(self));
            runtime.spawn(async move {
                while let Some(follower) = running.0.upgrade() {
                    follower.tick();
                    sleep(READ_EVERY).await;
                }
            });
        }
    }

    /// A read has its own task, so that a store that hangs holds up no expiry.
    fn tick(self: Arc<Self>) {
        let Some(()) = self.applied().map(|mut applied| applied.expire(self.clock.now())) else {
            return self.note_tried();
        };
        if let Ok(mut position) = self.position.clone().try_lock_owned() {
            tokio::spawn(async move { _ = self.read_from(&mut position).await });
        }
    }

    /// `None` once a rebuild has replaced this follower.
    fn applied(&self) -> Option<MutexGuard<'_, Applied>> {
        Some(self.applied.lock()).filter(|applied| applied.generation == self.generation)
    }

    fn note_tried(&self) {
        self.has_tried.set(true);
        self.tried.notify_waiters();
    }

    pub(super) async fn catch_up(self: &Arc<Self>) -> Result<(), StoreError> {
        self.run();
        self.read_from(&mut *self.position.lock().await).await
    }

    async fn read_from(&self, position: &mut Position) -> Result<(), StoreError> {
        let (read, layer) = (self.read_pages(position).await, self.name.as_str());
        match (&read, std::mem::replace(&mut position.is_failing, read.is_err())) {
            (Err(error), false) => {
                tracing::warn!(target: "tower_weir::store", layer, %error, "shared overrides cannot be read, so the known ones stay in force");
            }
            (Ok(()), true) => tracing::info!(target: "tower_weir::store", layer, "shared overrides can be read again"),
            _ => {}
        }
        self.note_tried();
        read
    }

    async fn read_pages(&self, position: &mut Position) -> Result<(), StoreError> {
        if position.replaces.is_none() && self.clock.now() >= position.read_all_at {
            position.cursor.clear();
        }
        for _ in 0..MAX_PAGES {
            let page = self.page(&position.cursor).await?;
            let (Some(mut applied), now) = (self.applied(), self.clock.now()) else { return Ok(()) };
            if page.starts_over {
                (position.replaces, position.read_all_at) = (Some(applied.serial), now + READ_ALL_EVERY);
            }
            let problems = page.entries.iter().filter_map(|entry| self.apply(&mut applied, entry, now).err());
            if let Some(problem) = problems.reduce(|first, _| first) {
                tracing::error!(target: "tower_weir::store", layer = self.name.as_str(), "a shared override is ignored: it {problem}");
            }
            position.cursor = page.cursor;
            if !page.has_more {
                applied.expire(now);
                let lost = position.replaces.take().map_or(0, |serial| applied.remove_up_to(serial, now));
                if lost > 0 {
                    tracing::warn!(target: "tower_weir::store", layer = self.name.as_str(), lost, "the store no longer has some shared overrides, so they have ended");
                }
                return Ok(());
            }
        }
        Err(too_many_pages())
    }

    /// The error is the rest of a sentence.
    fn apply(&self, applied: &mut Applied, entry: &OverrideEntry, now: Moment) -> Result<(), String> {
        let set = match Override::from_entry(entry) {
            Some((key, its)) => self.plan_for(&key, &its).and_then(|plan| {
                applied.set(key, plan, its.expires_in().map_or(Moment::NEVER, |left| now + left.into()), now)
            }),
            None => Err("is damaged, or in the format of a later release".to_owned()),
        };
        if let (Err(_), Some(key)) = (&set, Key::decode(&entry.key, 0)) {
            applied.remove(&key, now);
        }
        set.or_else(|problem| if entry.value.is_none() { Ok(()) } else { Err(problem) })
    }

    /// The error is the rest of a sentence.
    pub(super) fn plan_for(&self, key: &Key, its: &Override) -> Result<Plan, String> {
        let plan = its.plan()?;
        (self.check)(&plan)?;
        if key.range_prefix().is_some() {
            self.ranges.plan_for(key, &plan)?;
        }
        Ok(plan)
    }

    pub(super) async fn page(&self, cursor: &str) -> Result<OverridePage, StoreError> {
        in_time(self.overrides.read(self.name.as_str(), cursor)).await
    }

    pub(super) async fn write(&self, entry: OverrideEntry) -> Result<bool, StoreError> {
        in_time(self.overrides.write(self.name.as_str(), entry, MAX_OVERRIDES)).await
    }
}

async fn in_time<T>(call: OverrideFuture<'_, T>) -> Result<T, StoreError> {
    timeout(CALL_TIMEOUT, call).await.unwrap_or_else(|_| Err(format!("no answer within {CALL_TIMEOUT:?}").into()))
}

pub(super) fn too_many_pages() -> StoreError {
    format!("the overrides do not end after {MAX_PAGES} pages").into()
}
