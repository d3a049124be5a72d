//! What this machine charges for the steps that no limiter can avoid.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::Outcome;
use crate::report::{Report, Unit};
use crate::rounds::{interleave, nanos_each};

const CALLS: usize = 1_000_000;

pub(crate) fn run(report: &mut Report) -> Outcome {
    let (word, shared, lock) = (AtomicU64::new(0), Arc::new(0), Mutex::new(0));
    let [clock, swap, arc, mutex] = interleave(
        9,
        [
            &mut || time(Instant::now),
            &mut || time(|| black_box(&word).compare_exchange(0, 0, Relaxed, Relaxed)),
            &mut || time(|| Arc::clone(&shared)),
            &mut || time(|| black_box(&lock).lock()),
        ],
    );
    report.heading("Basic steps, beside one read of the system clock")?;
    for (case, nanos) in [("compare_and_swap", swap), ("arc_clone_and_drop", arc), ("lock_and_unlock", mutex)] {
        report.row(case, Unit::NANOS, nanos, clock)?;
    }
    Ok(())
}

fn time<T>(step: impl Fn() -> T) -> f64 {
    nanos_each(CALLS, || (0..CALLS).for_each(|_| drop(black_box(step()))))
}
