//! The tickets as the buyers saw them.

use std::collections::{HashMap, HashSet};

use super::visit::{Fate, StockLevel};
use crate::Outcome;

#[derive(Default)]
pub(super) struct Ledger {
    tickets: HashMap<String, u64>,
    numbers: HashSet<u64>,
    /// Who hung up while there was stock, and so may hold a ticket that they never saw.
    unsure: HashSet<String>,
    is_sold_out: bool,
}

impl Ledger {
    /// Takes what happened in one wave, in any order.
    pub(super) fn record<'a>(&mut self, fates: impl IntoIterator<Item = (&'a str, Fate)>) -> Outcome {
        let had_stock = !self.is_sold_out;
        for (buyer, fate) in fates {
            match fate {
                Fate::Ticket(number) => self.record_ticket(buyer, number)?,
                Fate::SoldOut => self.is_sold_out = true,
                Fate::LeftWaiting | Fate::LeftUnread if had_stock => _ = self.unsure.insert(buyer.into()),
                _ => {}
            }
        }
        Ok(())
    }

    fn record_ticket(&mut self, buyer: &str, number: u64) -> Outcome {
        match self.tickets.insert(buyer.into(), number) {
            Some(earlier) if earlier != number => Err(format!("{buyer} got tickets {earlier} and {number}").into()),
            None if !self.numbers.insert(number) => Err(format!("ticket {number} was sold twice").into()),
            _ => Ok(()),
        }
    }

    pub(super) fn is_sold_out(&self) -> bool {
        self.is_sold_out
    }

    pub(super) fn sold(&self) -> u64 {
        self.numbers.len() as u64
    }

    pub(super) fn take_unsure(&mut self) -> Vec<String> {
        self.unsure.drain().collect()
    }

    pub(super) fn check_against(&self, StockLevel { total, left }: StockLevel) -> Outcome {
        match self.sold().checked_add(left) == Some(total) {
            true => Ok(()),
            false => Err(format!("buyers hold {} tickets, but {left} of {total} are left", self.sold()).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_has_one_buyer_and_a_buyer_one_ticket() {
        let after_ada =
            |buyer, number| Ledger::default().record([("ada", Fate::Ticket(1)), (buyer, Fate::Ticket(number))]);
        assert!(after_ada("ada", 1).is_ok() && after_ada("bo", 2).is_ok());
        assert!(after_ada("ada", 2).is_err() && after_ada("bo", 1).is_err());
    }

    #[test]
    fn an_item_that_nobody_holds_is_noticed() {
        let mut ledger = Ledger::default();
        ledger.record([("ada", Fate::Ticket(1))]).unwrap();
        assert!(ledger.check_against(StockLevel { total: 5, left: 4 }).is_ok());
        assert!(ledger.check_against(StockLevel { total: 5, left: 3 }).is_err());
    }
}
