//! What passes between the store and its script. Every number is a little-endian double unless a type is given.
//!
//! | Part | Holds |
//! |---|---|
//! | `KEYS` | the receipt, then each budget once |
//! | `ARGV[1]` | the receipt's life and a budget's extra life in ms, the store's age in ns, a date or -1 |
//! | `ARGV[2]` | for each call: its key and plan (`u16`), operation (`u8`), amount, time, and deadline in Unix µs |
//! | `ARGV[3]` on | each plan once. For each quota: its kind (`u8`), count, period and two more settings. Then any lockout's length, and the wait beyond which it starts |
//! | reply | the server's Unix µs, and for each call: its outcome (`u8`), wait, date, and two numbers for each quota |

use std::collections::HashMap;
use std::time::Duration;

use tower_weir::Quota;
use tower_weir::store::{Algorithm, Answer, Call, Operation, Outcome, Stamp, Standing, StoreError};

/// Sums of counts this large are still exact in a double.
const MAX_COUNT: u64 = 1 << 50;
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
const FIRST_BUDGET: usize = 2;
const FIRST_PLAN: usize = 3;

const DONE: u8 = 0;
const BOOKED: u8 = 1;
const REFUSED: u8 = 2;
const LATE: u8 = 3;
const FOREIGN_KEY: u8 = 4;
const NEWER_FORMAT: u8 = 5;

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

/// The script's keys and arguments, but for the receipt.
#[derive(Default)]
pub(super) struct Request<'a> {
    pub(super) budgets: Vec<&'a str>,
    budget_places: HashMap<&'a str, usize>,
    /// Each with its lockout.
    plans: Vec<(&'a [Quota], Option<[Duration; 2]>)>,
    calls: Vec<u8>,
}

impl<'a> Request<'a> {
    /// `deadline` is a Unix time on the server's clock.
    pub(super) fn add(&mut self, budget: &'a str, call: &'a Call, deadline: Duration) -> Result<(), StoreError> {
        let (code, amount, time) = operation(call.operation())?;
        let budget = *self.budget_places.entry(budget).or_insert_with(|| {
            self.budgets.push(budget);
            self.budgets.len() - 1
        });
        let lock_beyond = match call.operation() {
            Operation::Book { lock_beyond, .. } => lock_beyond,
            _ => Duration::ZERO,
        };
        let plan = (call.quotas(), call.lockout().map(|length| [length, lock_beyond]));
        let plan = self.plans.iter().position(|known| *known == plan).unwrap_or_else(|| {
            self.plans.push(plan);
            self.plans.len() - 1
        });
        self.calls.extend(u16::try_from(FIRST_BUDGET + budget)?.to_le_bytes());
        self.calls.extend(u16::try_from(FIRST_PLAN + plan)?.to_le_bytes());
        self.calls.push(code);
        put(&mut self.calls, [amount as f64, time[0], time[1], deadline.as_micros() as f64]);
        Ok(())
    }

    pub(super) fn arguments(&self, times: &Times) -> Result<Vec<Vec<u8>>, StoreError> {
        let mut head = Vec::new();
        put(&mut head, [times.receipt_life.as_millis() as f64, times.linger.as_millis() as f64, nanos(times.age)]);
        put(&mut head, times.now.map_or(from_now(Duration::ZERO), date));
        let mut arguments = vec![head, self.calls.clone()];
        for (plan, lockout) in &self.plans {
            let mut bytes = Vec::new();
            for (kind, settings) in plan.iter().map(quota).collect::<Result<Vec<_>, _>>()? {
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

    /// The next answer, or `None` for a call that came after its deadline and was not run.
    pub(super) fn answer(&mut self, quotas: usize) -> Result<Option<Answer>, StoreError> {
        let [code] = self.take()?;
        match code {
            LATE => return Ok(None),
            FOREIGN_KEY => {
                return Err("a Redis key under weir:limit: holds something other than a hash; delete it".into());
            }
            NEWER_FORMAT => return Err("a later release keeps this budget in a newer format; upgrade".into()),
            _ => {}
        }
        let wait = Duration::from_nanos(self.number()?);
        let at = Stamp(self.number()?.saturating_mul(1_000_000_000).saturating_add(self.number()?));
        let standings = (0..quotas).map(|_| Ok(Standing::new(self.number()?, Duration::from_nanos(self.number()?))));
        let standings = standings.collect::<Result<_, StoreError>>()?;
        let outcome = match code {
            DONE => Outcome::Done,
            BOOKED => Outcome::Booked { at, wait },
            REFUSED => Outcome::Refused { wait },
            _ => return Err(format!("the limit script gave the unknown outcome {code}").into()),
        };
        Ok(Some(Answer::new(outcome, standings)))
    }
}
