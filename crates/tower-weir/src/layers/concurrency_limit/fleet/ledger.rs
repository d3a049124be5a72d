//! The leases of one layer, and what the store has yet to hear of them. It does no I/O and reads no clock.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use tokio::sync::oneshot;

use crate::base::clock::{Moment, Nanos};
use crate::request::key::Key;
use crate::store::{Claim, ClaimOutcome, Lease};

/// A call holds up the store's other clients, for a few milliseconds at these sizes.
const CLAIMS_IN_A_CALL: usize = 256;
const RENEWALS_IN_A_CALL: usize = 256;
/// More than the claims, so that slots which are free do not pile up unreleased.
const RELEASES_IN_A_CALL: usize = 512;
const MAX_WAITING_CLAIMS: usize = 16_384;
/// After a failure, releases and renewals wait this long, unless a claim takes them along.
const RETRY_AFTER: Nanos = Nanos::from_millis(250);

type Caller = oneshot::Sender<ClaimOutcome>;

struct Entry {
    key: Option<Key>,
    /// Only a running request's lease is renewed, since a renewal passes every limit.
    is_running: bool,
    may_be_stored: bool,
    ends: Option<Moment>,
}

pub(super) struct Release {
    pub(super) lease: Lease,
    /// By then the lease has expired by itself.
    needless_at: Moment,
}

pub(super) struct Batch {
    pub(super) releases: Vec<Release>,
    pub(super) renewals: Vec<Lease>,
    pub(super) claims: Vec<(Claim, Caller)>,
}

pub(super) enum Step {
    Send(Batch),
    SleepUntil(Moment),
    Stop,
}

pub(super) struct Ledger {
    lease_time: Nanos,
    last_id: u128,
    entries: HashMap<u128, Entry>,
    ends: BTreeSet<(Moment, u128)>,
    claims: VecDeque<(Claim, Caller)>,
    releases: VecDeque<Release>,
    /// What is left of the present round of renewals.
    to_renew: Vec<u128>,
    next_round: Moment,
    /// Set while the latest call has failed.
    retry_at: Option<Moment>,
    pub(super) has_task: bool,
}

impl Ledger {
    pub(super) fn new(lease_time: Nanos) -> Self {
        // The system seeds this, so neither a seed of the application nor starting together makes it repeat.
        let instance = RandomState::new().hash_one(());
        Self {
            lease_time,
            last_id: u128::from(instance) << 64,
            entries: HashMap::new(),
            ends: BTreeSet::new(),
            claims: VecDeque::new(),
            releases: VecDeque::new(),
            to_renew: Vec::new(),
            next_round: Moment::ZERO,
            retry_at: None,
            has_task: false,
        }
    }

    pub(super) fn open(&mut self, key: Option<Key>) -> Lease {
        self.last_id += 1;
        self.entries.insert(self.last_id, Entry { key, is_running: false, may_be_stored: false, ends: None });
        Lease { id: self.last_id, key }
    }

    /// The caller hears nothing if the call fails, or too many wait.
    pub(super) fn claim(&mut self, claim: Claim, caller: Caller) {
        if self.claims.len() < MAX_WAITING_CLAIMS {
            self.claims.push_back((claim, caller));
        }
    }

    pub(super) fn start(&mut self, id: u128) {
        self.entries.entry(id).and_modify(|entry| entry.is_running = true);
    }

    /// True if no other lease ends sooner.
    pub(super) fn end_at(&mut self, id: u128, ends: Moment) -> bool {
        if let Some(entry) = self.entries.get_mut(&id) {
            entry.ends = Some(ends);
            self.ends.insert((ends, id));
        }
        self.ends.first() == Some(&(ends, id))
    }

    pub(super) fn close(&mut self, id: u128, now: Moment) {
        let Some(Entry { key, may_be_stored, ends, .. }) = self.entries.remove(&id) else { return };
        if let Some(ends) = ends {
            self.ends.remove(&(ends, id));
        }
        if may_be_stored {
            self.releases.push_back(Release { lease: Lease { id, key }, needless_at: now + self.lease_time });
        }
    }

    pub(super) fn next_step(&mut self, now: Moment) -> Step {
        while let Some(&(_, id)) = self.ends.first().filter(|(ends, _)| *ends <= now) {
            self.close(id, now);
        }
        while self.releases.front().is_some_and(|release| release.needless_at <= now) {
            self.releases.pop_front();
        }
        if now >= self.next_round && self.to_renew.is_empty() {
            self.to_renew.extend(self.entries.iter().filter(|(_, entry)| entry.is_running).map(|(id, _)| *id));
            self.next_round = now + Nanos(self.lease_time.0 / 3);
        }
        let claims = self.take_claims();
        let pause = self.retry_at.filter(|&retry_at| claims.is_empty() && now < retry_at);
        if pause.is_none() {
            let releases: Vec<_> = self.releases.drain(..self.releases.len().min(RELEASES_IN_A_CALL)).collect();
            let renewals = self.take_renewals();
            if !(releases.is_empty() && renewals.is_empty() && claims.is_empty()) {
                return Step::Send(Batch { releases, renewals, claims });
            }
        }
        if self.entries.is_empty() && self.releases.is_empty() {
            self.has_task = false;
            return Step::Stop;
        }
        let next_end = self.ends.first().map_or(Moment::NEVER, |(ends, _)| *ends);
        Step::SleepUntil(pause.unwrap_or(self.next_round.min(next_end)))
    }

    fn take_claims(&mut self) -> Vec<(Claim, Caller)> {
        let awaited = std::iter::from_fn(|| self.claims.pop_front()).filter(|(_, caller)| !caller.is_closed());
        let still_open = awaited.filter(|(claim, _)| {
            self.entries.get_mut(&claim.lease.id).map(|entry| entry.may_be_stored = true).is_some()
        });
        still_open.take(CLAIMS_IN_A_CALL).collect()
    }

    fn take_renewals(&mut self) -> Vec<Lease> {
        let still_open = std::iter::from_fn(|| self.to_renew.pop()).filter_map(|id| {
            let entry = self.entries.get_mut(&id)?;
            entry.may_be_stored = true;
            Some(Lease { id, key: entry.key })
        });
        still_open.take(RENEWALS_IN_A_CALL).collect()
    }

    pub(super) fn answered(&mut self, batch: &Batch, outcomes: &[ClaimOutcome]) {
        // The store may have come back empty, and requests have started without it.
        if self.retry_at.take().is_some() {
            self.next_round = Moment::ZERO;
        }
        for ((claim, _), outcome) in batch.claims.iter().zip(outcomes) {
            let is_granted = *outcome == ClaimOutcome::Granted;
            self.entries.entry(claim.lease.id).and_modify(|entry| entry.may_be_stored = is_granted);
        }
    }

    /// Takes back the batch's releases and renewals, to send them again.
    pub(super) fn failed(&mut self, batch: &mut Batch, now: Moment) {
        // A round begins, so that the first call to get through has running requests ahead of new ones.
        if self.retry_at.replace(now + RETRY_AFTER).is_none() {
            self.next_round = Moment::ZERO;
        }
        batch.releases.drain(..).rev().for_each(|release| self.releases.push_front(release));
        self.to_renew.extend(batch.renewals.iter().map(|lease| lease.id));
    }
}
