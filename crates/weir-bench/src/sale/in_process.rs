use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use futures_util::FutureExt;
use tower_weir_stock::{MemoryStock, Stock};

use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::{interleave, nanos_each};

const ROUNDS: usize = 15;
const TAKES: usize = 1_000_000;
const BUYERS: usize = 100_000;
const CLAIMS_A_SECOND: Unit = Unit { name: "claims/s", higher_is_better: true };

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.heading("A claim in one process, beside a bare compare-and-swap loop and a locked map");
    cases.case("anonymous", Unit::NANOS, || Ok(interleave(ROUNDS, [&mut take, &mut compare_and_swap])))?;
    cases.case("per_buyer", CLAIMS_A_SECOND, || {
        let buyers: Vec<_> = (0..BUYERS).map(|id| format!("buyer-{id}")).collect();
        Ok(interleave(ROUNDS, [&mut || claim(&buyers), &mut || locked_map(&buyers)]).map(|nanos| 1e9 / nanos))
    })
}

/// The time of each of `count` claims, all of which must succeed.
fn time(count: usize, claim: impl Fn(usize) -> bool) -> f64 {
    nanos_each(count, || assert!((0..count).all(claim), "a claim failed before the stock ran out"))
}

fn take() -> f64 {
    let stock = MemoryStock::new(TAKES as u64);
    time(TAKES, |_| black_box(&stock).take(1).is_ok())
}

fn compare_and_swap() -> f64 {
    let left = AtomicU64::new(TAKES as u64);
    time(TAKES, |_| black_box(&left).fetch_update(AcqRel, Acquire, |left| left.checked_sub(1)).is_ok())
}

fn claim(buyers: &[String]) -> f64 {
    let stock: &dyn Stock = &MemoryStock::new(BUYERS as u64);
    time(BUYERS, |id| matches!(black_box(stock).claim(&buyers[id], 1).now_or_never(), Some(Ok(_))))
}

fn locked_map(buyers: &[String]) -> f64 {
    let tickets = Mutex::new(HashMap::new());
    time(BUYERS, |id| {
        black_box(&tickets).lock().is_ok_and(|mut tickets| {
            let number = tickets.len() + 1;
            number <= BUYERS && *tickets.entry(buyers[id].clone()).or_insert(number) > 0
        })
    })
}
