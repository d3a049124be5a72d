//! One phase of the demo. It ends on what is seen rather than by the clock, so a slow machine only makes it longer.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use futures_util::future::{try_join, try_join_all};
use serde_json::Value;
use tokio::time::sleep;
use tower::BoxError;
use tower_weir_backlog::Backlog;

use super::client::{Client, Read, Source};
use crate::database::{Database, REVIEWED_PRODUCTS, Review};

/// A phase has settled after this many rounds have gone as it expects.
const GOOD_ROUNDS: usize = 30;
const ROUND_GAP: Duration = Duration::from_millis(40);
const LONGEST_PHASE: Duration = Duration::from_secs(20);
/// The product that customers post their reviews of.
const NEW_PRODUCT: u64 = 0;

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
    /// Each review that was posted, and the answer.
    pub(super) posts: Vec<(String, StatusCode)>,
    /// How many stored reviews reached the database.
    pub(super) caught_up: u64,
    pub(super) database_reads: u64,
    /// For each checkout, whether it went through.
    pub(super) checkouts: Vec<bool>,
}

pub(super) struct Stage {
    client: Client,
    database: Arc<Database>,
    backlog: Backlog<Review>,
    newest_product: Cell<u64>,
}

impl Stage {
    pub(super) fn new(client: Client, database: Arc<Database>, backlog: Backlog<Review>) -> Self {
        Self { client, database, backlog, newest_product: Cell::new(*REVIEWED_PRODUCTS.end()) }
    }

    pub(super) async fn play(&self, phase: Phase) -> Result<Record, BoxError> {
        let replayed_before = self.backlog.stats().replayed;
        self.client.steer_database(phase.database).await?;
        let (reads_before, is_over, mut posts) = (self.database.reads(), Cell::new(false), Vec::new());
        let reading = async {
            let outcome = self.browse_until_settled(phase, &mut posts).await;
            is_over.set(true);
            outcome
        };
        let paying = try_join_all((0..phase.payers).map(|_| self.pay_until(&is_over)));
        let ((reads, has_settled), checkouts) = try_join(reading, paying).await?;
        let database_reads = self.database.reads() - reads_before;
        let caught_up = self.backlog.stats().replayed - replayed_before;
        Ok(Record { phase, has_settled, reads, posts, caught_up, database_reads, checkouts: checkouts.concat() })
    }

    /// The posted reviews, as the shop now lists them.
    pub(super) async fn posted_reviews(&self) -> Result<Vec<Value>, BoxError> {
        Ok(serde_json::from_slice(&self.client.read(NEW_PRODUCT).await?.body)?)
    }

    async fn pay_until(&self, is_over: &Cell<bool>) -> Result<Vec<bool>, BoxError> {
        let mut checkouts = Vec::new();
        while !is_over.get() {
            checkouts.push(self.client.check_out().await?);
        }
        Ok(checkouts)
    }

    /// Each round reads the popular products, and one that nobody has read before. Then it posts a review.
    async fn browse_until_settled(
        &self,
        phase: Phase,
        posts: &mut Vec<(String, StatusCode)>,
    ) -> Result<(Vec<Read>, bool), BoxError> {
        let expected = |product| match (phase.degrades, REVIEWED_PRODUCTS.contains(&product)) {
            (false, _) => Source::Fresh,
            (true, true) => Source::Stale,
            (true, false) => Source::Fallback,
        };
        let (start, mut reads, mut good_rounds) = (Instant::now(), Vec::new(), 0);
        while good_rounds < GOOD_ROUNDS && start.elapsed() < LONGEST_PHASE {
            self.newest_product.update(|product| product + 1);
            let products = REVIEWED_PRODUCTS.chain([self.newest_product.get()]);
            let reads_before = self.database.reads();
            let round = try_join_all(products.map(|product| self.client.read(product))).await?;
            let was_spared = self.database.reads() == reads_before;
            let text = format!("Review {} of the phase {:?}", posts.len() + 1, phase.name);
            let status = self.client.post(NEW_PRODUCT, &text).await?;
            posts.push((text, status));
            if was_spared == phase.degrades
                && (status == StatusCode::ACCEPTED) == phase.degrades
                && round.iter().all(|read| read.source == expected(read.product))
            {
                good_rounds += 1;
            }
            reads.extend(round);
            sleep(ROUND_GAP).await;
        }
        Ok((reads, good_rounds == GOOD_ROUNDS))
    }
}
