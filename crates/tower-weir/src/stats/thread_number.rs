//! A small number for each thread, which no other living thread has.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const UNASKED: usize = usize::MAX;

/// One bit for each number. Releasing a number orders its thread's writes before those of the next to take it.
static TAKEN: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static NUMBER: Cell<usize> = const { Cell::new(UNASKED) };
    static LEASE: Lease = const { Lease };
}

struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        if let number @ 1..UNASKED = NUMBER.replace(0) {
            TAKEN.fetch_and(!(1 << number), Release);
        }
    }
}

/// From 1 to 63, or 0 if all are taken or the thread is ending.
#[inline]
pub(super) fn get() -> usize {
    match NUMBER.get() {
        UNASKED => take(),
        number => number,
    }
}

#[cold]
fn take() -> usize {
    let take_lowest = |taken: u64| Some(taken | taken.checked_add(1)?);
    let before = LEASE.try_with(|_| TAKEN.try_update(Acquire, Relaxed, take_lowest).ok());
    NUMBER.set(before.ok().flatten().map_or(0, |taken| taken.trailing_ones() as usize));
    NUMBER.get()
}
