use std::time::SystemTime;

use futures_util::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tower_weir::{Quota, Reason};
use tower_weir_memcached::MemcachedLimits;
use weir_tests::servers::{Memcached, Port};
use weir_tests::{MILLISECOND, SECOND};

use crate::{DAY, process, remaining, take};

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn parallel_requests_from_four_processes_are_counted_exactly() {
    let server = Memcached::start().await;
    let build =
        || process(&[server.address()], Quota::fixed_window(1000, DAY)).quota(Quota::sliding_window(300, DAY, 24));
    let limiters: Vec<_> = (0..4).map(|_| build().build().unwrap()).collect();
    let callers = (0..64).map(|caller| {
        let (limiter, cost) = (limiters[caller % 4].clone(), if caller < 32 { 7 } else { 1 });
        tokio::spawn(async move {
            let mut spent = 0;
            for _ in 0..20 {
                match take(&limiter, "ada", cost).await {
                    Ok(()) => spent += cost,
                    Err(reason) => assert_eq!(reason, Reason::RateExceeded),
                }
            }
            spent
        })
    });
    assert_eq!(try_join_all(callers).await.unwrap().into_iter().sum::<u64>(), 300);
    assert_eq!(remaining(&limiters[0], "ada").await, [700, 0]);
}

#[tokio::test]
async fn refund_counts_for_the_next_request() {
    let server = Memcached::start().await;
    let limiter = process(&[server.address()], Quota::fixed_window(1, DAY)).build().unwrap();
    for _ in 0..50 {
        limiter.reserve_within_async("ada", 1, SECOND).await.unwrap().settle(0);
    }
    assert_eq!(remaining(&limiter, "ada").await, [1]);
}

#[tokio::test]
async fn lowered_limit_applies_to_what_was_spent() {
    let server = Memcached::start().await;
    let deploy = |count| process(&[server.address()], Quota::fixed_window(count, DAY)).build().unwrap();
    take(&deploy(10), "ada", 4).await.unwrap();
    assert_eq!(
        [take(&deploy(5), "ada", 1).await, take(&deploy(5), "ada", 1).await],
        [Ok(()), Err(Reason::RateExceeded)]
    );
}

#[tokio::test]
async fn any_bytes_make_a_key_of_their_own() {
    let server = Memcached::start().await;
    let limiter = process(&[server.address()], Quota::fixed_window(1, DAY)).name("a b").build().unwrap();
    let keys = ["", " ", "a\r\nb", "\0", "ü", &"k".repeat(300), &"k".repeat(301)];
    for expected in [Ok(()), Err(Reason::RateExceeded)] {
        for key in keys {
            assert_eq!(take(&limiter, key, 1).await, expected, "{key:?}");
        }
    }
}

/// The Unix time at which the server's one item expires.
async fn expiry(server: &Memcached) -> u64 {
    let mut connection = BufReader::new(TcpStream::connect(server.address()).await.unwrap());
    connection.write_all(b"lru_crawler metadump hash\r\n").await.unwrap();
    let line = connection.lines().next_line().await.unwrap().unwrap();
    assert!(line.starts_with("key=weir%3Alimit%3A1%3A"), "{line}");
    line.split(' ').find_map(|field| field.strip_prefix("exp=")).unwrap().parse().unwrap()
}

#[tokio::test]
async fn item_lasts_for_a_long_window_and_then_expires() {
    for period in [DAY, 30 * DAY, 31 * DAY] {
        let server = Memcached::start_with(&["-o", "no_lru_maintainer"]).await;
        let end = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + period).as_secs();
        let limiter = process(&[server.address()], Quota::fixed_window(1, period)).build().unwrap();
        assert_eq!(
            [take(&limiter, "ada", 1).await, take(&limiter, "ada", 1).await],
            [Ok(()), Err(Reason::RateExceeded)]
        );
        // The server's clock ticks late on a busy machine.
        assert!((end - 60..end + 2 * 3600).contains(&expiry(&server).await));
    }
}

#[tokio::test]
async fn window_under_a_second_holds() {
    let (server, period) = (Memcached::start().await, 300 * MILLISECOND);
    let limiter = process(&[server.address()], Quota::fixed_window(1, period)).build().unwrap();
    let (started, mut passed) = (SystemTime::now(), 0);
    while passed < 4 {
        passed += u32::from(take(&limiter, "ada", 1).await.is_ok());
        assert!(started.elapsed().unwrap() < weir_tests::servers::PATIENCE);
        tokio::time::sleep(10 * MILLISECOND).await;
    }
    assert!(started.elapsed().unwrap() >= 3 * period);
}

#[test]
fn what_memcached_cannot_do_is_refused_at_build() {
    let port = Port::reserve();
    let servers = [format!("127.0.0.1:{}", port.number())];
    for quota in
        [Quota::exact(1, DAY), Quota::token_bucket(1, DAY), Quota::smooth(1, DAY), Quota::warming_up(1, DAY, DAY)]
    {
        let error = process(&servers, quota).build().unwrap_err().to_string();
        assert!(error.contains("Memcached") && error.contains("sliding_window"), "{error}");
    }
    for wrong in [&[][..], &["cache"], &["cache:port"], &[":1"], &["[::1]:1"], &["redis://a:1"], &["a:1", "tcp://A:1"]]
    {
        let error = MemcachedLimits::new(wrong).unwrap_err().to_string();
        assert!(error.contains(wrong.last().unwrap_or(&"empty")), "{error}");
    }
}
