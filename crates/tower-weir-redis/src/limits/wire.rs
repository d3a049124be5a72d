//! What passes between the store and its script. Every number is a little-endian double unless a type is given.
//!
//! | Part | Holds |
//! |---|---|
//! | `KEYS` | the receipt, then each budget once |
//! | `ARGV[1]` | whether to try the shortcut (`u8`), a budget's extra life in ms, the store's age in ns, a date or -1. Then for each run: its key, plan and number of calls (`u16`), operation (`u8`), amount, time, and deadline in Unix µs |
//! | `ARGV[2]` | the receipt's life in ms, as text |
//! | `ARGV[3]` on | each plan once. For each quota: its kind (`u8`), count, period and two more settings. Then any lockout's length, and the wait beyond which it starts |
//! | reply | the server's Unix µs, and for each call: its outcome (`u8`), wait, date, and two numbers for each quota |
//!
//! A run is one call, or several equal bookings of one budget. If they all pass at once, only the last is answered. The
//! runs of a budget are next to each other.

use std::time::Duration;

use tower_weir::Quota;
use tower_weir::store::{Algorithm, Answer, Call, Operation, Outcome, Stamp, Standing, StoreError};

/// Sums of counts this large are still exact in a double.
const MAX_COUNT: u64 = 1 << 50;
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
const FIRST_BUDGET: usize = 2;
const FIRST_PLAN: usize = 3;
const HEAD_BYTES: usize = 33;
const RUN_BYTES: usize = 39;
/// A run has the deadline of its first call, which may be this much before that of another.
const DEADLINES_WITHIN: Duration = Duration::from_millis(2);

/// In place of what remains of a quota.
const LOCKED_OUT: f64 = -1.0;

const DONE: u8 = 0;
const BOOKED: u8 = 1;
const REFUSED: u8 = 2;
const LATE: u8 = 3;
const FOREIGN_KEY: u8 = 4;
const NEWER_FORMAT: u8 = 5;
const ALL_BOOKED: u8 = 6;

fn nanos(time: Duration) -> f64 {
    time.min(CENTURY).as_nanos() as f64
}

fn date(since_epoch: Duration) -> [f64; 2] {
    [since_epoch.as_secs() as f64, since_epoch.subsec_nanos().into()]
}

/// In the place of a date, a span from the present.
fn from_now(span: Duration) -> [f64; 2] {
    [-1.0, nanos(span)]
}

fn put(bytes: &mut Vec<u8>, numbers: impl IntoIterator<Item = f64>) {
    numbers.into_iter().for_each(|number| bytes.extend(number.to_le_bytes()));
}

/// The quota's kind and settings, or what is wrong, as the rest of a sentence.
pub(super) fn quota(quota: &Quota) -> Result<(u8, [f64; 4]), String> {
    let exactly = |count: u64| match count {
        ..=MAX_COUNT => Ok(count as f64),
        _ => Err(format!("counts to {count}, which Redis cannot do exactly; give at most {MAX_COUNT}")),
    };
    let (kind, first, second) = match quota.algorithm() {
        Algorithm::Exact => (1, 0.0, 0.0),
        Algorithm::FixedWindow => (2, 0.0, 0.0),
        Algorithm::CalendarWindow { utc_offset_minutes, .. } => (3, f64::from(utc_offset_minutes) * 60.0, 0.0),
        Algorithm::SlidingWindow { slots, .. } => (4, slots.into(), 0.0),
        Algorithm::TokenBucket { burst, .. } => (5, exactly(burst)?, 0.0),
        Algorithm::Smooth { burst, .. } => (6, burst.map_or(Ok(-1.0), exactly)?, 0.0),
        Algorithm::WarmingUp { warm_up, cold_factor, .. } => (7, nanos(warm_up), cold_factor),
        _ => return Err("is of a kind that this version of tower-weir-redis does not know; upgrade it".into()),
    };
    Ok((kind, [exactly(quota.count())?, nanos(quota.period()), first, second]))
}

fn operation(operation: Operation) -> Result<(u8, u64, [f64; 2]), StoreError> {
    let (now, stamped) = (from_now(Duration::ZERO), |at: Stamp| date(Duration::from_nanos(at.0)));
    Ok(match operation {
        Operation::Book { cost, max_wait, waits, .. } => (if waits { 1 } else { 2 }, cost, from_now(max_wait)),
        Operation::Status => (3, 0, now),
        Operation::Charge { amount, .. } => (4, amount, now),
        Operation::Refund { at, amount, .. } => (5, amount, stamped(at)),
        Operation::Cancel { at, cost, .. } => (6, cost, stamped(at)),
        Operation::Reset => (7, 0, now),
        other => return Err(format!("this version of tower-weir-redis does not know {other:?}; upgrade it").into()),
    })
}

/// The times that hold for a whole batch.
pub(super) struct Times {
    pub(super) receipt_life: Duration,
    /// How long a budget outlives what it holds.
    pub(super) linger: Duration,
    /// A smooth quota has been saving up for this long.
    pub(super) age: Duration,
    /// The Unix time, if it is not to be the server's.
    pub(super) now: Option<Duration>,
}

/// Whether `next` can be in the run that `first` begins.
fn repeats(first: &Call, next: &Call) -> bool {
    matches!(first.operation(), Operation::Book { .. })
        && first.operation() == next.operation()
        && next.deadline().checked_duration_since(first.deadline()).is_some_and(|later| later <= DEADLINES_WITHIN)
        && (std::ptr::eq(first.quotas(), next.quotas()) || first.quotas() == next.quotas())
        && first.lockout() == next.lockout()
}

/// Whether the script's shortcut knows this kind of call.
fn has_shortcut(call: &Call) -> bool {
    let is_known = |quota: &Quota| matches!(quota.algorithm(), Algorithm::TokenBucket { .. } | Algorithm::FixedWindow);
    matches!(call.operation(), Operation::Book { cost: 1.., .. })
        && matches!(call.quotas(), [quota] if is_known(quota))
        && call.lockout().is_none()
}

/// The script's keys and arguments, but for the receipt.
#[derive(Default)]
pub(super) struct Request<'a> {
    pub(super) budgets: Vec<&'a str>,
    /// Each with its lockout.
    plans: Vec<(&'a [Quota], Option<[Duration; 2]>)>,
    pub(super) runs: Vec<Run<'a>>,
}

pub(super) struct Run<'a> {
    first: &'a Call,
    budget: u16,
    plan: u16,
    pub(super) calls: u16,
}

impl<'a> Request<'a> {
    /// The calls of a budget must be added one after the other.
    pub(super) fn add(&mut self, budget: &'a str, call: &'a Call) -> Result<(), StoreError> {
        if self.budgets.last() != Some(&budget) {
            self.budgets.push(budget);
        } else if let Some(run) = self.runs.last_mut().filter(|run| run.calls < u16::MAX && repeats(run.first, call)) {
            run.calls += 1;
            return Ok(());
        }
        let lock_beyond = match call.operation() {
            Operation::Book { lock_beyond, .. } => lock_beyond,
            _ => Duration::ZERO,
        };
        let plan = (call.quotas(), call.lockout().map(|length| [length, lock_beyond]));
        let plan = self.plans.iter().position(|known| *known == plan).unwrap_or_else(|| {
            self.plans.push(plan);
            self.plans.len() - 1
        });
        let budget = u16::try_from(FIRST_BUDGET + self.budgets.len() - 1)?;
        self.runs.push(Run { first: call, budget, plan: u16::try_from(FIRST_PLAN + plan)?, calls: 1 });
        Ok(())
    }

    /// The shortcut always leaves a receipt and never looks for one, so it is only for the first copy of a batch that
    /// has one. `deadline` gives a Unix time on the server's clock.
    pub(super) fn arguments(
        &self,
        times: &Times,
        allows_shortcut: bool,
        deadline: impl Fn(&Call) -> Duration,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let mut runs = Vec::with_capacity(HEAD_BYTES + RUN_BYTES * self.runs.len());
        runs.push((allows_shortcut && self.runs.iter().all(|run| has_shortcut(run.first))).into());
        put(&mut runs, [times.linger.as_millis() as f64, nanos(times.age)]);
        put(&mut runs, times.now.map_or(from_now(Duration::ZERO), date));
        for run in &self.runs {
            let (code, amount, time) = operation(run.first.operation())?;
            runs.extend([run.budget, run.plan, run.calls].map(u16::to_le_bytes).as_flattened());
            runs.push(code);
            put(&mut runs, [amount as f64, time[0], time[1], deadline(run.first).as_micros() as f64]);
        }
        let mut arguments = Vec::with_capacity(2 + self.plans.len());
        arguments.extend([runs, times.receipt_life.min(CENTURY).as_millis().to_string().into_bytes()]);
        for (plan, lockout) in &self.plans {
            let mut bytes = Vec::with_capacity(64);
            for its in *plan {
                let (kind, settings) = quota(its)?;
                bytes.push(kind);
                put(&mut bytes, settings);
            }
            put(&mut bytes, lockout.iter().flatten().copied().map(nanos));
            arguments.push(bytes);
        }
        Ok(arguments)
    }
}

/// What is left to read of the script's answers.
#[derive(Clone, Copy)]
pub(super) struct Reply<'a>(pub(super) &'a [u8]);

impl Reply<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], StoreError> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or("the limit script's reply is too short")?;
        self.0 = rest;
        Ok(*bytes)
    }

    fn number(&mut self) -> Result<u64, StoreError> {
        Ok(f64::from_le_bytes(self.take()?) as u64)
    }

    /// The Unix time with which a reply begins.
    pub(super) fn server_time(&mut self) -> Result<Duration, StoreError> {
        self.number().map(Duration::from_micros)
    }

    /// The answer to a call that has `behind` more after it in its run, or `None` if it came after its deadline and was
    /// not run.
    pub(super) fn answer(&mut self, call: &Call, behind: u16) -> Result<Option<Answer>, StoreError> {
        let start = *self;
        let [code] = self.take()?;
        match code {
            LATE => return Ok(None),
            FOREIGN_KEY => {
                return Err("a Redis key under weir:limit: holds something other than a hash; delete it".into());
            }
            NEWER_FORMAT => return Err("a later release keeps this budget in a newer format; upgrade".into()),
            _ => {}
        }
        let spent_after = match (code, call.operation()) {
            (ALL_BOOKED, Operation::Book { cost, .. }) => cost.saturating_mul(behind.into()),
            _ => 0,
        };
        let wait = Duration::from_nanos(self.number()?);
        let at = Stamp(self.number()?.saturating_mul(1_000_000_000).saturating_add(self.number()?));
        let mut standings = Vec::with_capacity(call.quotas().len());
        for _ in call.quotas() {
            let (remaining, more_in) = (f64::from_le_bytes(self.take()?), Duration::from_nanos(self.number()?));
            standings.push(match remaining == LOCKED_OUT {
                true => Standing::locked_out(more_in),
                false => Standing::new((remaining as u64).saturating_add(spent_after), more_in),
            });
        }
        if code == ALL_BOOKED && behind > 0 {
            *self = start;
        }
        let outcome = match code {
            DONE => Outcome::Done,
            BOOKED | ALL_BOOKED => Outcome::Booked { at, wait },
            REFUSED => Outcome::Refused { wait },
            _ => return Err(format!("the limit script gave the unknown outcome {code}").into()),
        };
        Ok(Some(Answer::new(outcome, standings)))
    }
}
