use std::time::Duration;

use http::Response;
use tower::{Layer, ServiceExt};
use tower_weir::concurrency_limit::{ConcurrencyLimitBuilder, WhenStoreDown};
use tower_weir::{ConcurrencyLimitLayer, ResponseBody, key};
use tower_weir_redis::{Redis, RedisLimits};
use weir_tests::servers::{PATIENCE, RedisServer, eventually};
use weir_tests::{Backend, get};

pub(crate) const SET: &str = "weir:lease:1:streams";
/// No test lasts this long, so a slot that returns was released, and did not expire.
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const SHORT_LEASE: Duration = Duration::from_secs(3);

/// A response whose body is unread, so that it holds its slot.
pub(crate) type Stream = Response<ResponseBody<ConcurrencyLimitLayer, String>>;

/// One instance, with 2 streams for each user. It waits long for the store, and hides none of its failures.
pub(crate) fn instance(redis: Redis) -> ConcurrencyLimitBuilder {
    let builder = ConcurrencyLimitLayer::builder().name("streams").key(key::header("x-user")).limit_per_key(2);
    let builder = builder.hold_through_body(HOUR).store(RedisLimits::new(redis));
    builder.store_timeout(PATIENCE).lease_time(HOUR).when_store_down(WhenStoreDown::Refuse)
}

pub(crate) fn with_short_lease(redis: Redis) -> ConcurrencyLimitBuilder {
    instance(redis).lease_time(SHORT_LEASE).store_timeout(SHORT_LEASE / 2)
}

pub(crate) fn two(builder: impl Fn() -> ConcurrencyLimitBuilder) -> [ConcurrencyLimitLayer; 2] {
    [(); 2].map(|()| builder().build().unwrap())
}

pub(crate) async fn request(layer: &ConcurrencyLimitLayer, user: &str) -> Stream {
    layer.layer(Backend::default()).oneshot(get(&[("x-user", user)])).await.unwrap()
}

pub(crate) async fn status(layer: &ConcurrencyLimitLayer, user: &str) -> u16 {
    request(layer, user).await.status().as_u16()
}

pub(crate) async fn stream(layer: &ConcurrencyLimitLayer, user: &str) -> Stream {
    let response = request(layer, user).await;
    assert_eq!(response.status(), 200);
    response
}

pub(crate) async fn stream_soon(layer: &ConcurrencyLimitLayer, user: &str) -> Stream {
    eventually("a slot is free", || async { Some(request(layer, user).await).filter(|it| it.status() == 200) }).await
}

pub(crate) async fn leases(server: &RedisServer) -> usize {
    server.run(&["ZCOUNT", SET, "(0", "+inf"]).await
}

pub(crate) async fn until_leases_are(count: usize, server: &RedisServer) {
    eventually(&format!("there are {count} leases"), || async { (leases(server).await == count).then_some(()) }).await;
}
