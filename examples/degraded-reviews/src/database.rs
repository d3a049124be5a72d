//! A STAND-IN for a reviews database, which can be made slow or taken down.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::sleep;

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

pub(crate) struct Unreachable;

pub(crate) struct Database {
    reviews: Mutex<HashMap<String, Vec<String>>>,
    health: Mutex<Health>,
    calls: AtomicU64,
}

impl Database {
    pub(crate) fn new() -> Self {
        let reviews = REVIEWED_PRODUCTS.map(|id| {
            (id.to_string(), vec![format!("Product {id} does what it says."), "Came a day early.".to_owned()])
        });
        Self { reviews: Mutex::new(reviews.collect()), health: Mutex::new(Health::Healthy), calls: AtomicU64::new(0) }
    }

    pub(crate) async fn reviews(&self, product: &str) -> Result<Vec<String>, Unreachable> {
        self.round_trip().await?;
        Ok(self.reviews.lock().await.get(product).cloned().unwrap_or_default())
    }

    pub(crate) async fn set_health(&self, health: Health) {
        *self.health.lock().await = health;
    }

    /// How often it has been called, with or without success.
    pub(crate) fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    async fn round_trip(&self) -> Result<(), Unreachable> {
        self.calls.fetch_add(1, Relaxed);
        let delay = match *self.health.lock().await {
            Health::Healthy => Duration::from_millis(5),
            Health::Slow => Duration::from_secs(3),
            Health::Down => return Err(Unreachable),
        };
        sleep(delay).await;
        Ok(())
    }
}
