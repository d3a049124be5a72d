//! A small number for each thread, which no other living thread has.
//!
//! The `thread_local` crate could do this, but a count through it took 3.9 ns against 2.5, and every layer counts every
//! request. It also allocates on a thread's first count, and can panic on a thread that is ending.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::base::sync::{StaticU64, thread_local};

const UNASKED: usize = usize::MAX;

/// One bit for each number. Releasing a number orders its thread's writes before those of the next to take it.
static TAKEN: StaticU64 = StaticU64::new(1);

thread_local! {
    static NUMBER: Cell<usize> = const { Cell::new(UNASKED) };
    static LEASE: Lease = const { Lease(Cell::new(0)) };
}

/// Apart from `NUMBER`, which is quicker to read for having no destructor.
struct Lease(Cell<usize>);

impl Drop for Lease {
    fn drop(&mut self) {
        _ = NUMBER.try_with(|number| number.set(0));
        if let number @ 1.. = self.0.get() {
            TAKEN.fetch_and(!(1 << number), Release);
        }
    }
}

/// From 1 to 63, or 0 if all are taken or the thread is ending.
#[inline]
pub(super) fn get() -> usize {
    match NUMBER.with(Cell::get) {
        UNASKED => take(),
        number => number,
    }
}

#[cold]
fn take() -> usize {
    let take_lowest = |taken: u64| Some(taken | taken.checked_add(1)?);
    let leased = LEASE.try_with(|Lease(number)| {
        number.set(TAKEN.try_update(Acquire, Relaxed, take_lowest).map_or(0, |taken| taken.trailing_ones() as usize));
        number.get()
    });
    let leased = leased.unwrap_or(0);
    NUMBER.with(|number| number.set(leased));
    leased
}
