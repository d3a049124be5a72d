//! One token bucket for each client address, which both sides read from axum's `ConnectInfo`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use http::{Request, StatusCode};
use tokio::runtime::Runtime;
use tower::{Layer, ServiceExt};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;
use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::{Quota, RateLimitLayer, key};

use super::ROUNDS;
use crate::Outcome;
use crate::addresses::addresses;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::interleave;
use crate::traffic::{self, Server, no_op};

const BURST: u32 = 10_000;
const CLIENTS: u32 = 10_000;
/// No token returns during a run, so every key stays live.
const TOKEN_EVERY: Duration = Duration::from_secs(3600);

pub(super) fn run(cases: &mut Cases<'_>, runtime: &Runtime) -> Outcome {
    cases.case("keyed_layer", Unit::NANOS, || admitted(runtime, ours(BURST)))?;
    cases.case("keyed_layer_cpu_clock", Unit::NANOS, || admitted(runtime, ours(BURST).cpu_clock()))?;
    cases.case("refusal", Unit::NANOS, || refused(runtime))
}

fn admitted(runtime: &Runtime, builder: RateLimitBuilder) -> Outcome<[f64; 2]> {
    let layer = builder.build()?;
    let (ours, peer) = (layer.layer(no_op::<Body>()), peer(BURST)?);
    let [bare, ours, peer] = interleave(
        ROUNDS,
        [
            &mut || traffic::admitted(runtime, &no_op::<Body>(), each_client_in_turn()),
            &mut || traffic::admitted(runtime, &ours, each_client_in_turn()),
            &mut || traffic::admitted(runtime, &peer, each_client_in_turn()),
        ],
    );
    assert_eq!(layer.stats().keys, CLIENTS as usize);
    Ok([ours - bare, peer - bare])
}

fn refused(runtime: &Runtime) -> Outcome<[f64; 2]> {
    let (ours, peer) = (ours(1).build()?.layer(no_op::<Body>()), peer(1)?);
    let request = || request_from([192, 0, 2, 1].into());
    // Spend the only token.
    assert!(runtime.block_on(ours.clone().oneshot(request())).is_ok_and(|reply| reply.status().is_success()));
    assert!(runtime.block_on(peer.clone().oneshot(request())).is_ok_and(|reply| reply.status().is_success()));
    let status = StatusCode::TOO_MANY_REQUESTS;
    Ok(interleave(
        ROUNDS,
        [&mut || traffic::refused(runtime, &ours, status, request), &mut || {
            traffic::refused(runtime, &peer, status, request)
        }],
    ))
}

fn ours(burst: u32) -> RateLimitBuilder {
    RateLimitLayer::builder().key(key::address()).quota(Quota::token_bucket(1, TOKEN_EVERY).burst(burst.into()))
}

fn peer(burst: u32) -> Outcome<impl Server> {
    let config = GovernorConfigBuilder::default().period(TOKEN_EVERY).burst_size(burst).finish();
    Ok(GovernorLayer::new(config.ok_or("tower_governor refused its settings")?).layer(no_op::<Body>()))
}

fn each_client_in_turn() -> impl FnMut() -> Request<()> {
    let mut clients = addresses(CLIENTS).collect::<Vec<_>>().into_iter().cycle();
    move || request_from(clients.next().expect("a cycle has no end"))
}

fn request_from(client: IpAddr) -> Request<()> {
    let mut request = Request::default();
    request.extensions_mut().insert(ConnectInfo(SocketAddr::new(client, 50_000)));
    request
}
