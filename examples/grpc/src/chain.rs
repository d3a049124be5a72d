//! The wiring of three services that shed together: the front (HTTP) calls offers (gRPC), which calls stock (HTTP).
//!
//! `cooperation` is only there for the demo, which turns the chain's layers off to show the difference.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::{Router, routing::get};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::{net::TcpListener, task::JoinSet};
use tonic::transport::{Endpoint, Server, server::TcpIncoming};
use tower::{BoxError, Layer, ServiceBuilder};
use tower_weir::chain::{InboundLayer, OutboundLayer};
use tower_weir::{ConcurrencyLimitLayer, Enforcement, Head, Priority, PriorityShedLayer, key};

use crate::proto::{offers_client::OffersClient, offers_server::OffersServer};
use crate::shop::{self, Quoter, Work};

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(10);
pub(crate) const STOCK_WORKERS: usize = 4;
/// The addresses of your own services.
const OURS: [&str; 1] = ["127.0.0.1"];

/// The three servers on loopback, which stop listening when this is dropped.
pub(crate) struct Chain {
    pub(crate) url: String,
    pub(crate) work: Arc<Work>,
    _servers: JoinSet<Result<(), BoxError>>,
}

impl Chain {
    pub(crate) async fn start(stock_routes: Router, cooperation: Enforcement) -> Result<Self, BoxError> {
        let (mut servers, work) = (JoinSet::new(), Arc::<Work>::default());
        let (listener, url) = listen().await?;
        servers.spawn(stock(listener, stock_routes, cooperation));
        let stock_url = url.parse()?;
        let (listener, url) = listen().await?;
        servers.spawn(offers(listener, stock_url, work.clone(), cooperation));
        let offers_url = url.parse()?;
        let (listener, url) = listen().await?;
        servers.spawn(front(listener, offers_url, work.clone(), cooperation));
        Ok(Self { url, work, _servers: servers })
    }
}

/// The edge trusts nobody. It alone knows who the user is, and how long they will wait.
async fn front(at: TcpListener, offers: Endpoint, work: Arc<Work>, cooperation: Enforcement) -> Result<(), BoxError> {
    let inbound = InboundLayer::builder().time_limit(TIME_LIMIT).enforcement(cooperation).build()?;
    let outbound = OutboundLayer::builder().name("offers").enforcement(cooperation).build()?;
    // STAND-INS for real sign-in: anyone can claim any id, or to be a VIP.
    let classify =
        |head: &Head<'_>| if head.headers().contains_key("x-vip") { Priority::HIGH } else { Priority::NORMAL };
    let user = key::header("x-user-id");
    let shed = PriorityShedLayer::builder().pressure(outbound.pressure()).classify(classify).key(user).build()?;

    let offers = OffersClient::new(outbound.for_client().layer(offers.connect_lazy()));
    let app = Router::new()
        .route("/offer", get(shop::offer).layer(shed))
        .route("/about", get("a tea shop")) // needs no other service, so it is never shed
        .layer(inbound)
        .with_state((offers, work));
    Ok(axum::serve(at, app).await?)
}

/// Its shedder refuses what stock would, and so passes stock's cut-off on to the front.
async fn offers(
    at: TcpListener,
    stock_url: axum::http::Uri,
    work: Arc<Work>,
    cooperation: Enforcement,
) -> Result<(), BoxError> {
    let inbound = InboundLayer::builder().trust_peers(OURS).enforcement(cooperation).build()?;
    let outbound = OutboundLayer::builder().name("stock").enforcement(cooperation).build()?;
    let shed = PriorityShedLayer::builder().pressure(outbound.pressure()).build()?;

    let stock = outbound.for_client().layer(Client::builder(TokioExecutor::new()).build_http());
    let mut server = Server::builder().layer(inbound).layer(shed);
    let server = server.add_service(OffersServer::new(Quoter { stock, stock_url, work }));
    Ok(server.serve_with_incoming(TcpIncoming::from(at).with_nodelay(Some(true))).await?)
}

/// The narrowest service.
async fn stock(at: TcpListener, routes: Router, cooperation: Enforcement) -> Result<(), BoxError> {
    let inbound = InboundLayer::builder().trust_peers(OURS).enforcement(cooperation).build()?;
    let workers =
        ConcurrencyLimitLayer::builder().limit(STOCK_WORKERS).queue(16, Duration::from_millis(200)).build()?;
    let shed = PriorityShedLayer::builder().pressure(workers.pressure()).build()?;

    let app = routes.layer(ServiceBuilder::new().layer(inbound).layer(shed).layer(workers));
    // Without the peer's address, `trust_peers` would match nobody.
    Ok(axum::serve(at, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

async fn listen() -> std::io::Result<(TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}
