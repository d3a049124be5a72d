//! A waiting room: who wins a sale behind it, what its line holds, and what a poll costs.

mod crowd;
mod doors;
pub(crate) mod memory;
mod poll;
mod visit;

use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;

const SHARE: Unit = Unit { name: "% of winners who came first", higher_is_better: true };

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.heading("Answering someone who must wait, beside a rate limit's refusal");
    poll::run(cases)?;
    cases.heading("Three million waiting, beside a record of each");
    memory::run(cases)?;
    // Last, since tokio's clock is slower in the whole process once any runtime has paused it.
    cases.heading("Three million buyers and 100,000 items on ten instances, beside governor at the same rate");
    cases.case("sale_3m", SHARE, || {
        let sale = crowd::Sale::THREE_MILLION;
        Ok([sale.run(|| doors::Rooms::new(&sale))?, sale.run(|| doors::Limiter::new(&sale))?])
    })
}

#[test]
fn sale_of_any_size_goes_to_those_who_came_first() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (rate, instances) = (random.u32(10..50), random.usize(2..11));
        let items = rate * random.u32(50..100);
        let sale = crowd::Sale { buyers: items * random.u32(3..6), items, rate, instances, seed };
        let share = sale.run(|| doors::Rooms::new(&sale)).unwrap();
        assert!(share >= 99.0, "{share} in {sale:?}");
    }
}
