//! One budget as bytes, for stores that cannot run the algorithms themselves.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Algorithm, Answer, Ask, Call, Decision, Operation, Outcome, Plan, PlanId, Stamp, Standing, StoreError};
use crate::algorithm::{CalendarUnit, Usage, Words};
use crate::clock::{Moment, Nanos};
use crate::quota::Quota;

const VERSION: u64 = 1;
const UNITS: [CalendarUnit; 3] = [CalendarUnit::Hour, CalendarUnit::Day, CalendarUnit::Month];
/// Processes start at different times, so a smooth quota has been saving up since before any of them.
const BUILT: Moment = Moment::ZERO;

/// What one key has spent on one plan, with the algorithms that the limiter runs in memory.
///
/// A store that can only read and write values loads a record, [applies](Self::apply) calls to it, and writes it back
/// under a lock or by compare-and-swap. The default is a key that has spent nothing.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Kept only to carry the usages over when a call brings other quotas.
    plan: Arc<Plan>,
    usages: Box<[Usage]>,
    latest: Moment,
    is_changed: bool,
}

impl Record {
    /// Does what `call` asks. A `now` that is earlier than that of the last change is read as that time.
    pub fn apply(&mut self, call: &Call, now: SystemTime) -> Answer {
        let (plan, now) = (&call.plan, Moment::of(now).max(self.latest));
        if !plan.has_rules_of(&self.plan) {
            let usages = plan.adopt(&self.plan, &self.usages, now, BUILT);
            if call.operation == Operation::Status {
                return answer(Outcome::Done, plan, &usages, now);
            }
            *self = Self { plan: plan.clone(), usages, latest: now, is_changed: true };
        }
        let (usages, mut outcome) = (&mut self.usages, Outcome::Done);
        match call.operation {
            Operation::Book { cost, max_wait, waits } => {
                let ask = Ask { plan: PlanId::DEFAULT, cost, max_wait: max_wait.into(), waits };
                outcome = match plan.book(usages, now, ask, &mut false) {
                    Decision::Booked(at) => Outcome::Booked { at: Stamp(at.0), wait: (at - now).into() },
                    Decision::NotBefore(at) => Outcome::Refused { wait: (at - now).into() },
                    _ => Outcome::Refused { wait: Nanos::CENTURY.into() },
                };
            }
            Operation::Status => {}
            Operation::Charge { amount } => plan.charge(usages, now, amount),
            Operation::Refund { at, amount } => plan.refund(usages, Moment(at.0), now, amount),
            Operation::Cancel { at, cost } => plan.cancel(usages, Moment(at.0), now, cost),
            Operation::Reset => *usages = plan.fresh(BUILT),
        }
        let changes = match outcome {
            // Only a smooth quota takes note of a refusal.
            Outcome::Refused { .. } => usages.iter().any(|usage| matches!(usage, Usage::Smooth(_))),
            _ => call.operation != Operation::Status,
        };
        if changes {
            (self.latest, self.is_changed) = (now, true);
        }
        answer(outcome, plan, usages, now)
    }

    /// Whether it must be written back.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// How long from `now` until it is as good as the default, and may expire.
    pub fn keep_for(&self, now: SystemTime) -> Duration {
        (self.plan.idle_at(&self.usages) - Moment::of(now)).into()
    }

    /// The record with a format version. A sliding window takes 16 bytes for each slot in use, and an exact quota for
    /// each request.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut words = vec![VERSION, self.latest.0, self.usages.len() as u64];
        self.plan.quotas().iter().for_each(|quota| quota.write(&mut words));
        self.usages.iter().for_each(|usage| usage.write(&mut words));
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StoreError> {
        let (words, rest) = bytes.as_chunks();
        let mut words = words.iter().copied().map(u64::from_le_bytes);
        let record = Self::read(&mut words).filter(|_| words.next().is_none() && rest.is_empty());
        record.ok_or_else(|| format!("a stored value is not a version {VERSION} rate limit record; delete it").into())
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        words.next().filter(|&version| version == VERSION)?;
        let latest = Moment(words.next()?);
        let quotas: Vec<Quota> = (0..words.next()?).map(|_| Quota::read(words)).collect::<Option<_>>()?;
        let usages = quotas.iter().map(|quota| Usage::read(&quota.rule().ok()?, words)).collect::<Option<_>>()?;
        Some(Self { plan: Arc::new(Plan::new(quotas).ok()?), usages, latest, is_changed: false })
    }
}

fn answer(outcome: Outcome, plan: &Plan, usages: &[Usage], now: Moment) -> Answer {
    Answer::new(outcome, plan.status(usages, now).iter().map(|its| Standing::new(its.remaining, its.more_in)).collect())
}

impl Words for Quota {
    fn write(&self, words: &mut Vec<u64>) {
        words.extend([self.count(), Nanos::from(self.period()).0]);
        words.extend(match self.algorithm() {
            Algorithm::Exact => [0, 0, 0],
            Algorithm::FixedWindow => [1, 0, 0],
            Algorithm::CalendarWindow { unit, utc_offset_minutes } => [2, unit as u64, utc_offset_minutes as u64],
            Algorithm::SlidingWindow { slots } => [3, slots.into(), 0],
            Algorithm::TokenBucket { burst } => [4, burst, 0],
            Algorithm::Smooth { burst } => [5, burst.unwrap_or(0), burst.is_some().into()],
            Algorithm::WarmingUp { warm_up, cold_factor } => [6, Nanos::from(warm_up).0, cold_factor.to_bits()],
        });
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let (count, period) = (words.next()?, Duration::from_nanos(words.next()?));
        Some(match (words.next()?, words.next()?, words.next()?) {
            (0, ..) => Self::exact(count, period),
            (1, ..) => Self::fixed_window(count, period),
            (2, unit, minutes) => {
                Self::calendar_window(count, *UNITS.get(unit as usize)?).utc_offset_minutes(minutes as i32)
            }
            (3, slots, _) => Self::sliding_window(count, period, slots.try_into().ok()?),
            (4, burst, _) => Self::token_bucket(count, period).burst(burst),
            (5, _, 0) => Self::smooth(count, period),
            (5, burst, _) => Self::smooth(count, period).burst(burst),
            (6, warm_up, factor) => {
                Self::warming_up(count, period, Duration::from_nanos(warm_up)).cold_factor(f64::from_bits(factor))
            }
            _ => return None,
        })
    }
}
