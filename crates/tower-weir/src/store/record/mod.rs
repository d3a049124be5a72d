//! One budget as bytes, for stores that cannot run the algorithms themselves.

mod lockout;
mod quota;
mod spent;

use std::time::{Duration, SystemTime};

use self::spent::{BUILT, Spent};
use super::call::{Call, Operation, Stamp};
use super::contract::{Answer, Outcome, Standing};
use super::error::StoreError;
use crate::base::clock::{Moment, Nanos};
use crate::rate::algorithm::{Locked, Words};
use crate::rate::plan::{Ask, Decision, Plan, PlanId};
use crate::rate::rule::Usage;

const VERSION: u64 = 1;
/// A value that starts with a greater number is not a record at all.
const LAST_VERSION: u64 = 255;

/// One key's usage on one plan, with the same algorithms that the limiter runs in memory.
///
/// Use it to implement a [`Store`](super::Store) that can only read and write bytes. Load the record,
/// [apply](Self::apply) the call to it, and write it back under a lock or with compare-and-swap. For a key that is not
/// stored yet, start from `Record::default()`.
#[derive(Clone, Debug, Default)]
pub struct Record {
    current: Spent,
    /// Quotas that the latest caller lacks. They are not charged, and wait here for a process that holds them.
    spares: Spent,
    locked: Locked,
    latest: Moment,
    is_changed: bool,
}

impl Record {
    /// Performs the operation in `call` on this record, and returns the answer for the limiter.
    ///
    /// Time never runs backwards: if `now` is earlier than the record's last change, the time of that change is used.
    pub fn apply(&mut self, call: &Call, now: SystemTime) -> Answer {
        let (plan, now) = (&call.plan, Moment::of(now).max(self.latest));
        if !plan.has_rules_of(&self.current.plan) {
            let (current, spares) = self.current.hand_over(&self.spares, plan, now);
            if call.operation == Operation::Status {
                return answer(Outcome::Done, plan, self.locked, &current.usages, now);
            }
            *self = Self { current, spares, locked: self.locked, latest: now, is_changed: true };
        }
        let (usages, locked_before, mut outcome) = (&mut self.current.usages, self.locked, Outcome::Done);
        match call.operation {
            Operation::Book { cost, max_wait, waits, .. } => {
                let ask = Ask { plan: PlanId::DEFAULT, cost, max_wait: max_wait.into(), waits };
                outcome = match plan.book_unless_locked(usages, &mut self.locked, now, ask, &mut false) {
                    Decision::Booked(at) => Outcome::Booked { at: Stamp(at.0), wait: (at - now).into() },
                    Decision::NotBefore(at) => Outcome::Refused { wait: (at - now).into() },
                    _ => Outcome::Refused { wait: Nanos::CENTURY.into() },
                };
            }
            Operation::Status => {}
            Operation::Charge { amount } => plan.charge(usages, now, amount),
            Operation::Refund { at, amount } => plan.refund(usages, Moment(at.0), now, amount),
            Operation::Cancel { at, cost } => plan.cancel(usages, Moment(at.0), now, cost),
            Operation::Reset => {
                *usages = plan.rules().iter().map(|rule| rule.fresh(BUILT)).collect();
                (self.spares, self.locked) = Default::default();
            }
        }
        let changes = match outcome {
            // Only a smooth quota takes note of a refusal.
            Outcome::Refused { .. } => usages.iter().any(|usage| matches!(usage, Usage::Smooth(_))),
            _ => call.operation != Operation::Status,
        };
        if changes || self.locked != locked_before {
            (self.latest, self.is_changed) = (now, true);
            if self.spares.idle_at() <= now {
                self.spares = Spent::default();
            }
            if self.locked.retry_at <= now {
                self.locked = Locked::default();
            }
        }
        answer(outcome, plan, self.locked, usages, now)
    }

    /// Returns whether the record has changed, and so must be written back.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Returns how long from `now` the store must keep the record. After that it is equivalent to an empty record, and
    /// may expire.
    pub fn keep_for(&self, now: SystemTime) -> Duration {
        (self.current.idle_at().max(self.spares.idle_at()).max(self.locked.retry_at) - Moment::of(now)).into()
    }

    /// Encodes the record, with a format version.
    ///
    /// A sliding window takes 16 bytes for each slot in use, and an exact quota takes 16 bytes for each request.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut words = vec![VERSION, self.latest.0];
        self.current.write(&mut words);
        lockout::join(&self.spares, self.locked).as_ref().unwrap_or(&self.spares).write(&mut words);
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    /// Decodes the output of [`to_bytes`](Self::to_bytes). It fails if the bytes are not a record, or have a newer
    /// format version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StoreError> {
        let (words, rest) = bytes.as_chunks();
        let mut words = words.iter().copied().map(u64::from_le_bytes).peekable();
        if let Some(newer) = words.next_if(|&version| (VERSION + 1..=LAST_VERSION).contains(&version)) {
            return Err(format!(
                "a stored record has format version {newer}, and this release reads {VERSION}; upgrade"
            )
            .into());
        }
        let record = Self::read(&mut words).filter(|_| words.next().is_none() && rest.is_empty());
        record.ok_or_else(|| format!("a stored value is not a version {VERSION} rate limit record; delete it").into())
    }

    fn read(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        words.next().filter(|&version| version == VERSION)?;
        let latest = Moment(words.next()?);
        let (current, (spares, locked)) = (Spent::read(words)?, lockout::split(Spent::read(words)?)?);
        Some(Self { current, spares, locked, latest, is_changed: false })
    }
}

fn answer(outcome: Outcome, plan: &Plan, locked: Locked, usages: &[Usage], now: Moment) -> Answer {
    let status = plan.status_under(locked, usages, now);
    let standings = status.iter().map(|its| match its.is_locked_out {
        true => Standing::locked_out(its.more_in),
        false => Standing::new(its.remaining, its.more_in),
    });
    Answer::new(outcome, standings.collect())
}
