//! One batch's trip to the server.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tower_weir::store::{Answer, Call, Operation, StoreError};

use super::clock::Clock;
use super::key;
use super::turns::Turns;
use super::wire::{Reply, Request};
use crate::{Error, ErrorKind, Redis, Script, unique};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("lua/start.lua"),
        include_str!("lua/shortcut.lua"),
        include_str!("lua/time.lua"),
        include_str!("lua/bucket.lua"),
        include_str!("lua/calendar.lua"),
        include_str!("lua/fixed.lua"),
        include_str!("lua/entries.lua"),
        include_str!("lua/log.lua"),
        include_str!("lua/smooth.lua"),
        include_str!("lua/plan.lua"),
        include_str!("lua/account.lua"),
        include_str!("lua/operations.lua"),
        include_str!("lua/batch.lua"),
    ))
});

/// A script holds up the server's other clients, for a few milliseconds at this size.
pub(super) const MAX_BATCH: usize = 256;
/// A call can seem late only because our reading of the server's clock is off. Each reply corrects that reading.
const MOST_TRIPS: usize = 3;

/// A call, and the way back to its caller.
pub(super) struct Waiter {
    pub(super) budget: String,
    pub(super) call: Call,
    caller: oneshot::Sender<Result<Answer, StoreError>>,
}

impl Waiter {
    pub(super) fn new(call: Call) -> (Self, oneshot::Receiver<Result<Answer, StoreError>>) {
        let (caller, answer) = oneshot::channel();
        (Self { budget: key::of_budget(&call), call, caller }, answer)
    }

    pub(super) fn answer(self, answer: Result<Answer, StoreError>) {
        _ = self.caller.send(answer);
    }
}

/// What the server's clock showed a little before `heard`. Deadlines that count from it err on the early side.
#[derive(Clone, Copy)]
struct Reading {
    unix_time: Duration,
    heard: Instant,
}

/// Whether a batch leaves its reply in a key of its own, which makes it safe to send again.
#[derive(Clone, Copy, PartialEq)]
enum Receipt {
    Kept,
    Omitted,
}

/// The script's reply, and how many calls were in each run that it answers.
struct Exchanged {
    reply: Vec<u8>,
    runs: Vec<u16>,
}

pub(super) struct Sender {
    pub(super) redis: Redis,
    pub(super) turns: Turns,
    clock: Clock,
    /// With `batches`, it names each receipt.
    id: u64,
    batches: AtomicU64,
    server_time: Mutex<Option<Reading>>,
}

impl Sender {
    pub(super) fn new(redis: Redis, clock: Clock) -> Self {
        Self {
            redis,
            turns: Turns::default(),
            clock,
            id: unique::number(),
            batches: AtomicU64::new(0),
            server_time: Mutex::new(None),
        }
    }

    /// Answers every call in `batch` whose caller is still there.
    pub(super) async fn send(&self, mut batch: Vec<Waiter>) {
        if batch.windows(2).all(|pair| pair[0].budget == pair[1].budget) {
            return self.send_for_one_budget(batch).await;
        }
        // The sort is stable, so each budget's calls stay in order.
        batch.sort_by(|one, other| one.budget.cmp(&other.budget));
        if !self.redis.enforces_slots() {
            batch = self.deliver(batch, Receipt::Kept).await;
        }
        let mut by_budget: HashMap<String, Vec<Waiter>> = HashMap::new();
        for waiter in batch {
            by_budget.entry(waiter.budget.clone()).or_default().push(waiter);
        }
        join_all(by_budget.into_values().map(|batch| self.send_for_one_budget(batch))).await;
    }

    async fn send_for_one_budget(&self, batch: Vec<Waiter>) {
        let mut refused = self.deliver(batch, Receipt::Kept).await;
        // A migrating slot serves a script only if all its keys exist on one node, or if it has just one.
        while !refused.is_empty() {
            // The node that the slot is leaving cannot make a key anew, so a reset must end its script.
            let reset = refused.iter().position(|waiter| matches!(waiter.call.operation(), Operation::Reset));
            let later = refused.split_off(reset.map_or(refused.len(), |index| index + 1));
            self.deliver(std::mem::replace(&mut refused, later), Receipt::Omitted).await;
        }
    }

    /// Answers the calls, or gives them back unrun if the server may take them with fewer keys.
    async fn deliver(&self, mut batch: Vec<Waiter>, receipt: Receipt) -> Vec<Waiter> {
        let mut failure: Option<StoreError> = None;
        for _ in 0..MOST_TRIPS {
            batch.retain(|waiter| !waiter.caller.is_closed());
            if batch.is_empty() {
                return batch;
            }
            match self.exchange(&batch, receipt).await {
                Ok(exchanged) => {
                    self.turns.let_other_lane_send().await;
                    batch = self.hand_out(exchanged, batch);
                }
                Err(error) if receipt == Receipt::Kept && error.downcast_ref().is_some_and(wants_fewer_keys) => {
                    return batch;
                }
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
        }
        fail(batch, failure.unwrap_or_else(|| "the call reached Redis after its deadline".into()));
        Vec::new()
    }

    async fn exchange(&self, batch: &[Waiter], receipt: Receipt) -> Result<Exchanged, StoreError> {
        let now = tokio::time::Instant::now();
        // Before the first reply every call is late, so this host's own clock is never trusted.
        let server_now = self.server_time.lock().map(|reading| reading.unix_time + reading.heard.elapsed());
        let left = |call: &Call| call.deadline().saturating_duration_since(now);
        let deadline = |call: &Call| server_now.map_or(Duration::ZERO, |time| time.saturating_add(left(call)));
        let (mut request, mut latest) = (Request::default(), now);
        for Waiter { budget, call, .. } in batch {
            latest = latest.max(call.deadline());
            request.add(budget, call)?;
        }
        let longest = latest - now;
        let times = self.clock.times(longest);
        let first_budget = request.budgets.first().copied().unwrap_or_default();
        let receipt_key = match receipt {
            Receipt::Kept => key::of_receipt(first_budget, self.id, self.batches.fetch_add(1, Relaxed)),
            Receipt::Omitted => first_budget.to_owned(),
        };
        let keys: Vec<&str> = [receipt_key.as_str()].into_iter().chain(request.budgets.iter().copied()).collect();

        let run = async |arguments, timeout| self.redis.with_timeout(timeout).eval(&SCRIPT, &keys, arguments).await;
        let reply = match run(request.arguments(&times, receipt == Receipt::Kept, deadline)?, longest).await {
            // If the first copy ran, the second finds its receipt.
            Err(first) if first.kind() == ErrorKind::Disconnected && receipt == Receipt::Kept => {
                let second = run(request.arguments(&times, false, deadline)?, longest.saturating_sub(now.elapsed()));
                // No third copy may go without that receipt.
                second.await.map_err(|second| if wants_fewer_keys(&second) { first } else { second })
            }
            outcome => outcome,
        }?;
        Ok(Exchanged { reply, runs: request.runs.iter().map(|run| run.calls).collect() })
    }

    /// Gives each caller its answer, and returns the calls that were not run.
    fn hand_out(&self, Exchanged { reply, runs }: Exchanged, batch: Vec<Waiter>) -> Vec<Waiter> {
        let (mut reply, mut late) = (Reply(&reply), Vec::new());
        if let Ok(unix_time) = reply.server_time() {
            *self.server_time.lock() = Some(Reading { unix_time, heard: Instant::now() });
        }
        let (is_full, mut answers) = (batch.len() == MAX_BATCH, Vec::with_capacity(batch.len()));
        for (waiter, behind) in batch.into_iter().zip(runs.into_iter().flat_map(|calls| (0..calls).rev())) {
            match reply.answer(&waiter.call, behind).transpose() {
                Some(answer) => answers.push((waiter.caller, answer)),
                None => late.push(waiter),
            }
        }
        let wake_callers = move || answers.into_iter().for_each(|(caller, answer)| _ = caller.send(answer));
        // More calls wait behind a full batch. They go out first, and the server decides them while these callers run.
        match is_full {
            true => drop(tokio::spawn(async move { wake_callers() })),
            false => wake_callers(),
        }
        late
    }
}

fn wants_fewer_keys(error: &Error) -> bool {
    error.is_cross_slot() || error.code() == Some("TRYAGAIN")
}

fn fail(batch: Vec<Waiter>, error: StoreError) {
    let error: Arc<dyn std::error::Error + Send + Sync> = error.into();
    batch.into_iter().for_each(|waiter| waiter.answer(Err(Box::new(error.clone()))));
}
