//! Slots for work that does not go through tower.

use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::adaptive::Outcome;
use super::layer::{ConcurrencyLimitLayer, State};
use super::pool::Pool;
use super::slot::Slot;
use super::timing::PathId;
use crate::admission::{Mode, Verdict};
use crate::base::clock::{Moment, Now};
use crate::request::key::Key;
use crate::request::priority::Priority;
use crate::request::protocol::{Protocol, Refusal};
use crate::request::rejection::{Reason, Rejection};

/// One slot of a concurrency limit. Dropping the permit frees the slot. See [`ConcurrencyLimitLayer::acquire`].
#[must_use = "the slot returns at once if the permit is not kept"]
pub struct Permit {
    /// `None` if the job runs only because the layer does not enforce.
    slot: Option<(Arc<Pool>, Slot)>,
    outcome: Outcome,
}

impl Permit {
    /// Sets the outcome that is reported to an adaptive limit when the permit is dropped.
    ///
    /// The default is `Success`, which is reported as `Cancelled` if the job panics.
    pub fn set_outcome(&mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let has_panicked = self.outcome == Outcome::Success && std::thread::panicking();
        if let Some((pool, slot)) = &mut self.slot {
            slot.release_as(pool, if has_panicked { Outcome::Cancelled } else { self.outcome }, &Now::default());
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}

impl<P: Protocol> ConcurrencyLimitLayer<P> {
    /// Takes a slot for a job that does not go through tower, waiting in the same queue as requests.
    ///
    /// It fails when a request would be refused, such as when the queue is full. A layer without keys ignores `key`.
    /// The job is on the default plan. With a store, it holds a lease just as a request does.
    ///
    /// The call takes its place in the queue immediately, before the future is polled. Dropping the future gives up the
    /// place.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_weir::{ConcurrencyLimitLayer, Priority};
    ///
    /// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
    /// let pool = ConcurrencyLimitLayer::builder().limit(1).queue(100, Duration::from_secs(5)).build()?;
    /// let permit = pool.acquire((), Priority::LOW).await?;
    /// assert!(pool.try_acquire(()).is_err());
    /// drop(permit);
    /// assert!(pool.try_acquire(()).is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// # })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn acquire<K: Into<Key>>(
        &self,
        key: K,
        priority: Priority,
    ) -> impl Future<Output = Result<Permit, Rejection>> + Send + use<K, P> {
        let (state, key, since) = (self.state.clone(), self.state.keying.shape.key(key.into()), Instant::now());
        let (mut decided, waiting) = match state.admit_job(&key, Some(priority)) {
            Verdict::Go(slot) => (Ok(state.permit(slot)), None),
            Verdict::No(refusal) => (Err(refusal), None),
            Verdict::Wait(decision) => (Ok(state.permit(None)), Some(decision)),
        };
        async move {
            if let Some(decision) = waiting {
                decided = decision.await.map(|slot| state.permit(slot));
                state.common.counters.waited(since.elapsed().into());
            }
            state.start_job(decided, key)
        }
    }

    /// Takes a slot for a job without waiting. It fails unless a slot is free and nobody is waiting for it.
    ///
    /// Unlike [`acquire`](Self::acquire), it needs no runtime. It cannot wait for a store, so on a layer with a store
    /// it fails with [`Reason::Misconfigured`].
    pub fn try_acquire(&self, key: impl Into<Key>) -> Result<Permit, Rejection> {
        let key = self.state.keying.shape.key(key.into());
        let decided = match self.state.admit_job(&key, None) {
            Verdict::Go(slot) => Ok(self.state.permit(slot)),
            Verdict::No(refusal) => Err(refusal),
            Verdict::Wait(_) => Err(Reason::OverConcurrency.into()),
        };
        self.state.start_job(decided, key)
    }
}

impl<P: Protocol> State<P> {
    /// Without a priority the job does not wait.
    fn admit_job(&self, key: &Key, priority: Option<Priority>) -> Verdict<Slot> {
        let (pool, Some(mode)) = (&self.pool, self.common.mode()) else { return Verdict::Go(None) };
        pool.reclaim_overdue_holds();
        // No request has this path, so no request's deadline is judged by the time that jobs take.
        let path = pool.wants_timing().then(|| PathId::of("job"));
        let (key, limit_per_key) = (self.keying.is_keyed().then_some(key), pool.per_key.limit_on(None));
        if let Some(fleet) = &self.fleet {
            let leased = priority.map(|_| self.take_lease(fleet, key.copied(), limit_per_key, path));
            return leased.unwrap_or_else(|| Err(self.misused())).unwrap_or_else(Verdict::no);
        }
        let key = key.map(|key| pool.per_key.enter(key, limit_per_key, pool.clock.now())).transpose();
        let urgency = priority.map(|priority| move || (priority, Moment::NEVER, false));
        key.and_then(|key| self.take_slot(key, path, mode, &Now::default(), urgency)).unwrap_or_else(Verdict::no)
    }

    #[cold]
    fn misused(&self) -> Reason {
        if self.logged_misuse.change(false, true) {
            let layer = self.common.name.as_str();
            tracing::error!(target: "tower_weir::concurrency_limit", layer, "try_acquire cannot wait for this limit's store; call acquire instead");
        }
        Reason::Misconfigured
    }

    /// It counts as cancelled until the job has it.
    fn permit(&self, slot: Option<Slot>) -> Permit {
        Permit { slot: slot.map(|slot| (self.pool.clone(), slot)), outcome: Outcome::Cancelled }
    }

    fn start_job(&self, decided: Result<Permit, Refusal>, key: Key) -> Result<Permit, Rejection> {
        let common = &self.common;
        let mut permit = decided.or_else(|mut refusal| {
            let is_enforced = common.mode() == Some(Mode::Enforce);
            common.refused_keys.note(!is_enforced, || self.keying.is_keyed().then_some(key));
            if is_enforced {
                return Err(common.reject(&mut refusal, None));
            }
            common.would_refuse(refusal, None);
            Ok(self.permit(None))
        })?;
        common.counters.admitted();
        permit.outcome = Outcome::Success;
        Ok(permit)
    }
}
