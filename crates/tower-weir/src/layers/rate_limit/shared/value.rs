//! One override, and how it is stored.

use std::time::Duration;

use crate::base::clock::Nanos;
use crate::rate::algorithm::Words;
use crate::rate::plan::{MAX_QUOTAS, Plan};
use crate::request::key::Key;
use crate::request::quota::Quota;
use crate::store::OverrideEntry;

const VERSION: u64 = 1;

/// A ban, an exemption or a key's own quotas, for [`SharedOverrides`](super::SharedOverrides).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Override {
    /// `None` denies.
    quotas: Option<Vec<Quota>>,
    lasts: Option<Duration>,
}

impl Override {
    /// Creates a ban, which refuses the key with a 403.
    pub fn deny() -> Self {
        Self { quotas: None, lasts: None }
    }

    /// Creates an exemption, under which the key is never limited.
    pub fn allow() -> Self {
        Self::with_quotas([])
    }

    /// Creates an override that gives the key up to 8 quotas in place of its plan's. The key's usage carries over.
    pub fn with_quotas(quotas: impl IntoIterator<Item = Quota>) -> Self {
        Self { quotas: Some(quotas.into_iter().take(MAX_QUOTAS + 1).collect()), lasts: None }
    }

    /// Makes the override expire this long after it is set, at most 100 years. By default it stays until it is cleared.
    pub fn lasting(self, time: Duration) -> Self {
        Self { lasts: Some(Nanos::from(time).into()), ..self }
    }

    /// Returns the key's quotas. This is `None` for a ban, and empty for an exemption.
    pub fn quotas(&self) -> Option<&[Quota]> {
        self.quotas.as_deref()
    }

    /// Returns the time until the override expires, or `None` if it does not expire.
    pub fn expires_in(&self) -> Option<Duration> {
        self.lasts
    }

    /// The error is the rest of a sentence.
    pub(super) fn plan(&self) -> Result<Plan, String> {
        self.quotas().map_or_else(|| Ok(Plan::denying()), |quotas| Plan::new(quotas.iter().copied()))
    }

    pub(super) fn to_entry(&self, key: &Key) -> OverrideEntry {
        let mut words = vec![VERSION, key.flags().into(), self.quotas.is_some().into()];
        self.quotas.iter().flatten().for_each(|quota| quota.write(&mut words));
        let value = Some(words.into_iter().flat_map(u64::to_le_bytes).collect());
        OverrideEntry { key: key.encoded().to_vec(), value, expires_in: self.lasts }
    }

    /// `None` for a removal, and for what this release cannot read.
    pub(super) fn from_entry(entry: &OverrideEntry) -> Option<(Key, Self)> {
        let (words, []) = entry.value.as_ref()?.as_chunks() else { return None };
        let mut words = words.iter().copied().map(u64::from_le_bytes).peekable();
        words.next().filter(|&version| version == VERSION)?;
        let key = Key::decode(&entry.key, words.next()?.try_into().ok()?)?;
        let mut quotas = match words.next()? {
            0 => None,
            1 => Some(Vec::new()),
            _ => return None,
        };
        while words.peek().is_some() {
            quotas
                .as_mut()
                .filter(|quotas| quotas.len() < MAX_QUOTAS)?
                .push(Quota::read(&mut words)?.without_defaults());
        }
        Some((key, Self { quotas, lasts: entry.expires_in }))
    }
}
