//! One function for each promise of `Stock`.

#![allow(missing_docs, reason = "a scenario's name is its description")]

use std::{collections::HashSet, time::Duration};

use tokio::time::sleep;
use tower_weir_stock::{
    Restocked,
    StockError::{InvalidBuyer, InvalidHold, InvalidRestockId, NoSuchTicket, SoldOut, ZeroQuantity},
    check::{MAX_BUYER_BYTES, MAX_HOLD, MAX_RESTOCK_ID_BYTES, MIN_HOLD},
};

use super::{Clock, Outcome, Site, assert_restock_refused};

/// On a real clock, a few calls have to fit into this even on a busy machine.
const HOLD: Duration = Duration::from_secs(3);

pub async fn sells_exactly_the_total(site: &impl Site) -> Outcome {
    for total in [0, 1, 20] {
        let stock = site.open(total).await;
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

pub async fn buyer_gets_the_same_ticket_even_when_sold_out(site: &impl Site) -> Outcome {
    let stock = site.open(5).await;
    let ticket = stock.claim("ada", 2).await?;
    assert_eq!(stock.claim("ada", 3).await?, ticket);
    stock.claim("bo", 3).await?;
    assert_eq!(stock.claim("ada", 2).await?, ticket);
    assert_eq!(stock.ticket("ada").await?, Some(ticket));
    Ok(())
}

pub async fn quantity_is_all_or_none(site: &impl Site) -> Outcome {
    let stock = site.open(3).await;
    assert_eq!(stock.claim("ada", 4).await, Err(SoldOut { left: 3 }));
    assert_eq!(stock.hold("ada", u64::MAX, HOLD).await, Err(SoldOut { left: 3 }));
    assert_eq!(stock.claim("ada", 3).await?.quantity(), 3);
    Ok(())
}

pub async fn second_release_returns_nothing(site: &impl Site) -> Outcome {
    let stock = site.open(4).await;
    let ticket = stock.claim("ada", 2).await?;
    stock.claim("bo", 2).await?;
    assert!(stock.release("ada", ticket.number()).await?);
    assert!(!stock.release("ada", ticket.number()).await?);
    assert_eq!(stock.left().await?, 2);
    Ok(())
}

pub async fn stale_number_cannot_touch_the_next_ticket(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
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

pub async fn one_buyer_cannot_use_the_number_of_another(site: &impl Site) -> Outcome {
    let stock = site.open(2).await;
    let number = stock.hold("ada", 1, HOLD).await?.number();
    stock.hold("Ada", 1, HOLD).await?;
    assert_eq!(stock.confirm("Ada", number).await, Err(NoSuchTicket));
    assert!(!stock.release("Ada", number).await?);
    assert_eq!(stock.left().await?, 0);
    Ok(())
}

pub async fn hold_expires_at_its_first_deadline(site: &impl Site) -> Outcome {
    let stock = site.open(2).await;
    let first = stock.hold("ada", 2, HOLD).await?;
    let rest = if site.clock() == Clock::Paused { MIN_HOLD } else { HOLD * 9 / 10 };
    sleep(HOLD - rest).await;
    let again = stock.hold("ada", 2, HOLD).await?;
    assert_eq!(again.number(), first.number());
    match site.clock() {
        Clock::Paused => assert_eq!(again.expires_in(), Some(rest)),
        Clock::Real => assert!(again.expires_in().is_some_and(|time| time <= rest), "{again:?}"),
    }
    assert_eq!(stock.left().await?, 0);
    sleep(rest).await;
    assert_eq!(stock.left().await?, 2);
    assert_eq!(stock.ticket("ada").await?, None);
    Ok(())
}

pub async fn confirmed_hold_never_expires(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
    let number = stock.hold("ada", 1, HOLD).await?.number();
    let sold = stock.confirm("ada", number).await?;
    assert_eq!((sold.number(), sold.expires_in()), (number, None));
    sleep(HOLD).await;
    assert_eq!(stock.claim("bo", 1).await, Err(SoldOut { left: 0 }));
    assert_eq!(stock.confirm("ada", number).await?, sold);
    Ok(())
}

pub async fn confirm_after_expiry_fails_though_the_item_is_unsold(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
    let number = stock.hold("ada", 1, HOLD).await?.number();
    sleep(HOLD).await;
    assert_eq!(stock.confirm("ada", number).await, Err(NoSuchTicket));
    assert_ne!(stock.claim("bo", 1).await?.number(), number);
    Ok(())
}

pub async fn claim_confirms_a_hold_and_hold_leaves_a_sale_alone(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
    let number = stock.hold("ada", 1, HOLD).await?.number();
    let sold = stock.claim("ada", 1).await?;
    assert_eq!((sold.number(), sold.expires_in()), (number, None));
    assert_eq!(stock.hold("ada", 1, HOLD).await?, sold);
    sleep(HOLD).await;
    assert_eq!(stock.left().await?, 0);
    Ok(())
}

pub async fn released_hold_does_not_come_back_again_at_its_deadline(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
    let number = stock.hold("ada", 1, HOLD).await?.number();
    assert!(stock.release("ada", number).await?);
    let sold = stock.claim("ada", 1).await?;
    sleep(HOLD).await;
    assert_eq!((stock.left().await?, stock.ticket("ada").await?), (0, Some(sold)));
    Ok(())
}

pub async fn bad_input_is_refused_and_changes_nothing(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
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

pub async fn values_at_the_limits_work(site: &impl Site) -> Outcome {
    let total = site.max_total();
    let stock = site.open(total).await;
    let buyer = "é\0\n".repeat(MAX_BUYER_BYTES / 4);
    let ticket = stock.hold(&buyer, total, MAX_HOLD).await?;
    assert_eq!((ticket.quantity(), ticket.expires_in()), (total, Some(MAX_HOLD)));
    assert_eq!(stock.left().await?, 0);
    match site.clock() {
        Clock::Paused => sleep(MAX_HOLD).await,
        Clock::Real => assert!(stock.release(&buyer, ticket.number()).await?),
    }
    assert_eq!(stock.left().await?, total);
    Ok(())
}

pub async fn restock_reopens_a_sold_out_sale_with_new_numbers(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
    let first = stock.claim("ada", 1).await?;
    assert_eq!(stock.claim("0", 1).await, Err(SoldOut { left: 0 }));

    assert_eq!(stock.restock("delivery", 20).await?, Restocked::new(21, false));
    assert_eq!((stock.total(), stock.left().await?), (21, 20));
    let mut numbers = HashSet::from([first.number()]);
    for buyer in 0..20 {
        assert!(numbers.insert(stock.claim(&buyer.to_string(), 1).await?.number()));
    }
    assert_eq!(stock.claim("late", 1).await, Err(SoldOut { left: 0 }));
    assert_eq!(stock.claim("ada", 1).await?, first);
    Ok(())
}

pub async fn repeated_restock_adds_nothing_even_after_its_items_are_sold(site: &impl Site) -> Outcome {
    let stock = site.open(0).await;
    stock.restock("ada", 2).await?;
    assert_eq!(stock.restock("ada", 2).await?, Restocked::new(2, true));
    // A buyer may have the same id as a restock.
    stock.claim("ada", 2).await?;
    assert_eq!(stock.restock("another", 3).await?, Restocked::new(5, false));
    assert_eq!(stock.restock("ada", 2).await?, Restocked::new(5, true));
    assert_restock_refused(stock.restock("ada", 7).await, "was for 2 items, not 7");
    assert_eq!((stock.left().await?, stock.total()), (3, 5));
    Ok(())
}

pub async fn bad_restock_is_refused_and_leaves_its_id_free(site: &impl Site) -> Outcome {
    let stock = site.open(1).await;
    for bytes in [0, MAX_RESTOCK_ID_BYTES + 1] {
        assert_eq!(stock.restock(&"x".repeat(bytes), 1).await, Err(InvalidRestockId { bytes }));
    }
    let id = "é\0\n".repeat(MAX_RESTOCK_ID_BYTES / 4);
    assert_eq!(stock.restock(&id, 0).await, Err(ZeroQuantity));
    assert_restock_refused(stock.restock(&id, u64::MAX).await, "has room for");
    assert_eq!(stock.restock(&id, 1).await?, Restocked::new(2, false));
    Ok(())
}

pub async fn restocks_stop_at_the_largest_total(site: &impl Site) -> Outcome {
    let total = site.max_total();
    let stock = site.open(5).await;
    let ticket = stock.claim("ada", 5).await?;
    stock.restock("most", total - 7).await?;
    assert_restock_refused(stock.restock("rest", 3).await, "room for 2 more items");
    assert_eq!(stock.restock("rest", 2).await?, Restocked::new(total, false));
    assert_eq!(stock.restock("rest", 2).await?, Restocked::new(total, true));
    // Sold items count towards the limit, since they can come back.
    assert!(stock.release("ada", ticket.number()).await?);
    assert_eq!(stock.claim("bo", total).await?.quantity(), total);
    Ok(())
}
