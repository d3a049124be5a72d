//! A lockout is stored as a spare quota, which a release without lockouts keeps until it ends.

use std::time::Duration;

use super::spent::Spent;
use crate::base::clock::Moment;
use crate::rate::algorithm::Locked;
use crate::rate::plan::MAX_QUOTAS;
use crate::rate::rule::Rule;
use crate::request::quota::Quota;

/// No caller has a use for this quota. Its window starts when the lockout ends, and ends at the time to retry.
const MARK: Quota = Quota::fixed_window(0, Duration::from_nanos(1));

/// The spares with the lockout in front, if there is one.
pub(super) fn join(spares: &Spent, locked: Locked) -> Option<Spent> {
    if locked == Locked::default() {
        return None;
    }
    let window = Rule::new(&MARK).ok()?.read(&mut [locked.until.0, locked.retry_at.0, 0, 0, 0, 0].into_iter())?;
    let others = spares.plan.quotas().iter().copied().zip(spares.usages.iter().cloned());
    let (quotas, usages) = std::iter::once((MARK, window)).chain(others).take(MAX_QUOTAS).unzip();
    Spent::new(quotas, usages)
}

/// The true spares, and the lockout that was among them.
pub(super) fn split(stored: Spent) -> Option<(Spent, Locked)> {
    let Some(index) = stored.plan.quotas().iter().position(|quota| *quota == MARK) else {
        return Some((stored, Locked::default()));
    };
    let (mut quotas, mut usages, mut words) = (stored.plan.quotas().to_vec(), stored.usages.into_vec(), Vec::new());
    _ = quotas.remove(index);
    usages.remove(index).write(&mut words);
    let &[until, retry_at] = words.first_chunk()?;
    Some((Spent::new(quotas, usages)?, Locked { until: Moment(until), retry_at: Moment(retry_at) }))
}
