//! One phase of the demo. It ends on what is seen rather than by the clock, so a slow machine only makes it longer.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{try_join, try_join_all};
use tokio::time::sleep;
use tower::BoxError;

use super::client::{Client, Read, Source};
use crate::database::{Database, REVIEWED_PRODUCTS};

/// A phase has settled after this many rounds of reads have gone as it expects.
const GOOD_ROUNDS: usize = 30;
const ROUND_GAP: Duration = Duration::from_millis(40);
const LONGEST_PHASE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub(super) name: &'static str,
    pub(super) database: &'static str,
    /// How many customers are checking out at any moment.
    pub(super) payers: usize,
    /// Whether reviews should come from somewhere other than the database.
    pub(super) degrades: bool,
}

pub(super) struct Record {
    pub(super) phase: Phase,
    pub(super) has_settled: bool,
    pub(super) reads: Vec<Read>,
    pub(super) database_calls: u64,
    /// For each checkout, whether it went through.
    pub(super) checkouts: Vec<bool>,
}

pub(super) struct Stage {
    client: Client,
    database: Arc<Database>,
    newest_product: Cell<u64>,
}

impl Stage {
    pub(super) fn new(client: Client, database: Arc<Database>) -> Self {
        Self { client, database, newest_product: Cell::new(*REVIEWED_PRODUCTS.end()) }
    }

    pub(super) async fn play(&self, phase: Phase) -> Result<Record, BoxError> {
        self.client.steer_database(phase.database).await?;
        let (calls_before, is_over) = (self.database.calls(), Cell::new(false));
        let reading = async {
            let outcome = self.read_until_settled(phase).await;
            is_over.set(true);
            outcome
        };
        let paying = try_join_all((0..phase.payers).map(|_| self.pay_until(&is_over)));
        let ((reads, has_settled), checkouts) = try_join(reading, paying).await?;
        let database_calls = self.database.calls() - calls_before;
        Ok(Record { phase, has_settled, reads, database_calls, checkouts: checkouts.concat() })
    }

    async fn pay_until(&self, is_over: &Cell<bool>) -> Result<Vec<bool>, BoxError> {
        let mut checkouts = Vec::new();
        while !is_over.get() {
            checkouts.push(self.client.check_out().await?);
        }
        Ok(checkouts)
    }

    /// Each round reads the popular products, and one that nobody has read before.
    async fn read_until_settled(&self, phase: Phase) -> Result<(Vec<Read>, bool), BoxError> {
        let expected = |product| match (phase.degrades, REVIEWED_PRODUCTS.contains(&product)) {
            (false, _) => Source::Fresh,
            (true, true) => Source::Stale,
            (true, false) => Source::Fallback,
        };
        let (start, mut reads, mut good_rounds) = (Instant::now(), Vec::new(), 0);
        while good_rounds < GOOD_ROUNDS && start.elapsed() < LONGEST_PHASE {
            self.newest_product.update(|product| product + 1);
            let products = REVIEWED_PRODUCTS.chain([self.newest_product.get()]);
            let calls_before = self.database.calls();
            let round = try_join_all(products.map(|product| self.client.read(product))).await?;
            let was_spared = self.database.calls() == calls_before;
            if was_spared == phase.degrades && round.iter().all(|read| read.source == expected(read.product)) {
                good_rounds += 1;
            }
            reads.extend(round);
            sleep(ROUND_GAP).await;
        }
        Ok((reads, good_rounds == GOOD_ROUNDS))
    }
}
