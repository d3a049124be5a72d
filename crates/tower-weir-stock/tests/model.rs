//! Seeded sequences of calls, answered by `MemoryStock` and by a plain list.

use std::time::Duration;

use tower_weir_stock::{MemoryStock, Restocked, Stock, StockError, Ticket};

#[derive(Default)]
struct Model {
    total: u64,
    anonymous: u64,
    issued: u64,
    tickets: Vec<(&'static str, Ticket)>,
    restocks: Vec<(u8, u64)>,
}

impl Model {
    fn left(&self) -> u64 {
        self.total - self.anonymous - self.tickets.iter().map(|(_, ticket)| ticket.quantity()).sum::<u64>()
    }

    fn can_sell(&self, quantity: u64) -> Result<(), StockError> {
        let left = self.left();
        if quantity <= left { Ok(()) } else { Err(StockError::SoldOut { left }) }
    }

    fn ticket(&self, buyer: &str) -> Option<Ticket> {
        self.tickets.iter().find(|(owner, _)| *owner == buyer).map(|&(_, ticket)| ticket)
    }

    fn hold(&mut self, buyer: &'static str, quantity: u64, time: Duration) -> Result<Ticket, StockError> {
        if self.ticket(buyer).is_none() {
            self.can_sell(quantity)?;
            self.issued += 1;
            self.tickets.push((buyer, Ticket::new(self.issued, quantity, Some(time))));
        }
        Ok(self.ticket(buyer).unwrap())
    }

    fn release(&mut self, buyer: &str, number: u64) -> Option<Ticket> {
        let place = self.tickets.iter().position(|(owner, ticket)| *owner == buyer && ticket.number() == number)?;
        Some(self.tickets.remove(place).1)
    }

    fn confirm(&mut self, buyer: &'static str, number: u64) -> Result<Ticket, StockError> {
        let held = self.release(buyer, number).ok_or(StockError::NoSuchTicket)?;
        let sold = Ticket::new(number, held.quantity(), None);
        self.tickets.push((buyer, sold));
        Ok(sold)
    }

    fn restock(&mut self, id: u8, quantity: u64) -> Option<Restocked> {
        if let Some(&(_, first)) = self.restocks.iter().find(|(known, _)| *known == id) {
            return (first == quantity).then(|| Restocked::new(self.total, true));
        }
        self.restocks.push((id, quantity));
        self.total += quantity;
        Some(Restocked::new(self.total, false))
    }

    fn pass(&mut self, time: Duration) {
        for (_, ticket) in &mut self.tickets {
            let expires_in = ticket.expires_in().map(|rest| rest.saturating_sub(time));
            *ticket = Ticket::new(ticket.number(), ticket.quantity(), expires_in);
        }
        self.tickets.retain(|(_, ticket)| ticket.expires_in() != Some(Duration::ZERO));
    }
}

#[tokio::test(start_paused = true)]
async fn every_answer_matches_a_plain_model() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut model = Model { total: rng.u64(0..12), ..Model::default() };
        let stock = MemoryStock::new(model.total);
        let mut taken = Vec::new();
        // `left` is one call among the others: checking it after each step would collect every expired hold.
        for step in 0..300 {
            let at = format!("seed {seed}, step {step}");
            let buyer = rng.choice(["ada", "bo", "cy", "di", "ed"]).unwrap();
            let (quantity, time) = (rng.u64(1..4), Duration::from_millis(rng.u64(1..6)));
            let own_number = model.ticket(buyer).filter(|_| rng.u8(..4) > 0).map(|ticket| ticket.number());
            let number = own_number.unwrap_or_else(|| model.issued.saturating_sub(rng.u64(..4)));
            match rng.u8(..12) {
                0 => {
                    let sold = model.hold(buyer, quantity, time).and_then(|held| model.confirm(buyer, held.number()));
                    assert_eq!(stock.claim(buyer, quantity).await, sold, "{at}");
                }
                1..=3 => assert_eq!(stock.hold(buyer, quantity, time).await, model.hold(buyer, quantity, time), "{at}"),
                4 => assert_eq!(stock.confirm(buyer, number).await, model.confirm(buyer, number), "{at}"),
                5 | 6 => {
                    assert_eq!(stock.release(buyer, number).await, Ok(model.release(buyer, number).is_some()), "{at}");
                }
                7 => assert_eq!(stock.ticket(buyer).await, Ok(model.ticket(buyer)), "{at}"),
                8 if rng.u8(..4) == 0 => {
                    let id = rng.u8(..3);
                    assert_eq!(
                        stock.restock(&id.to_string(), quantity).await.ok(),
                        model.restock(id, quantity),
                        "{at}"
                    );
                }
                8 => assert_eq!((stock.left().await, stock.total()), (Ok(model.left()), model.total), "{at}"),
                9 if rng.bool() => {
                    let answer = stock.take(quantity).map(|items| taken.push((items, quantity)));
                    assert_eq!(answer, model.can_sell(quantity).map(|()| model.anonymous += quantity), "{at}");
                }
                9 => {
                    if let Some((items, quantity)) = taken.pop() {
                        items.release();
                        model.anonymous -= quantity;
                    }
                }
                _ => {
                    tokio::time::advance(time).await;
                    model.pass(time);
                }
            }
        }
        assert_eq!(stock.left().await, Ok(model.left()), "seed {seed}");
    }
}
