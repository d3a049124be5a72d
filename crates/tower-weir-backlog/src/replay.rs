//! The task that applies stored jobs, one at a time.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::BacklogError;
use crate::backoff::Backoff;
use crate::failure::{Failure, Fault};
use crate::poison_detector::PoisonDetector;
use crate::shared::Shared;
use crate::store::{Position, Waiting};

/// How often to look at what cannot wake us: the health signal, and the work of other instances.
const POLL: Duration = Duration::from_millis(100);
/// How far the lead outlasts an attempt, to cover the calls to the store around it.
const LEAD_MARGIN: Duration = Duration::from_secs(2);
/// Timers fire up to a tick late. So much lateness is made up, or no pace could pass 1,000 a second.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// What to wait for after a step, beside the pace.
enum Wait {
    Nothing,
    Arrival,
    Poll,
    Backoff,
}

pub(crate) struct Replay<'a> {
    shared: &'a Shared,
    detector: PoisonDetector,
    /// When the pace allows the next attempt.
    due: Instant,
    backoff: Backoff,
    /// A job that succeeded and that the store has yet to remove. It must not run again meanwhile.
    applied: Option<Position>,
    /// Whether trouble has been logged, and its end has not.
    is_stalled: bool,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(shared: &'a Shared) -> Self {
        let backoff = Backoff::new(shared.settings.first_backoff, shared.settings.max_backoff);
        Self {
            shared,
            detector: PoisonDetector::default(),
            due: Instant::now(),
            backoff,
            applied: None,
            is_stalled: false,
        }
    }

    /// Runs until `stop` is set or dropped. It never stops within an attempt.
    pub(crate) async fn run(mut self, mut stop: watch::Receiver<bool>) {
        #[cfg(feature = "metrics")]
        let depth = crate::depth::Depth::new(&self.shared.settings.name);
        loop {
            let wait = self.step().await.unwrap_or_else(|error| {
                self.note_stall(&error.to_string());
                Wait::Backoff
            });
            #[cfg(feature = "metrics")]
            depth.show(self.shared.store.usage());
            if let Either::Left(_) = select(pin!(stop.wait_for(|stop| *stop)), pin!(self.rest(wait))).await {
                return;
            }
        }
    }

    async fn rest(&mut self, wait: Wait) {
        let now = Instant::now();
        let pause = match wait {
            Wait::Nothing => Duration::ZERO,
            Wait::Arrival => {
                let _ = timeout_at(now + POLL, self.shared.arrival.notified()).await;
                Duration::ZERO
            }
            Wait::Poll => POLL,
            Wait::Backoff => self.backoff.pause(),
        };
        match self.due.max(now + pause) {
            until if until > now => tokio::time::sleep_until(until).await,
            _ => tokio::task::yield_now().await,
        }
    }

    async fn step(&mut self) -> Result<Wait, BacklogError> {
        let Shared { store, settings, .. } = self.shared;
        self.remove_applied().await?;
        if !store.has_waiting().await? {
            return Ok(Wait::Arrival);
        }
        if self.shared.is_degraded() || !store.lead(settings.timeout + LEAD_MARGIN).await? {
            self.detector.reset();
            self.backoff.reset();
            return Ok(Wait::Poll);
        }
        let Some(head) = store.next(None).await? else { return Ok(Wait::Arrival) };
        if !self.detector.take_witness_turn(head.position) {
            return self.replay(head, true).await;
        }
        match self.find_witness(head.position).await? {
            Some(witness) => self.replay(witness, false).await,
            None => Ok(Wait::Backoff),
        }
    }

    /// A job behind `head`: one that has not been tried, or else each of the others in turn.
    async fn find_witness(&mut self, head: Position) -> Result<Option<Waiting>, BacklogError> {
        let (store, head) = (&self.shared.store, Some(head));
        if let Some(untried) = store.next(self.detector.furthest.max(head)).await? {
            self.detector.furthest = Some(untried.position);
            return Ok(Some(untried));
        }
        let witness = match store.next(self.detector.revisited.max(head)).await? {
            None => store.next(head).await?,
            found => found,
        };
        self.detector.revisited = witness.as_ref().map(|witness| witness.position);
        Ok(witness)
    }

    async fn replay(&mut self, job: Waiting, is_head: bool) -> Result<Wait, BacklogError> {
        self.keep_pace();
        let Err(Failure { fault, reason }) = self.shared.attempt(job.id, &job.payload).await else {
            if is_head {
                self.detector.head_succeeded();
            } else {
                self.detector.witness_succeeded();
            }
            self.shared.counters.replayed.add_one();
            self.applied = Some(job.position);
            self.remove_applied().await?;
            return Ok(Wait::Nothing);
        };
        let is_to_blame = self.is_to_blame(job.position, is_head, fault);
        if fault == Fault::Unknown && (is_to_blame || self.detector.shows_poison()) {
            self.backoff.saw_poison();
        }
        if is_to_blame {
            self.shared.store.bury(job.position, reason.clone()).await?;
            tracing::warn!(backlog = self.shared.settings.name, id = %job.id, reason, "job became a dead letter");
            return Ok(Wait::Nothing);
        }
        self.note_stall(&reason);
        // The pause comes before the head's turn, so that the end of an outage nearly always falls to the head.
        let goes_on = self.detector.witness_is_next() || (fault == Fault::Unknown && self.backoff.spend_credit());
        Ok(if goes_on { Wait::Nothing } else { Wait::Backoff })
    }

    fn is_to_blame(&mut self, position: Position, is_head: bool, fault: Fault) -> bool {
        if fault == Fault::Job {
            return true;
        }
        if fault == Fault::Backend || self.shared.is_degraded() {
            self.detector.reset();
        } else if is_head {
            return self.detector.head_failed(position, self.shared.settings.dead_after);
        } else {
            self.detector.witness_failed(position);
        }
        false
    }

    fn keep_pace(&mut self) {
        let (now, (count, period)) = (Instant::now(), self.shared.settings.pace);
        let start = if now > self.due + TIMER_SLACK { now } else { self.due };
        self.due = start + period.div_f64(count as f64);
    }

    async fn remove_applied(&mut self) -> Result<(), BacklogError> {
        let Some(position) = self.applied else { return Ok(()) };
        self.shared.store.complete(position).await?;
        self.applied = None;
        self.backoff.saw_success();
        if !self.detector.has_suspect() && std::mem::take(&mut self.is_stalled) {
            tracing::info!(backlog = self.shared.settings.name, "replay goes on");
        }
        Ok(())
    }

    fn note_stall(&mut self, reason: &str) {
        if !std::mem::replace(&mut self.is_stalled, true) {
            tracing::warn!(backlog = self.shared.settings.name, reason, "replay is held up, and keeps trying");
        }
    }
}
