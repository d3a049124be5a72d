//! Questions to a rate limiter that may have a store.

use futures_util::future::join_all;
use tower_weir::{RateLimiter, Reason};

/// Whether `cost` passes now. Any refusal but the quota's own is a panic.
pub async fn fits(limiter: &RateLimiter, key: &str, cost: u64) -> bool {
    let outcome = limiter.try_acquire_async(key, cost).await;
    outcome.inspect_err(|refusal| assert_eq!(refusal.reason(), Reason::RateExceeded)).is_ok()
}

/// How many of `tries` requests pass, when all are sent at once.
pub async fn passes(limiter: &RateLimiter, key: &str, tries: usize) -> usize {
    join_all((0..tries).map(|_| fits(limiter, key, 1))).await.into_iter().filter(|&passed| passed).count()
}

/// What is left of each quota.
pub async fn left(limiter: &RateLimiter, key: &str) -> Vec<u64> {
    limiter.status_async(key).await.expect("a store that answers").iter().map(|status| status.remaining).collect()
}
