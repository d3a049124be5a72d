//! How many requests each key has in progress, running or waiting.

use crate::base::atomic::Shared;
use crate::base::clock::Moment;
use crate::keyed::{Expires, KeyLocation, KeyTable, Slots};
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

    pub(super) fn enter(&self, place: KeyLocation, now: Moment) -> Result<(), Reason> {
        let entered = self.table.update(place, now, |keys, key_count| {
            let key = keys.entry(place, key_count, now, InProgress::default)?;
            if key.requests >= self.limit.get() {
                return Ok(Err(Reason::KeyConcurrencyExceeded));
            }
            *key = InProgress { requests: key.requests + 1, last_entered: now };
            Ok(Ok(()))
        });
        entered.unwrap_or(Err(Reason::TooManyKeys))
    }

    pub(super) fn leave(&self, place: KeyLocation) {
        self.table.visit(place, |keys, _| keys.get_mut(place).map(|key| key.requests -= 1));
    }
}
