//! The shelf, the copy of the next expiry and the total, as two buyers race.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::MemoryStock;
use crate::Stock;

const HOLD: Duration = Duration::from_secs(60);
const INTERRUPTIONS: usize = 4;

/// What a buyer does, and how many items that gets.
type Buyer = fn(&MemoryStock) -> u64;

fn now<T>(reply: impl Future<Output = T>) -> Option<T> {
    match pin!(reply).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => Some(answer),
        Poll::Pending => None,
    }
}

fn takes(stock: &MemoryStock, quantity: u64) -> u64 {
    stock.take(quantity).map_or(0, |taken| taken.quantity)
}

fn claims(stock: &MemoryStock, buyer: &str) -> u64 {
    now(stock.claim(buyer, 1)).unwrap().map_or(0, |ticket| ticket.quantity())
}

/// Checks that the two get `together` items, and leave `left`.
fn check(open: fn() -> MemoryStock, [first, second]: [Buyer; 2], together: u64, left: u64) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (_clock, executions) = (runtime.enter(), Arc::new(AtomicUsize::new(0)));
    let (mut loom, counted) = (loom::model::Builder::new(), executions.clone());
    loom.preemption_bound.get_or_insert(INTERRUPTIONS);
    loom.check(move || {
        counted.fetch_add(1, SeqCst);
        let stock = Arc::new(open());
        let shared = stock.clone();
        let other = loom::thread::spawn(move || second(&shared));
        assert_eq!(first(&stock) + other.join().unwrap(), together);
        assert_eq!(now(stock.left()), Some(Ok(left)));
    });
    println!("{} executions", executions.load(SeqCst));
}

fn all_held_until_just_now() -> MemoryStock {
    let stock = MemoryStock::new(2);
    now(stock.hold("gone", 2, HOLD)).unwrap().unwrap();
    now(tokio::time::advance(HOLD));
    stock
}

#[test]
fn a_named_and_a_nameless_buyer_share_the_last_item() {
    check(|| MemoryStock::new(1), [|stock| takes(stock, 1), |stock| claims(stock, "ada")], 1, 0);
}

#[test]
fn an_order_that_is_too_large_does_not_turn_a_small_one_away() {
    check(|| MemoryStock::new(2), [|stock| takes(stock, 3), |stock| takes(stock, 1)], 1, 1);
}

#[test]
fn both_clicks_of_one_buyer_get_the_ticket_for_the_last_item() {
    check(|| MemoryStock::new(1), [|stock| claims(stock, "ada"); 2], 2, 0);
}

#[test]
fn nobody_hears_sold_out_while_another_collects_an_expired_hold() {
    check(all_held_until_just_now, [|stock| takes(stock, 1); 2], 2, 0);
}

#[test]
fn whoever_finds_no_hold_overdue_counts_its_items_as_on_sale() {
    check(all_held_until_just_now, [|stock| now(stock.left()).unwrap().unwrap(); 2], 4, 2);
}

fn restocks_and_takes(stock: &MemoryStock, id: &str) -> u64 {
    now(stock.restock(id, 3)).unwrap().unwrap();
    takes(stock, 1)
}

#[test]
fn both_copies_of_a_restock_return_with_its_items_on_sale_once() {
    check(|| MemoryStock::new(0), [|stock| restocks_and_takes(stock, "a"); 2], 2, 1);
}

#[test]
fn two_restocks_both_count() {
    check(
        || MemoryStock::new(0),
        [|stock| restocks_and_takes(stock, "a"), |stock| restocks_and_takes(stock, "b")],
        2,
        4,
    );
}

#[test]
fn nobody_counts_more_on_sale_than_the_total_during_a_restock() {
    let surplus: Buyer = |stock| now(stock.left()).unwrap().unwrap().saturating_sub(stock.total());
    check(|| MemoryStock::new(0), [|stock| restocks_and_takes(stock, "a"), surplus], 1, 2);
}
