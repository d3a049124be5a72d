//! A rate limiter's state in this process.

use super::Layout;
use super::configure::Settings;
use super::ledger::{Ledger, Site};
use super::lookup::SpentInStore;
use super::shortcuts::{Lane, LastRefusal};
use super::timer_catch_up::TimerCatchUp;
use crate::base::clock::Moment;
use crate::base::sync::Mutex;
use crate::keyed::{Fingerprint, Full, KeyCount, KeyLocation, KeyTable};
use crate::rate::algorithm::Usage;
use crate::rate::plan::{Ask, Decision, Plan, PlanId, QuotaStatus};
use crate::request::key::Key;

pub(crate) struct Memory {
    pub(crate) table: KeyTable<Ledger>,
    lane: Option<Lane>,
    pub(super) refusals: Box<[LastRefusal]>,
    pub(crate) timer_catch_up: TimerCatchUp,
    pub(crate) spent_in_store: SpentInStore,
    pub(super) settings: Mutex<Settings>,
    pub(super) built: Moment,
}

impl Memory {
    /// Makes room for `layout`. It has no plans until it is configured.
    pub(crate) fn new(layout: &Layout, built: Moment) -> Self {
        let table = KeyTable::new(layout.max_keys, Ledger::default);
        Self {
            lane: layout
                .plans
                .first()
                .and_then(|(_, plan)| plan.whole())
                .filter(|_| layout.lockout.is_none())
                .map(Lane::new),
            refusals: (0..table.shard_count()).map(|_| LastRefusal::default()).collect(),
            timer_catch_up: TimerCatchUp::new(),
            spent_in_store: SpentInStore::default(),
            settings: Mutex::default(),
            table,
            built,
        }
    }

    /// Always inlined, so that the key stays in registers and a shortcut costs no call.
    #[inline(always)]
    pub(crate) fn book(&self, key: &Key, ask: Ask, now: Moment) -> Decision {
        if ask.waits
            && let Some(decision) = self.book_if_late(key, ask, now)
        {
            return decision;
        }
        if key.is_none()
            && ask.plan == PlanId::DEFAULT
            && let Some(lane) = &self.lane
            && let Some(decision) = lane.book(now, ask.cost, ask.max_wait)
        {
            return decision;
        }
        let place = self.table.locate(key);
        let shard = self.table.shard_of(place);
        if let Some(until) = self.refusals[shard].until(place.print, ask.plan, now).filter(|_| ask.is_plain()) {
            return Decision::NotBefore(until);
        }
        self.book_known_bucket(place, shard, ask, now).unwrap_or_else(|| self.book_any(place, ask, now, None))
    }

    fn book_if_late(&self, key: &Key, ask: Ask, now: Moment) -> Option<Decision> {
        let place = self.table.locate(key);
        self.timer_catch_up.is_recent(place, now).then(|| self.book_any(place, ask, now, None))
    }

    /// As `book`, and tells where the key then stands.
    pub(crate) fn book_and_report(&self, key: &Key, ask: Ask, now: Moment) -> (Decision, Vec<QuotaStatus>) {
        let mut status = Vec::new();
        (self.book_any(self.table.locate(key), ask, now, Some(&mut status)), status)
    }

    /// The commonest case, without the general one's steps: a known key under a single token bucket.
    #[inline(always)]
    fn book_known_bucket(&self, place: KeyLocation, shard: usize, ask: Ask, now: Moment) -> Option<Decision> {
        let last_refusal = &self.refusals[shard];
        self.table.tidy_if_due(now);
        let mut ledger = self.table.lock(shard);
        let now = ledger.advance(now);
        let book = ledger.book(ask.plan, place.print)?;
        let stored = book.buckets.get_mut(place)?;
        let (at, full_at) = book.whole?.book(*stored, now, ask.cost)?;
        if at <= now + ask.max_wait {
            *stored = full_at;
            last_refusal.forget(place.print);
            return Some(Decision::Booked(at));
        }
        if ask.is_plain() {
            last_refusal.remember(place.print, ask.plan, at);
        }
        Some(Decision::NotBefore(at))
    }

    #[inline(never)]
    fn book_any(
        &self,
        place: KeyLocation,
        ask: Ask,
        now: Moment,
        mut status: Option<&mut Vec<QuotaStatus>>,
    ) -> Decision {
        let booked = self.spend(place, ask.plan, now, |plan, usages, now| {
            let mut catches_up = ask.waits && self.timer_catch_up.is_recent(place, now);
            let decision = plan.book(usages, now, ask, &mut catches_up);
            if catches_up {
                self.timer_catch_up.note(place, now);
            }
            if let Some(status) = &mut status {
                **status = plan.status(usages, now);
            }
            // The lane's bookings take no lock, and so could not make a shard forget.
            if let Decision::NotBefore(until) = decision
                && ask.is_plain()
                && (self.lane.is_none() || place.print != Fingerprint::NONE)
            {
                self.last_refusal(place).remember(place.print, ask.plan, until);
            }
            decision
        });
        booked.unwrap_or(Decision::TableFull)
    }

    pub(crate) fn status(&self, key: &Key, plan: PlanId, now: Moment) -> Vec<QuotaStatus> {
        self.edit(self.table.locate(key), plan, now, |plan, usages, now| plan.status(usages, now)).unwrap_or_default()
    }

    /// The largest part of a divisible cost to ask for at once.
    pub(crate) fn portion(&self, key: &Key, plan: PlanId, now: Moment) -> u64 {
        self.edit(self.table.locate(key), plan, now, |plan, usages, now| plan.portion(usages, now)).unwrap_or(1)
    }

    /// The share that is spent of the tightest quota, in a limiter without keys.
    pub(crate) fn spent_share(&self, now: Moment) -> f64 {
        let place = self.table.locate(&Key::NONE);
        self.edit(place, PlanId::DEFAULT, now, |plan, usages, now| plan.spent_share(usages, now)).unwrap_or(0.0)
    }

    /// Charges whether the amount fits or not. With no room for the key, the charge is lost and counted.
    pub(crate) fn charge(&self, place: KeyLocation, plan: PlanId, now: Moment, amount: u64) {
        _ = self.spend(place, plan, now, |plan, usages, now| plan.charge(usages, now, amount));
    }

    pub(crate) fn refund(&self, place: KeyLocation, plan: PlanId, at: Moment, now: Moment, amount: u64) {
        _ = self.edit(place, plan, now, |plan, usages, now| plan.refund(usages, at, now, amount));
    }

    pub(crate) fn cancel(&self, place: KeyLocation, plan: PlanId, at: Moment, now: Moment, cost: u64) {
        _ = self.edit(place, plan, now, |plan, usages, now| plan.cancel(usages, at, now, cost));
    }

    pub(crate) fn reset(&self, key: &Key, now: Moment) {
        let place = self.table.locate(key);
        self.table.visit(place, |ledger, key_count| self.open_site(ledger, key_count, place, now, Ledger::reset));
    }

    #[inline]
    fn last_refusal(&self, place: KeyLocation) -> &LastRefusal {
        &self.refusals[self.table.shard_of(place)]
    }

    fn edit<T>(
        &self,
        place: KeyLocation,
        plan: PlanId,
        now: Moment,
        mut edit: impl FnMut(&Plan, &mut [Usage], Moment) -> T,
    ) -> Result<T, Full> {
        self.table.update(place, now, |ledger, key_count| {
            self.open_site(ledger, key_count, place, now, |ledger, site| {
                ledger.edit(plan, site, |plan, usages| edit(plan, usages, site.now))
            })
        })
    }

    /// As `edit`, for a change that may be a charge.
    fn spend<T>(
        &self,
        place: KeyLocation,
        plan: PlanId,
        now: Moment,
        mut edit: impl FnMut(&Plan, &mut [Usage], Moment) -> T,
    ) -> Result<T, Full> {
        self.table.update(place, now, |ledger, key_count| {
            ledger.note_plan(plan, place.print);
            self.open_site(ledger, key_count, place, now, |ledger, site| {
                ledger.edit(plan, site, |plan, usages| edit(plan, usages, site.now))
            })
        })
    }

    /// Runs `work` with both shortcuts shut, so that the ledger holds the whole truth about the key.
    pub(super) fn open_site<T>(
        &self,
        ledger: &mut Ledger,
        key_count: &KeyCount,
        place: KeyLocation,
        now: Moment,
        work: impl FnOnce(&mut Ledger, Site<'_>) -> T,
    ) -> T {
        let site = Site { place, key_count, now: ledger.advance(now), built: self.built };
        self.last_refusal(place).forget(place.print);
        let Some(lane) = self.lane.as_ref().filter(|_| place.print == Fingerprint::NONE) else {
            return work(ledger, site);
        };
        // A lane that was never used must not turn into a key, which would take a real one's place.
        let spent = lane.close().filter(|&full_at| full_at != Moment::ZERO);
        if let Some((full_at, book)) = spent.zip(ledger.book(PlanId::DEFAULT, place.print)) {
            book.buckets.restore(place.print, key_count, full_at);
        }
        let result = work(ledger, site);
        if let Some(book) = ledger.book(PlanId::DEFAULT, place.print).filter(|book| book.whole == Some(lane.bucket)) {
            lane.open(book.buckets.remove(place, key_count).unwrap_or_default());
        }
        result
    }
}
