//! The wiring, on both ends. The layers see that a call is gRPC, and refuse it with a gRPC status.

use std::time::Duration;

use tonic::transport::{Channel, Server, server::TcpIncoming};
use tower::{BoxError, Layer};
use tower_weir::{
    CircuitBreaker, CircuitBreakerLayer, ConcurrencyLimitLayer, ConfigError, HttpClient, Quota, RateLimitLayer, key,
};

use crate::prices::PriceList;
use crate::proto::{prices_client::PricesClient, prices_server::PricesServer};

/// A STAND-IN for real sign-in: anyone can claim any id. Key by `key::extension` once you check who is calling.
pub(crate) const USER_ID: &str = "x-user-id";

pub(crate) async fn serve(incoming: TcpIncoming, shutdown: impl Future<Output = ()>) -> Result<(), BoxError> {
    let calls = RateLimitLayer::builder()
        .name("calls")
        .key(key::header(USER_ID))
        .quota(Quota::exact(5, Duration::from_secs(60)))
        .build()?;

    // A slot normally returns with the response's head. Held through the body, it counts open streams too.
    let open_calls = ConcurrencyLimitLayer::builder()
        .name("open calls")
        .limit(1000)
        .key(key::header(USER_ID))
        .limit_per_key(2)
        .hold_through_body(Duration::from_secs(3600))
        .build()?;

    let mut server = Server::builder().layer(calls).layer(open_calls);
    Ok(server.add_service(PricesServer::new(PriceList)).serve_with_incoming_shutdown(incoming, shutdown).await?)
}

pub(crate) type Client = PricesClient<CircuitBreaker<Channel, HttpClient>>;

/// A client that leaves a failing server alone for a while.
pub(crate) fn client(channel: Channel) -> Result<Client, ConfigError> {
    let breaker = CircuitBreakerLayer::builder().consecutive_failures(3).open_for(Duration::from_secs(30)).build()?;
    Ok(PricesClient::new(breaker.for_client().layer(channel)))
}
