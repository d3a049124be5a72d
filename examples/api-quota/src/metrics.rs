//! `GET /metrics`, for Prometheus. The layers find the recorder by themselves.

use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};

const WAIT_SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0];
const UPKEEP_EVERY: Duration = Duration::from_secs(5);

/// Installs the process's recorder. Call it once, before the first request.
pub(crate) fn router() -> Result<Router, BuildError> {
    let recorder = PrometheusBuilder::new().set_buckets(WAIT_SECONDS)?.install_recorder()?;

    // The exporter holds each waiting time until the next scrape or upkeep, and nobody may be scraping.
    let upkeep = recorder.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            upkeep.run_upkeep();
        }
    });

    let page = move || async move { ([(CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.render()) };
    Ok(Router::new().route("/metrics", get(page)))
}
