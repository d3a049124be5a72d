//! `MemoryStock::take`, beside named buyers.

use std::time::Duration;

use tower_weir_stock::{MemoryStock, Stock, StockError};

#[test]
fn take_is_all_or_none_and_needs_no_runtime() {
    let stock = MemoryStock::new(3);
    assert_eq!(stock.take(0).err(), Some(StockError::ZeroQuantity));
    assert_eq!(stock.take(u64::MAX).err(), Some(StockError::SoldOut { left: 3 }));
    stock.take(2).unwrap();
    assert_eq!(stock.take(2).err(), Some(StockError::SoldOut { left: 1 }));
}

#[tokio::test(start_paused = true)]
async fn expired_hold_is_on_sale_for_anonymous_buyers() {
    let (stock, time) = (MemoryStock::new(3), Duration::from_secs(5));
    stock.hold("ada", 2, time).await.unwrap();
    assert_eq!(stock.take(3).err(), Some(StockError::SoldOut { left: 1 }));
    tokio::time::advance(time).await;
    let all = stock.take(3).unwrap();
    assert_eq!(stock.claim("ada", 1).await, Err(StockError::SoldOut { left: 0 }));
    all.release();
    assert_eq!(stock.left().await, Ok(3));
}
