use std::collections::HashSet;

use futures_util::future::join_all;
use tower_weir_redis::{OpenSaleError, OpenSaleErrorKind, Redis, RedisStock, RedisStockBuilder};
use tower_weir_stock::{Stock, StockError, Ticket};
use weir_tests::servers::{PATIENCE, Proxy, RedisServer, eventually};

pub(crate) const SOLD_OUT: Result<Ticket, StockError> = Err(StockError::SoldOut { left: 0 });
/// The hash of the counters and tickets of [`sale`].
pub(crate) const SALE_KEY: &str = "weir:stock:1:{boots}:sale";

pub(crate) async fn servers(count: usize) -> Vec<RedisServer> {
    join_all((0..count).map(|_| RedisServer::start())).await
}

pub(crate) fn sale(total: u64, servers: impl IntoIterator<Item = Redis>) -> RedisStockBuilder {
    RedisStock::builder("boots", total).servers(servers).timeout(PATIENCE)
}

/// One instance of the shop, with connections of its own.
pub(crate) async fn shop(total: u64, servers: &[RedisServer]) -> RedisStock {
    sale(total, servers.iter().map(RedisServer::redis)).open().await.unwrap()
}

/// An instance whose scripts are loaded, and which reaches each server through a proxy.
pub(crate) async fn proxied_shop(total: u64, servers: &[RedisServer]) -> (RedisStock, Vec<Proxy>) {
    let proxies = join_all(servers.iter().map(|server| Proxy::start(server.port()))).await;
    let through = |proxy: &Proxy| Redis::open(proxy.url()).unwrap().with_timeout(PATIENCE);
    let stock = sale(total, proxies.iter().map(through)).open().await.unwrap();
    assert_eq!(stock.left().await, Ok(total));
    (stock, proxies)
}

#[track_caller]
pub(crate) fn kind(opened: Result<RedisStock, OpenSaleError>) -> OpenSaleErrorKind {
    opened.unwrap_err().kind().clone()
}

/// Buyers whose home is at `place`. It repeats the documented hash, so that a change of the format fails the tests.
pub(crate) fn buyers_at(place: u32, servers: u32) -> impl Iterator<Item = String> {
    use sha2::{Digest, Sha256};
    let home = move |id: &String| u32::from_be_bytes(Sha256::digest(id)[..4].try_into().unwrap()) % servers;
    (0..).map(|id| format!("buyer-{id}")).filter(move |id| home(id) == place)
}

pub(crate) fn buyer_at(place: u32, servers: u32) -> String {
    buyers_at(place, servers).next().unwrap()
}

pub(crate) fn is_unavailable<T>(answer: &Result<T, StockError>) -> bool {
    matches!(answer, Err(StockError::Unavailable { .. }))
}

#[track_caller]
pub(crate) fn assert_unavailable<T: std::fmt::Debug>(answer: Result<T, StockError>, naming: &str) {
    assert!(matches!(&answer, Err(StockError::Unavailable { cause }) if cause.contains(naming)), "{answer:?}");
}

/// Repeats a call for as long as it says "try again".
pub(crate) async fn insist<T, F>(call: impl Fn() -> F) -> Result<T, StockError>
where
    F: Future<Output = Result<T, StockError>>,
{
    eventually("the stock answers", || async { Some(call().await).filter(|answer| !is_unavailable(answer)) }).await
}

/// Sells single items to new buyers until the stock is sold out, and counts them.
pub(crate) async fn sell_the_rest(stock: &RedisStock) -> usize {
    let mut numbers = HashSet::new();
    loop {
        let buyer = format!("rest-{}", numbers.len());
        match insist(|| stock.claim(&buyer, 1)).await {
            Ok(ticket) => assert!(numbers.insert(ticket.number())),
            refusal => {
                assert_eq!(refusal, SOLD_OUT);
                return numbers.len();
            }
        }
    }
}

pub(crate) async fn script_calls(servers: &[RedisServer]) -> u64 {
    join_all(servers.iter().map(|server| server.calls("evalsha"))).await.iter().sum()
}
