//! Memory follows the stock, not the crowd. One test only, since the allocator counts for the whole process.

use std::{alloc::System, fmt::Write, time::Duration};

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower_weir_stock::{MemoryStock, Stock, StockError};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::test(start_paused = true)]
async fn buyers_without_a_ticket_leave_nothing_behind() {
    let stock: &dyn Stock = &MemoryStock::new(100_000);
    let mut buyer = String::with_capacity(16);
    let mut next_buyer = 0_u32..;
    let mut rename = |buyer: &mut String| {
        buyer.clear();
        write!(buyer, "{}", next_buyer.next().unwrap()).unwrap();
    };

    // One ticket at a time, ended by release and by expiry in turn.
    let churn = Region::new(ALLOCATOR);
    for turn in 0..20_000 {
        rename(&mut buyer);
        let (released, expired) = (Duration::from_secs(3600), Duration::from_millis(1));
        if turn % 2 == 0 {
            let number = stock.hold(&buyer, 1, released).await.unwrap().number();
            stock.release(&buyer, number).await.unwrap();
        } else {
            stock.hold(&buyer, 1, expired).await.unwrap();
            tokio::time::advance(expired).await;
        }
    }
    let change = churn.change();
    assert!(change.bytes_allocated < change.bytes_deallocated + 16_384, "{change:?}");

    for _ in 0..100_000 {
        rename(&mut buyer);
        stock.claim(&buyer, 1).await.unwrap();
    }
    let sold_out = Region::new(ALLOCATOR);
    for _ in 100_000..3_000_000 {
        rename(&mut buyer);
        assert_eq!(stock.claim(&buyer, 1).await, Err(StockError::SoldOut { left: 0 }));
    }
    // Not 0: the test harness's own thread may allocate meanwhile.
    assert!(sold_out.change().bytes_allocated < 16_384, "{:?}", sold_out.change());
}
