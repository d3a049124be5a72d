use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::time::sleep;
use tower_weir_stock::{
    Stock,
    StockError::{self, InvalidBuyer, InvalidHold, NoSuchTicket, SoldOut, ZeroQuantity},
    check::{MAX_BUYER_BYTES, MAX_HOLD, MIN_HOLD},
};

type Open = fn(u64) -> Arc<dyn Stock>;
pub(crate) type Outcome = Result<(), StockError>;

const HOLD: Duration = Duration::from_secs(2);

pub(crate) async fn sells_exactly_the_total(open: Open) -> Outcome {
    for total in [0, 1, 20] {
        let stock = open(total);
        let mut numbers = HashSet::new();
        for buyer in 0..total {
            assert!(numbers.insert(stock.claim(&buyer.to_string(), 1).await?.number()));
        }
        assert_eq!(stock.claim("late", 1).await, Err(SoldOut { left: 0 }));
        assert_eq!(stock.ticket("late").await?, None);
        assert_eq!((stock.total(), stock.left().await?), (total, 0));
    }
    Ok(())
}

pub(crate) async fn buyer_gets_the_same_ticket_even_when_sold_out(open: Open) -> Outcome {
    let stock = open(5);
    let ticket = stock.claim("ada", 2).await?;
    assert_eq!(stock.claim("ada", 3).await?, ticket);
    stock.claim("bo", 3).await?;
    assert_eq!(stock.claim("ada", 2).await?, ticket);
    assert_eq!(stock.ticket("ada").await?, Some(ticket));
    Ok(())
}

pub(crate) async fn quantity_is_all_or_none(open: Open) -> Outcome {
    let stock = open(3);
    assert_eq!(stock.claim("ada", 4).await, Err(SoldOut { left: 3 }));
    assert_eq!(stock.hold("ada", u64::MAX, HOLD).await, Err(SoldOut { left: 3 }));
    assert_eq!(stock.claim("ada", 3).await?.quantity(), 3);
    Ok(())
}

pub(crate) async fn second_release_returns_nothing(open: Open) -> Outcome {
    let stock = open(4);
    let ticket = stock.claim("ada", 2).await?;
    stock.claim("bo", 2).await?;
    assert!(stock.release("ada", ticket.number()).await?);
    assert!(!stock.release("ada", ticket.number()).await?);
    assert_eq!(stock.left().await?, 2);
    Ok(())
}

pub(crate) async fn stale_number_cannot_touch_the_next_ticket(open: Open) -> Outcome {
    let stock = open(1);
    let released = stock.claim("ada", 1).await?.number();
    stock.release("ada", released).await?;
    let expired = stock.hold("ada", 1, HOLD).await?.number();
    sleep(HOLD).await;
    stock.hold("ada", 1, HOLD).await?;
    for stale in [released, expired] {
        assert!(!stock.release("ada", stale).await?);
        assert_eq!(stock.confirm("ada", stale).await, Err(NoSuchTicket));
    }
    assert_eq!(stock.left().await?, 0);
    Ok(())
}

pub(crate) async fn one_buyer_cannot_use_the_number_of_another(open: Open) -> Outcome {
    let stock = open(2);
    let number = stock.hold("ada", 1, HOLD).await?.number();
    stock.hold("Ada", 1, HOLD).await?;
    assert_eq!(stock.confirm("Ada", number).await, Err(NoSuchTicket));
    assert!(!stock.release("Ada", number).await?);
    assert_eq!(stock.left().await?, 0);
    Ok(())
}

pub(crate) async fn hold_expires_at_its_first_deadline(open: Open) -> Outcome {
    let stock = open(2);
    let first = stock.hold("ada", 2, HOLD).await?;
    sleep(HOLD - MIN_HOLD).await;
    let again = stock.hold("ada", 2, HOLD).await?;
    assert_eq!((again.number(), again.expires_in()), (first.number(), Some(MIN_HOLD)));
    assert_eq!(stock.left().await?, 0);
    sleep(MIN_HOLD).await;
    assert_eq!(stock.left().await?, 2);
    assert_eq!(stock.ticket("ada").await?, None);
    Ok(())
}

pub(crate) async fn confirmed_hold_never_expires(open: Open) -> Outcome {
    let stock = open(1);
    let number = stock.hold("ada", 1, HOLD).await?.number();
    let sold = stock.confirm("ada", number).await?;
    assert_eq!((sold.number(), sold.expires_in()), (number, None));
    sleep(HOLD).await;
    assert_eq!(stock.claim("bo", 1).await, Err(SoldOut { left: 0 }));
    assert_eq!(stock.confirm("ada", number).await?, sold);
    Ok(())
}

pub(crate) async fn confirm_after_expiry_fails_though_the_item_is_unsold(open: Open) -> Outcome {
    let stock = open(1);
    let number = stock.hold("ada", 1, HOLD).await?.number();
    sleep(HOLD).await;
    assert_eq!(stock.confirm("ada", number).await, Err(NoSuchTicket));
    assert_ne!(stock.claim("bo", 1).await?.number(), number);
    Ok(())
}

pub(crate) async fn claim_confirms_a_hold_and_hold_leaves_a_sale_alone(open: Open) -> Outcome {
    let stock = open(1);
    let number = stock.hold("ada", 1, HOLD).await?.number();
    let sold = stock.claim("ada", 1).await?;
    assert_eq!((sold.number(), sold.expires_in()), (number, None));
    assert_eq!(stock.hold("ada", 1, HOLD).await?, sold);
    sleep(HOLD).await;
    assert_eq!(stock.left().await?, 0);
    Ok(())
}

pub(crate) async fn released_hold_does_not_come_back_again_at_its_deadline(open: Open) -> Outcome {
    let stock = open(1);
    let number = stock.hold("ada", 1, HOLD).await?.number();
    assert!(stock.release("ada", number).await?);
    let sold = stock.claim("ada", 1).await?;
    sleep(HOLD).await;
    assert_eq!((stock.left().await?, stock.ticket("ada").await?), (0, Some(sold)));
    Ok(())
}

pub(crate) async fn bad_input_is_refused_and_changes_nothing(open: Open) -> Outcome {
    let stock = open(1);
    for bytes in [0, MAX_BUYER_BYTES + 1] {
        let (buyer, refusal) = ("x".repeat(bytes), Some(InvalidBuyer { bytes }));
        assert_eq!(stock.claim(&buyer, 1).await.err(), refusal);
        assert_eq!(stock.hold(&buyer, 1, HOLD).await.err(), refusal);
        assert_eq!(stock.confirm(&buyer, 1).await.err(), refusal);
        assert_eq!(stock.release(&buyer, 1).await.err(), refusal);
        assert_eq!(stock.ticket(&buyer).await.err(), refusal);
    }
    assert_eq!(stock.claim("ada", 0).await, Err(ZeroQuantity));
    assert_eq!(stock.hold("ada", 0, HOLD).await, Err(ZeroQuantity));
    for time in [Duration::ZERO, MIN_HOLD / 2, MAX_HOLD + MIN_HOLD, Duration::MAX] {
        assert_eq!(stock.hold("ada", 1, time).await, Err(InvalidHold { time }));
    }
    assert_eq!((stock.left().await?, stock.ticket("ada").await?), (1, None));
    Ok(())
}

pub(crate) async fn values_at_the_limits_work(open: Open) -> Outcome {
    let stock = open(u64::MAX);
    let buyer = "é\0\n".repeat(MAX_BUYER_BYTES / 4);
    assert_eq!(stock.hold(&buyer, u64::MAX, MAX_HOLD).await?.expires_in(), Some(MAX_HOLD));
    assert_eq!(stock.left().await?, 0);
    sleep(MAX_HOLD).await;
    assert_eq!(stock.left().await?, u64::MAX);
    Ok(())
}
