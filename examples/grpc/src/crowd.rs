//! Sends the chain more than its last service can take, with and without cooperation.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::{Router, body::Body, http::Request, routing::get};
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tokio::time::{Instant, sleep, sleep_until};
use tower::BoxError;
use tower_weir::Enforcement;

use crate::chain::{Chain, STOCK_WORKERS};

const LOOKUP: Duration = Duration::from_millis(40);
const OVERLOAD: u32 = 3;
const RUN: Duration = Duration::from_secs(5);
/// Each takes up to four of the 256 open files that some systems allow.
const MAX_IN_FLIGHT: usize = 40;

pub(crate) async fn compare() -> Result<(), BoxError> {
    println!("\nfront (HTTP) -> offers (gRPC) -> stock (HTTP), at {OVERLOAD} times stock's capacity for {RUN:?}");
    println!("{:<14}{:>6}{:>8}{:>13}{:>13}", "services", "sent", "served", "wasted work", "VIPs served");
    run("each alone", Enforcement::Off).await?;
    run("cooperating", Enforcement::Enforce).await
}

async fn run(label: &str, cooperation: Enforcement) -> Result<(), BoxError> {
    let chain = Chain::start(Router::new().route("/", get(|| sleep(LOOKUP))), cooperation).await?;
    let (client, url) = (&Client::builder(TokioExecutor::new()).build_http(), &format!("{}/offer", chain.url));
    let (start, gap) = (Instant::now(), LOOKUP / STOCK_WORKERS as u32 / OVERLOAD);
    let visit = |user: u32| async move {
        sleep_until(start + gap * user).await;
        let (request, is_vip) = (Request::get(url).header("x-user-id", user), user.is_multiple_of(10));
        let request = if is_vip { request.header("x-vip", "1") } else { request };
        let reply = client.request(request.body(Body::empty())?).await?;
        let is_served = reply.status().is_success();
        // Reading the body frees the connection for the next visitor.
        axum::body::to_bytes(Body::new(reply.into_body()), 4096).await?;
        Ok::<_, BoxError>((is_vip, is_served))
    };
    let visitors = stream::iter(0..).take_until(sleep(RUN));
    let visits: Vec<_> = visitors.map(visit).buffer_unordered(MAX_IN_FLIGHT).try_collect().await?;

    let count = |test: fn(&&(bool, bool)) -> bool| visits.iter().filter(test).count();
    let served = count(|(_, is_served)| *is_served);
    let vips = format!("{} of {}", count(|(is_vip, is_served)| *is_vip && *is_served), count(|(is_vip, _)| *is_vip));
    // A served request takes one step at the front and one in offers. Any other step was for nothing.
    let steps = chain.work.front.load(Relaxed) + chain.work.offers.load(Relaxed);
    let wasted = 100.0 * (1.0 - 2.0 * served as f64 / f64::from(steps.max(1)));
    println!("{label:<14}{:>6}{served:>8}{wasted:>12.0}%{vips:>13}", visits.len());
    Ok(())
}
