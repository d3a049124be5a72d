//! How many requests each key has in progress, running or waiting.

use crate::base::atomic::Shared;
use crate::base::clock::Moment;
use crate::keyed::{Expires, KeyLocation, KeyTable, Slots};
use crate::request::key::Key;
use crate::request::rejection::Reason;

#[derive(Default)]
pub(super) struct InProgress {
    requests: usize,
    last_entered: Moment,
}

impl Expires for InProgress {
    fn idle_at(&self) -> Moment {
        if self.requests > 0 { Moment::NEVER } else { self.last_entered }
    }
}

pub(super) struct PerKey {
    pub(super) table: KeyTable<Slots<InProgress>>,
    pub(super) limit: Shared<usize>,
}

impl PerKey {
    /// `max_keys` is `None` without keys.
    pub(super) fn new(max_keys: Option<usize>) -> Self {
        Self { table: KeyTable::new(max_keys, Slots::default), limit: Shared::new(usize::MAX) }
    }

    /// `of_plan` is `None` on the default plan.
    #[inline]
    pub(super) fn limit_on(&self, of_plan: Option<usize>) -> usize {
        of_plan.unwrap_or_else(|| self.limit.get())
    }

    pub(super) fn count(&self, key: &Key) -> usize {
        let location = self.table.locate(key);
        self.table.visit(location, |keys, _| keys.get_mut(location).map_or(0, |key| key.requests))
    }

    pub(super) fn enter(&self, key: &Key, limit: usize, now: Moment) -> Result<KeyLocation, Reason> {
        let location = self.table.locate(key);
        let entered = self.table.update(location, now, |keys, key_count| {
            let key = keys.entry(location, key_count, now, InProgress::default)?;
            if key.requests >= limit {
                return Ok(Err(Reason::KeyConcurrencyExceeded));
            }
            *key = InProgress { requests: key.requests + 1, last_entered: now };
            Ok(Ok(location))
        });
        entered.unwrap_or(Err(Reason::TooManyKeys))
    }

    pub(super) fn leave(&self, location: KeyLocation) {
        self.table.visit(location, |keys, _| keys.get_mut(location).map(|key| key.requests -= 1));
    }
}
