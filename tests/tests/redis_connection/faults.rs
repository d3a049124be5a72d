//! One server that restarts, freezes or loses replies.

use futures_util::future::join_all;
use tokio::time::timeout;
use tower_weir_redis::{ErrorKind, Redis};
use weir_tests::SECOND;
use weir_tests::servers::{PATIENCE, Proxy, RedisServer, eventually};

use crate::{count, count_once_it_answers};

async fn behind_proxy() -> (RedisServer, Proxy, Redis) {
    let server = RedisServer::start().await;
    let proxy = Proxy::start(server.port()).await;
    let redis = Redis::open(proxy.url()).unwrap().with_timeout(PATIENCE);
    (server, proxy, redis)
}

#[tokio::test]
async fn application_starts_while_redis_is_down() {
    let server = RedisServer::start().await;
    server.kill();
    let redis = server.redis();
    let error = count(&redis, "a").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(error.to_string().contains(&server.address()), "{error}");
    server.restart().await;
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
}

#[tokio::test]
async fn first_call_after_a_restart_works() {
    let server = RedisServer::start_durable().await;
    let redis = server.redis();
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
    server.restart().await;
    assert_eq!(count(&redis, "a").await.unwrap(), 2);
}

#[tokio::test]
async fn script_is_sent_in_full_only_when_the_server_lacks_it() {
    let server = RedisServer::start().await;
    let redis = server.redis();
    for expected in 1..=6 {
        if expected == 4 {
            server.run::<()>(&["SCRIPT", "FLUSH"]).await;
        }
        assert_eq!(count(&redis, "a").await.unwrap(), expected);
    }
    assert_eq!(server.calls("eval").await, 2);
}

#[tokio::test]
async fn frozen_server_times_out_and_the_call_runs_once() {
    let server = RedisServer::start().await;
    let redis = server.redis();
    count(&redis, "a").await.unwrap();
    server.freeze();
    assert_eq!(count(&redis.with_timeout(SECOND / 10), "a").await.unwrap_err().kind(), ErrorKind::TimedOut);
    server.thaw();
    // A call that timed out may never have left, but it cannot run twice or answer a later one.
    assert_eq!(count(&redis, "b").await.unwrap(), 1);
    assert!(matches!(count(&redis, "a").await.unwrap(), 2 | 3));
}

#[tokio::test]
async fn call_whose_reply_is_cut_off_is_not_sent_again() {
    let (_server, proxy, redis) = behind_proxy().await;
    count(&redis, "a").await.unwrap();
    proxy.cut_next_reply();
    assert_eq!(count(&redis, "a").await.unwrap_err().kind(), ErrorKind::Disconnected);
    assert_eq!(count(&redis, "a").await.unwrap(), 3);
}

#[tokio::test]
async fn silent_socket_is_replaced_even_if_callers_give_up_first() {
    let (_server, proxy, redis) = behind_proxy().await;
    redis.ping().await.unwrap();
    proxy.silence_open_connections();
    eventually("a new socket answers", || async { timeout(SECOND / 5, redis.ping()).await.ok()?.ok() }).await;
    assert!(proxy.connections() > 1);
}

#[tokio::test]
async fn crowd_of_first_callers_shares_one_socket() {
    let (_server, proxy, redis) = behind_proxy().await;
    let mut counts = Vec::from_iter(join_all((0..200).map(|_| count(&redis, "a"))).await.into_iter().flatten());
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=200));
    assert_eq!(proxy.connections(), 1);
}

#[tokio::test]
async fn refusal_carries_the_servers_code() {
    let server = RedisServer::start_with(&["maxmemory 1"]).await;
    let redis = server.redis();
    let error = count(&redis, "a").await.unwrap_err();
    assert_eq!((error.kind(), error.code()), (ErrorKind::Refused, Some("OOM")));
    server.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_eq!(count(&redis, "a").await.unwrap(), 1);
}

#[tokio::test]
async fn connection_outlives_the_runtime_that_made_it() {
    let server = RedisServer::start().await;
    let redis = server.redis();
    let on_own_runtime = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(count_once_it_answers(&redis, "a"))
    };
    assert_eq!(std::thread::scope(|scope| scope.spawn(on_own_runtime).join().unwrap()), 1);
    assert_eq!(count(&redis, "a").await.unwrap(), 2);
}
