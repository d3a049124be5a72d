//! One shard of a rate limiter: its own copy of the plans, so that a key and its quotas change under one lock, and
//! what each key has spent.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::clock::Moment;
use crate::keyed::{Contents, Expires, Fingerprint, Full, KeyCount, KeyLocation, Slots};
use crate::rate::algorithm::{Usage, WholeBucket};
use crate::rate::plan::{Plan, PlanId};
use crate::rate::quota::Quota;

struct Account {
    usages: Box<[Usage]>,
    idle_at: Moment,
}

impl Expires for Account {
    fn idle_at(&self) -> Moment {
        self.idle_at
    }
}

/// The keys on one plan. A plan of one whole bucket keeps them in `buckets`, and any other in `accounts`.
pub(super) struct Book {
    pub(super) whole: Option<WholeBucket>,
    pub(super) buckets: Slots<Moment>,
    accounts: Slots<Account>,
    plan: Arc<Plan>,
}

fn expand(full_at: Moment) -> [Usage; 1] {
    [Usage::Bucket(full_at.into())]
}

impl Book {
    fn new(plan: Arc<Plan>) -> Self {
        Self { whole: plan.whole(), buckets: Slots::default(), accounts: Slots::default(), plan }
    }

    fn edit<T>(&mut self, at: Site<'_>, edit: impl FnOnce(&Plan, &mut [Usage]) -> T) -> Result<T, Full> {
        let (plan, Site { place, key_count, now, built }) = (&*self.plan, at);
        if self.whole.is_some() {
            let stored = self.buckets.get_mut(place);
            let mut usages = expand(stored.as_deref().copied().unwrap_or_default());
            let (result, full_at) = (edit(plan, &mut usages), plan.idle_at(&usages));
            match stored {
                Some(stored) => *stored = full_at,
                None if full_at > now => _ = self.buckets.insert(place, key_count, now, full_at)?,
                None => {}
            }
            return Ok(result);
        }
        if let Some(account) = self.accounts.get_mut(place) {
            let result = edit(plan, &mut account.usages);
            account.idle_at = plan.idle_at(&account.usages);
            return Ok(result);
        }
        let mut usages = plan.fresh(built);
        let untouched = plan.idle_at(&usages);
        let (result, idle_at) = (edit(plan, &mut usages), plan.idle_at(&usages));
        // Looking at a key, or refusing it, must not use up a place.
        if idle_at > untouched.max(now) {
            self.accounts.insert(place, key_count, now, Account { usages, idle_at })?;
        }
        Ok(result)
    }

    fn holds(&mut self, place: KeyLocation) -> bool {
        self.buckets.get_mut(place).is_some() || self.accounts.get_mut(place).is_some()
    }

    /// Takes in what a key has spent under another plan, unless it has spent more here.
    fn merge(
        &mut self,
        place: KeyLocation,
        key_count: &KeyCount,
        previous: &Plan,
        spent: &[Usage],
        now: Moment,
        built: Moment,
    ) {
        let mut usages = self.plan.adopt(previous, spent, now, built);
        if let Some(earlier) = self.take(place, key_count) {
            self.plan.keep_most(&mut usages, earlier, now, |_| true);
        }
        self.restore(place.print, key_count, usages, now);
    }

    fn drain(&mut self, key_count: &KeyCount) -> impl Iterator<Item = (Fingerprint, Box<[Usage]>)> + use<> {
        let buckets = self.buckets.drain(key_count).map(|(print, full_at)| (print, expand(full_at).into()));
        buckets.chain(self.accounts.drain(key_count).map(|(print, account)| (print, account.usages)))
    }

    fn take(&mut self, place: KeyLocation, key_count: &KeyCount) -> Option<Box<[Usage]>> {
        let bucket = self.buckets.remove(place, key_count).map(|full_at| expand(full_at).into());
        bucket.or_else(|| Some(self.accounts.remove(place, key_count)?.usages))
    }

    fn restore(&mut self, print: Fingerprint, key_count: &KeyCount, usages: Box<[Usage]>, now: Moment) {
        match self.plan.idle_at(&usages) {
            idle_at if idle_at <= now => {}
            idle_at if self.whole.is_some() => self.buckets.restore(print, key_count, idle_at),
            idle_at => self.accounts.restore(print, key_count, Account { usages, idle_at }),
        }
    }
}

/// A key with quotas of its own, whatever its plan. It is never forgotten.
struct Override {
    plan: Arc<Plan>,
    /// What `usages` belong to: `plan`, or while that has no quotas, the override before it.
    measured_in: Arc<Plan>,
    usages: Box<[Usage]>,
    /// The plans that its requests have named. What it has spent counts on them when the override ends.
    used_on: Vec<PlanId>,
}

/// Which key is meant, and when.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) place: KeyLocation,
    pub(super) key_count: &'a KeyCount,
    pub(super) now: Moment,
    pub(super) built: Moment,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// A thread can read the clock, stall, and come to the lock after others. Stored time must not go back.
    latest: Moment,
    books: Vec<Book>,
    /// Books that share the default's budget, as those of ranges do. A key moves to the one that it is asked about in.
    variants: Vec<PlanId>,
    overrides: BTreeMap<Fingerprint, Override>,
}

impl Contents for Ledger {
    fn sweep(&mut self, before: Moment, key_count: &KeyCount) -> usize {
        // A stalled thread must not find a key forgotten at a time when it still counted.
        self.advance(before);
        self.books
            .iter_mut()
            .map(|book| book.buckets.sweep(before, key_count) + book.accounts.sweep(before, key_count))
            .sum()
    }
}

impl Ledger {
    /// Empties a book that is no longer used, if there is one. A variant's keys return to the default plan.
    pub(super) fn close_book(&mut self, id: PlanId, key_count: &KeyCount, now: Moment, built: Moment) {
        let Some(unused) = self.books.get_mut(id.0) else { return };
        let (plan, keys) = (unused.plan.clone(), unused.drain(key_count));
        if let Some(index) = self.variants.iter().position(|variant| *variant == id) {
            self.variants.swap_remove(index);
            let default = &mut self.books[PlanId::DEFAULT.0];
            keys.for_each(|(print, spent)| default.merge(key_count.place(print), key_count, &plan, &spent, now, built));
        }
    }

    /// Starts an empty book, after the last or in place of one that was closed.
    pub(super) fn open_book(&mut self, id: PlanId, plan: Arc<Plan>, is_variant: bool) {
        if is_variant && !plan.quotas().is_empty() {
            self.variants.push(id);
        }
        match self.books.get_mut(id.0) {
            Some(closed) => *closed = Book::new(plan),
            None => self.books.push(Book::new(plan)),
        }
    }

    /// `now`, or the latest time that this shard has seen.
    #[inline]
    pub(super) fn advance(&mut self, now: Moment) -> Moment {
        self.latest = self.latest.max(now);
        self.latest
    }

    /// The book that holds the key, unless the key has an override.
    #[inline]
    pub(super) fn book(&mut self, plan: PlanId, print: Fingerprint) -> Option<&mut Book> {
        if self.has_override(print) { None } else { self.books.get_mut(plan.0) }
    }

    #[inline]
    fn has_override(&self, print: Fingerprint) -> bool {
        !self.overrides.is_empty() && self.finds_override(print)
    }

    /// Out of line, so that a limiter without overrides saves no registers for the search.
    #[cold]
    #[inline(never)]
    fn finds_override(&self, print: Fingerprint) -> bool {
        self.overrides.contains_key(&print)
    }

    /// A plan's quotas, and those that the key has of its own.
    pub(super) fn plans_of(&self, plan: PlanId, print: Fingerprint) -> (Arc<Plan>, Option<Arc<Plan>>) {
        (self.books[plan.0].plan.clone(), self.overrides.get(&print).map(|own| own.plan.clone()))
    }

    /// Notes that a request of this key has named `plan`.
    #[inline]
    pub(super) fn note_plan(&mut self, plan: PlanId, print: Fingerprint) {
        if plan != PlanId::DEFAULT
            && let Some(own) = self.overrides.get_mut(&print)
            && !own.plan.quotas().is_empty()
            && !own.used_on.contains(&plan)
        {
            own.used_on.push(plan);
        }
    }

    /// Lets `edit` see and change what a key has spent.
    pub(super) fn edit<T>(
        &mut self,
        plan: PlanId,
        at: Site<'_>,
        edit: impl FnOnce(&Plan, &mut [Usage]) -> T,
    ) -> Result<T, Full> {
        match self.overrides.get_mut(&at.place.print) {
            Some(own) => Ok(edit(&own.plan, &mut own.usages)),
            None => {
                if !self.variants.is_empty() {
                    self.fetch(plan, at);
                }
                self.books[plan.0].edit(at, edit)
            }
        }
    }

    /// Moves a key to a book from another of the same budget, as when a range has taken it in or let it go.
    #[inline(never)]
    fn fetch(&mut self, to: PlanId, Site { place, key_count, now, built }: Site<'_>) {
        let sharing = || self.variants.iter().chain([&PlanId::DEFAULT]);
        if sharing().all(|id| *id != to) || self.books[to.0].holds(place) {
            return;
        }
        for from in sharing() {
            if let Some(spent) = self.books[from.0].take(place, key_count) {
                let previous = self.books[from.0].plan.clone();
                self.books[to.0].merge(place, key_count, &previous, &spent, now, built);
            }
        }
    }

    pub(super) fn reset(&mut self, at: Site<'_>) {
        self.books.iter_mut().for_each(|book| drop(book.take(at.place, at.key_count)));
        if let Some(own) = self.overrides.get_mut(&at.place.print) {
            own.usages = own.measured_in.fresh(at.built);
        }
    }

    pub(super) fn replan(&mut self, id: PlanId, plan: &Arc<Plan>, key_count: &KeyCount, now: Moment, built: Moment) {
        let book = &mut self.books[id.0];
        let mut old = std::mem::replace(book, Book::new(plan.clone()));
        for (print, usages) in old.drain(key_count) {
            book.restore(print, key_count, plan.adopt(&old.plan, &usages, now, built), now);
        }
    }

    /// Gives a key its own plan, or returns it to the others. What it has spent goes with it.
    pub(super) fn set_override(&mut self, at: Site<'_>, plan: Option<Arc<Plan>>) {
        let Site { place, key_count, now, built } = at;
        if self.overrides.get(&place.print).map(|own| &own.plan) == plan.as_ref() {
            return;
        }
        let previous = self.overrides.remove(&place.print).filter(|own| !own.usages.is_empty());
        if let Some(own) = &previous {
            self.hand_back(own, at);
        }
        let Some(plan) = plan else { return };
        let is_first = previous.is_none();
        let mut own = match previous {
            Some(own) if plan.quotas().is_empty() => Override { plan, ..own },
            Some(Override { measured_in, usages, used_on, .. }) => Override {
                usages: plan.adopt(&measured_in, &usages, now, built),
                measured_in: plan.clone(),
                plan,
                used_on,
            },
            None => Override { usages: plan.fresh(built), measured_in: plan.clone(), plan, used_on: Vec::new() },
        };
        for book in &mut self.books {
            // The book keeps its copy, for the quotas that the override lacks.
            let Some(spent) = book.take(place, key_count) else { continue };
            // An earlier override has had the amounts from other periods already.
            let is_open =
                |quota: &Quota| is_first || book.plan.quotas().iter().any(|its| its.period() == quota.period());
            let adopted = own.measured_in.adopt(&book.plan, &spent, now, built);
            own.measured_in.keep_most(&mut own.usages, adopted, now, is_open);
            book.restore(place.print, key_count, spent, now);
        }
        self.overrides.insert(place.print, own);
    }

    /// Puts what was spent under an override on the default plan, and on each that the key has used meanwhile.
    fn hand_back(&mut self, own: &Override, Site { place, key_count, now, built }: Site<'_>) {
        for id in own.used_on.iter().chain([&PlanId::DEFAULT]) {
            if let Some(book) = self.books.get_mut(id.0) {
                book.merge(place, key_count, &own.measured_in, &own.usages, now, built);
            }
        }
    }
}
