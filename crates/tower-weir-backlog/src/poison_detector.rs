//! Tells a poisoned job from a sick backend. No I/O and no clock.
//!
//! A job's own failures prove nothing, since an outage looks the same. So the head of the line, the suspect, takes
//! turns with the jobs behind it, the witnesses, and is blamed only if they succeed where it fails.

use std::collections::HashSet;

use crate::store::Position;

/// Failures before any job may pass the suspect, so that a short fault keeps the order.
const TRIES_ALONE: u32 = 3;
/// A job that fails and later succeeds shows a flaky backend. So many successes must then pass before any counts.
const DISTRUST_FOR_EACH_RECOVERY: u32 = 4;
const MAX_DISTRUST: u32 = 32;
const MAX_FAILED_WITNESSES: usize = 4096;

#[derive(Default)]
pub(crate) struct PoisonDetector {
    suspect: Option<Suspect>,
    distrust: u32,
    /// The furthest witness so far. Those beyond it come first, so that a run of poisoned jobs is crossed only once.
    pub(crate) furthest: Option<Position>,
    /// The witness that was last tried again.
    pub(crate) revisited: Option<Position>,
    /// Witnesses that have undone the strikes. Each may do so once, or two poisoned jobs would shield each other.
    failed_witnesses: HashSet<Position>,
}

struct Suspect {
    position: Position,
    failures: u32,
    /// Witnesses in a row that succeeded.
    strikes: u32,
    witness_is_next: bool,
}

impl PoisonDetector {
    /// Whether a witness goes next, rather than `head`. Asking uses up the witness's turn.
    pub(crate) fn take_witness_turn(&mut self, head: Position) -> bool {
        self.suspect.take_if(|suspect| suspect.position != head);
        self.suspect.as_mut().is_some_and(|suspect| std::mem::take(&mut suspect.witness_is_next))
    }

    pub(crate) fn has_suspect(&self) -> bool {
        self.suspect.is_some()
    }

    /// Whether the suspect has just failed again between jobs that succeeded.
    pub(crate) fn shows_poison(&self) -> bool {
        self.suspect.as_ref().is_some_and(|suspect| suspect.strikes > 0 && suspect.witness_is_next)
    }

    pub(crate) fn witness_is_next(&self) -> bool {
        self.suspect.as_ref().is_some_and(|suspect| suspect.witness_is_next)
    }

    pub(crate) fn head_succeeded(&mut self) {
        let distrust = match self.suspect {
            Some(_) => (self.distrust + DISTRUST_FOR_EACH_RECOVERY).min(MAX_DISTRUST),
            None => self.distrust.saturating_sub(1),
        };
        *self = Self { distrust, ..Self::default() };
    }

    /// Answers whether the job is to blame.
    pub(crate) fn head_failed(&mut self, position: Position, dead_after: u32) -> bool {
        let suspect = self.suspect.get_or_insert(Suspect { position, failures: 0, strikes: 0, witness_is_next: false });
        suspect.failures = suspect.failures.saturating_add(1);
        let is_to_blame = suspect.strikes >= dead_after;
        suspect.witness_is_next = !is_to_blame && suspect.failures >= TRIES_ALONE;
        is_to_blame
    }

    pub(crate) fn witness_succeeded(&mut self) {
        if self.distrust > 0 {
            self.distrust -= 1;
        } else if let Some(suspect) = &mut self.suspect {
            suspect.strikes = suspect.strikes.saturating_add(1);
        }
    }

    pub(crate) fn witness_failed(&mut self, position: Position) {
        if let Some(suspect) = &mut self.suspect
            && suspect.strikes > 0
            && !self.failed_witnesses.contains(&position)
        {
            suspect.strikes = 0;
            if self.failed_witnesses.len() < MAX_FAILED_WITNESSES {
                self.failed_witnesses.insert(position);
            }
        }
    }

    /// The backend is known to be sick, so nothing seen so far counts against any job.
    pub(crate) fn reset(&mut self) {
        *self = Self { distrust: self.distrust, ..Self::default() };
    }
}
