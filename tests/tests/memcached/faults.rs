use std::sync::Arc;
use std::time::SystemTime;

use tower_weir::{Quota, Reason};
use tower_weir_memcached::MemcachedLimits;
use weir_tests::MILLISECOND;
use weir_tests::servers::{Memcached, Proxy, eventually};

use crate::{DAY, process, remaining, take};

const FIVE: Quota = Quota::fixed_window(5, DAY);

#[tokio::test]
async fn restart_forgets_what_was_spent_and_the_next_decision_works() {
    let server = Memcached::start().await;
    let limiter = process(&[server.address()], FIVE).build().unwrap();
    take(&limiter, "ada", 5).await.unwrap();
    server.restart().await;
    assert_eq!(take(&limiter, "ada", 5).await, Ok(()));
}

#[tokio::test]
async fn limit_starts_while_the_server_is_down() {
    let server = Memcached::start().await;
    server.kill();
    let limiter = process(&[server.address()], FIVE).build().unwrap();
    assert_eq!(take(&limiter, "ada", 1).await, Err(Reason::StoreDown));
    server.restart().await;
    assert_eq!(take(&limiter, "ada", 1).await, Ok(()));
}

#[tokio::test]
async fn stopped_server_meets_the_deadline_and_is_charged_nothing_later() {
    let server = Memcached::start().await;
    let limiter = process(&[server.address()], FIVE).store_timeout(200 * MILLISECOND).build().unwrap();
    server.freeze();
    for _ in 0..10 {
        assert_eq!(take(&limiter, "ada", 1).await, Err(Reason::StoreDown));
    }
    server.thaw();
    let status = eventually("the store answers", async || limiter.status_async("ada").await.ok()).await;
    assert_eq!(status[0].remaining, 5);
}

#[tokio::test]
async fn read_whose_reply_is_cut_off_is_repeated_and_charges_once() {
    let server = Memcached::start().await;
    let proxy = Proxy::start(server.port()).await;
    let limiter = process(&[proxy.address()], FIVE).build().unwrap();
    take(&limiter, "ada", 1).await.unwrap();
    proxy.cut_next_reply();
    take(&limiter, "ada", 1).await.unwrap();
    assert_eq!((proxy.replies_cut(), remaining(&limiter, "ada").await), (1, vec![3]));
}

#[tokio::test]
async fn write_whose_reply_is_cut_off_is_a_failure_and_charges_once() {
    let server = Memcached::start().await;
    let proxy = Arc::new(Proxy::start(server.port()).await);
    // The store reads its clock between its read and its write.
    let store = MemcachedLimits::new([proxy.address()]).unwrap().with_test_clock(move || {
        proxy.cut_next_reply();
        SystemTime::now()
    });
    let direct = || process(&[server.address()], FIVE);
    assert_eq!(take(&direct().store(store).build().unwrap(), "ada", 1).await, Err(Reason::StoreDown));
    assert_eq!(remaining(&direct().build().unwrap(), "ada").await, [4]);
}

#[tokio::test]
async fn servers_share_the_keys_in_any_order_and_a_dead_one_takes_only_its_own() {
    let (first, second) = (Memcached::start().await, Memcached::start().await);
    let here = process(&[first.address(), second.address()], FIVE).build().unwrap();
    let there = process(&[second.address(), first.address()], FIVE).build().unwrap();
    let keys: Vec<String> = (0..200).map(|key| key.to_string()).collect();
    for key in &keys {
        take(&here, key, 5).await.unwrap();
    }
    second.kill();
    let mut lost = 0;
    for key in &keys {
        lost += usize::from(take(&there, key, 1).await.unwrap_err() == Reason::StoreDown);
    }
    assert!((50..=150).contains(&lost), "{lost}");
}

#[tokio::test]
async fn server_without_compare_and_swap_fails_rather_than_miscounts() {
    let server = Memcached::start_with(&["-C"]).await;
    let limiter = process(&[server.address()], FIVE).build().unwrap();
    take(&limiter, "ada", 1).await.unwrap();
    assert_eq!(take(&limiter, "ada", 1).await, Err(Reason::StoreDown));
}
