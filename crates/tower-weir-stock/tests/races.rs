//! Real threads on the real clock. Each assertion holds however they are scheduled.

use std::{
    collections::HashSet,
    pin::Pin,
    sync::Barrier,
    task::{Context, Poll, Waker},
    thread,
};

use tower_weir_stock::{MemoryStock, Stock, StockError, StockFuture, check::MIN_HOLD};

const THREADS: u64 = 4;

fn race<T: Send>(run: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(THREADS as usize);
    let runner = |index| {
        start.wait();
        run(index)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|index| scope.spawn(move || runner(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn answer<T>(mut reply: StockFuture<'_, T>) -> Result<T, StockError> {
    match Pin::new(&mut reply).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => answer,
        Poll::Pending => panic!("a stock in memory answers at once"),
    }
}

fn stocks(count: usize, total: u64) -> Vec<MemoryStock> {
    (0..count).map(|_| MemoryStock::new(total)).collect()
}

#[test]
fn named_and_anonymous_buyers_together_get_exactly_the_total() {
    let stock = MemoryStock::new(100_000);
    let sold = race(|thread| {
        let buy = |turn: &u64| match turn % 4 {
            0 => answer(stock.claim(&format!("{thread}-{turn}"), 1)).is_ok(),
            _ => stock.take(1).is_ok(),
        };
        (0..50_000).filter(buy).count()
    });
    assert_eq!(sold.iter().sum::<usize>(), 100_000);
}

#[test]
fn parallel_requests_of_one_buyer_all_get_the_last_item() {
    let stocks = stocks(20_000, 1);
    let all_agree = race(|_| stocks.iter().all(|stock| answer(stock.claim("ada", 1)).map(|t| t.number()) == Ok(1)));
    assert_eq!(all_agree, [true; THREADS as usize]);
}

#[test]
fn parallel_releases_return_a_ticket_once() {
    let stocks = stocks(20_000, 2);
    for stock in &stocks {
        answer(stock.claim("ada", 2)).unwrap();
    }
    let released = race(|_| stocks.iter().filter(|stock| answer(stock.release("ada", 1)).unwrap()).count());
    assert_eq!(released.iter().sum::<usize>(), stocks.len());
    assert!(stocks.iter().all(|stock| answer(stock.left()) == Ok(2)));
}

#[test]
fn nobody_hears_sold_out_while_another_thread_collects_the_expired_holds() {
    let stocks = stocks(20_000, THREADS);
    for stock in &stocks {
        answer(stock.hold("ada", THREADS, MIN_HOLD)).unwrap();
    }
    thread::sleep(MIN_HOLD);
    let refused = race(|_| stocks.iter().filter(|stock| stock.take(1).is_err()).count());
    assert_eq!(refused, [0; THREADS as usize]);
    assert!(stocks.iter().all(|stock| answer(stock.left()) == Ok(0)));
}

#[test]
fn confirms_racing_expiry_neither_oversell_nor_strand() {
    const TOTAL: u64 = 20_000;
    let stock = MemoryStock::new(TOTAL);
    let outcomes = race(|thread| {
        let mut rng = fastrand::Rng::with_seed(thread);
        let (mut sold, mut numbers, mut holds) = (0, Vec::new(), Vec::new());
        for turn in 0..20_000 {
            let buyer = format!("{thread}-{turn}");
            if let Ok(ticket) = answer(stock.hold(&buyer, rng.u64(1..4), MIN_HOLD)) {
                numbers.push(ticket.number());
                holds.push((buyer, ticket.number()));
            }
            // A hold waits a random number of turns, so some are settled in time and some too late.
            if holds.len() > 100 {
                let (buyer, number) = holds.swap_remove(rng.usize(..holds.len()));
                match rng.u8(..4) {
                    0 => _ = answer(stock.release(&buyer, number)).unwrap(),
                    1 => sold += u64::from(stock.take(1).is_ok()),
                    _ => sold += answer(stock.confirm(&buyer, number)).map_or(0, |ticket| ticket.quantity()),
                }
            }
        }
        (sold, numbers)
    });
    thread::sleep(MIN_HOLD);
    let sold: u64 = outcomes.iter().map(|(sold, _)| sold).sum();
    assert_eq!(sold + answer(stock.left()).unwrap(), TOTAL);
    let mut seen = HashSet::new();
    assert!(outcomes.iter().flat_map(|(_, numbers)| numbers).all(|number| seen.insert(number)));
}

#[test]
fn restocks_that_every_thread_repeats_while_buying_count_once() {
    const RESTOCKS: u64 = 5000;
    let stock = MemoryStock::new(0);
    let outcomes = race(|thread| {
        let round = |id: u64| {
            let is_new = !answer(stock.restock(&id.to_string(), THREADS)).unwrap().is_repeat();
            // Each thread buys one item of each restock that it has seen return, so none may be refused.
            (is_new, answer(stock.claim(&format!("{thread}-{id}"), 1)).unwrap().number())
        };
        (0..RESTOCKS).map(round).collect::<Vec<_>>()
    })
    .concat();
    assert_eq!(outcomes.iter().filter(|(is_new, _)| *is_new).count() as u64, RESTOCKS);
    assert_eq!(outcomes.iter().map(|(_, number)| number).collect::<HashSet<_>>().len(), outcomes.len());
    assert_eq!((stock.total(), answer(stock.left())), (RESTOCKS * THREADS, Ok(0)));
}
