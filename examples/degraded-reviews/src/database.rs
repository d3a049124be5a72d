//! A STAND-IN for a reviews database, which can be made slow or taken down. It lives in memory.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::sleep;
use tower_weir_backlog::JobId;

/// The products that have reviews from the start.
pub(crate) const REVIEWED_PRODUCTS: RangeInclusive<u64> = 1..=8;

#[derive(Clone, Copy)]
pub(crate) enum Health {
    Healthy,
    Slow,
    Down,
}

impl FromStr for Health {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "healthy" => Ok(Self::Healthy),
            "slow" => Ok(Self::Slow),
            "down" => Ok(Self::Down),
            _ => Err("the body must be healthy, slow or down"),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Review {
    pub(crate) product: String,
    pub(crate) text: String,
}

pub(crate) struct Unreachable;

pub(crate) struct Database {
    reviews: Mutex<HashMap<String, Vec<String>>>,
    inserted: Mutex<HashSet<JobId>>,
    health: Mutex<Health>,
    reads: AtomicU64,
}

impl Database {
    pub(crate) fn new() -> Self {
        let reviews = REVIEWED_PRODUCTS.map(|id| {
            (id.to_string(), vec![format!("Product {id} does what it says."), "Came a day early.".to_owned()])
        });
        Self {
            reviews: Mutex::new(reviews.collect()),
            inserted: Mutex::default(),
            health: Mutex::new(Health::Healthy),
            reads: AtomicU64::new(0),
        }
    }

    pub(crate) async fn reviews(&self, product: &str) -> Result<Vec<String>, Unreachable> {
        self.reads.fetch_add(1, Relaxed);
        self.round_trip().await?;
        Ok(self.reviews.lock().await.get(product).cloned().unwrap_or_default())
    }

    /// Does nothing for an `id` that it has seen, as `INSERT ... ON CONFLICT DO NOTHING` would.
    pub(crate) async fn insert(&self, id: JobId, review: Review) -> Result<(), Unreachable> {
        self.round_trip().await?;
        let mut reviews = self.reviews.lock().await;
        if self.inserted.lock().await.insert(id) {
            reviews.entry(review.product).or_default().push(review.text);
        }
        Ok(())
    }

    pub(crate) async fn set_health(&self, health: Health) {
        *self.health.lock().await = health;
    }

    /// How often it has been read, with or without success.
    pub(crate) fn reads(&self) -> u64 {
        self.reads.load(Relaxed)
    }

    async fn round_trip(&self) -> Result<(), Unreachable> {
        let delay = match *self.health.lock().await {
            Health::Healthy => Duration::from_millis(5),
            Health::Slow => Duration::from_secs(3),
            Health::Down => return Err(Unreachable),
        };
        sleep(delay).await;
        Ok(())
    }
}
