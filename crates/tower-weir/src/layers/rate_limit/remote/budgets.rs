//! Which of a store's budgets a request draws on.
//!
//! A key with quotas of its own is held to them in two budgets. Its plan's has what it spent before the override, and
//! goes on counting for afterwards. The default plan's has all that it spends under the override, on whichever plan.

use std::cmp::Reverse;
use std::time::Duration;

use super::client::{Budget, Down, Remote};
use crate::layers::rate_limit::local::name_of;
use crate::rate::plan::PlanId;
use crate::request::key::Key;
use crate::store::{Answer, Operation, Outcome, Stamp, Standing};

/// The budgets of one request. They have the same key and quotas.
#[derive(Clone)]
pub(super) struct Budgets {
    pub(super) first: Budget,
    pub(super) second: Option<Budget>,
}

impl Remote {
    pub(super) fn budgets(&self, key: &Key, id: PlanId) -> Budgets {
        let budget = |id, plan| Budget { key: *key, id, plan };
        // A range's plan has no name of its own, and so draws on the default plan's budget.
        let is_default = || name_of(&self.plans, id) == name_of(&self.plans, PlanId::DEFAULT);
        match self.memory.plans_of(key, id) {
            (plan, None) => Budgets { first: budget(id, plan), second: None },
            (plan, Some(own)) if is_default() || plan.quotas().is_empty() => {
                Budgets { first: budget(PlanId::DEFAULT, own), second: None }
            }
            (_, Some(own)) => Budgets { first: budget(id, own.clone()), second: Some(budget(PlanId::DEFAULT, own)) },
        }
    }

    /// A key's budget on one plan, also while it is allowed or denied.
    pub(super) fn budget_on(&self, key: Key, id: PlanId) -> Budget {
        let (plan, own) = self.memory.plans_of(&key, id);
        let plan = own.filter(|own| !own.quotas().is_empty()).unwrap_or(plan);
        Budget { key, id, plan }
    }
}

impl Budgets {
    pub(super) async fn look(&self, remote: &Remote) -> Result<Vec<Standing>, Down> {
        let first = remote.call(&self.first, Operation::Status).await?.standings;
        let Some(second) = &self.second else { return Ok(first) };
        Ok(tighter(first, remote.call(second, Operation::Status).await?.standings))
    }

    /// Books in both budgets or in neither. The answer has the first one's stamp, and the second's comes beside it.
    pub(super) async fn book(
        &self,
        remote: &Remote,
        book: Operation,
        cost: u64,
    ) -> Result<(Answer, Option<Stamp>), Down> {
        let Some(budget) = &self.second else { return Ok((remote.call(&self.first, book).await?, None)) };
        let has_room = |standings: &[Standing]| standings.iter().all(|its| its.remaining >= cost.max(1));
        // Bookings that are undone a moment later could start a second lockout, for a key that is locked out already.
        let mut early = None;
        if budget.plan.lockout.is_some() && !has_room(&remote.call(budget, Operation::Status).await?.standings) {
            match remote.call(budget, book).await? {
                refusal @ Answer { outcome: Outcome::Refused { .. }, .. } => return Ok((refusal, None)),
                booked => early = Some(booked),
            }
        }
        let first = remote.call(&self.first, book).await?;
        let is_refused = matches!(first.outcome, Outcome::Refused { .. });
        if is_refused && early.is_none() {
            // A refusal stands even if the store fails now.
            let Ok(Answer { standings, .. }) = remote.call(budget, Operation::Status).await else {
                return Ok((first, None));
            };
            // Booking where there is room, only to undo it, could get another request refused.
            if has_room(&standings) {
                return Ok((Answer::new(first.outcome, tighter(first.standings, standings)), None));
            }
        }
        let second = match early {
            Some(booked) => booked,
            None => match remote.call(budget, book).await {
                Err(_) if is_refused => return Ok((first, None)),
                second => second?,
            },
        };
        let wait = wait_of(&first).max(wait_of(&second));
        let (booked, at, refusal) = match (first.outcome, second.outcome) {
            (Outcome::Booked { at, .. }, Outcome::Booked { at: also_at, .. }) => {
                let standings = tighter(first.standings, second.standings);
                return Ok((Answer::new(Outcome::Booked { at, wait }, standings), Some(also_at)));
            }
            (Outcome::Booked { at, .. }, _) => (&self.first, at, second),
            (_, Outcome::Booked { at, .. }) => (budget, at, first),
            _ => return Ok((Answer::new(Outcome::Refused { wait }, tighter(first.standings, second.standings)), None)),
        };
        // The refusal stands even if the store fails now.
        _ = remote.call(booked, Operation::Refund { at, amount: cost }).await;
        Ok((refusal, None))
    }
}

fn wait_of(answer: &Answer) -> Duration {
    match answer.outcome {
        Outcome::Booked { wait, .. } | Outcome::Refused { wait } => wait,
        Outcome::Done => Duration::ZERO,
    }
}

fn tighter(first: Vec<Standing>, second: Vec<Standing>) -> Vec<Standing> {
    let room = |its: &Standing| (its.remaining, Reverse(its.more_in));
    first.into_iter().zip(second).map(|(first, second)| std::cmp::min_by_key(first, second, room)).collect()
}
