//! Requests a second of an axum server on loopback, beside the same server bare, with the load from another process.

pub(crate) mod load;
mod six_layers;

use std::future::IntoFuture;
use std::net::Ipv4Addr;

use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tower::layer::util::Identity;

use self::load::Tally;
use self::six_layers::{SixLayers, check_all_admitted};
use crate::Outcome;
use crate::cases::Cases;
use crate::child::answer_of_child;
use crate::report::Unit;

const RATE: Unit = Unit { name: "requests/s", higher_is_better: true };
const REVIEWS: &str = r#"[{"text":"Fine."},{"text":"Arrived late, works well."}]"#;
/// A worker that is busy for a smaller share of the time is not the bottleneck, and hides the cost of the layers.
const LEAST_BUSY: f64 = 0.9;

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.case("sockets", RATE, || through(&SixLayers::usual()?))?;
    cases.case("sockets_fused", RATE, through_policy)?;
    cases.case("sockets_frugal", RATE, || through(&SixLayers::frugal()?))?;
    cases.case("sockets_off", RATE, || through(&SixLayers::usual()?.switched_off()))?;
    cases.case("sockets_empty_layer", RATE, || Ok(beside_bare(bare().layer(Identity::new()))?.per_second))?;
    cases.case("sockets_control", RATE, || Ok(beside_bare(bare())?.per_second))
}

fn through(layers: &SixLayers) -> Outcome<[f64; 2]> {
    let tally = beside_bare(layers.mount(bare()))?;
    check_all_admitted(&layers.all(), tally.requests_each)?;
    Ok(tally.per_second)
}

fn through_policy() -> Outcome<[f64; 2]> {
    let policy = six_layers::policy()?;
    let tally = beside_bare(bare().layer(policy.stack("shop")?))?;
    let layers: Vec<_> = policy.layers().into_iter().map(|(_, layer)| layer).collect();
    check_all_admitted(&layers, tally.requests_each)?;
    Ok(tally.per_second)
}

fn bare() -> Router {
    Router::new().route("/products/{id}/reviews", get(async || ([(CONTENT_TYPE, "application/json")], REVIEWS)))
}

/// One worker thread serves both, so that they share a core and whatever befalls it.
fn beside_bare(app: Router) -> Outcome<Tally> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (ours, bare) = (serve(&runtime, app)?, serve(&runtime, bare())?);
    let tally: Tally = answer_of_child(&["send-rounds", &ours.to_string(), &bare.to_string()])?;
    let busy = runtime.metrics().worker_total_busy_duration(0).div_duration_f64(tally.lasted);
    if busy < LEAST_BUSY {
        eprintln!("warning: the server was busy only {:.0}% of the time; run on a quieter machine", busy * 100.0);
    }
    Ok(tally)
}

fn serve(runtime: &Runtime, app: Router) -> Outcome<u16> {
    let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let port = listener.local_addr()?.port();
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    runtime.spawn(axum::serve(listener, app).into_future());
    Ok(port)
}
