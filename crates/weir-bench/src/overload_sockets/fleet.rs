//! A real fleet: four processes, each with its own limit, in front of one slow server.

use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::{StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::sync::Semaphore;

use super::load::{self, Load, Pattern};
use super::server::{self, Server};
use super::{STACKS, print};
use crate::Outcome;
use crate::overload::{Spread, Stack};
use crate::report::Report;

const INSTANCES: usize = 4;
const WORKERS: usize = 16;
const SERVICE_TIME: Duration = Duration::from_millis(50);
/// Arrivals, as a multiple of the measured capacity. The fleet starts under this load.
const LOAD: f64 = 3.0;
const CLOSED_SPAN: Range<Duration> = Duration::from_millis(500)..Duration::from_secs(5);
const OPEN_SPAN: Range<Duration> = Duration::from_secs(10)..Duration::from_secs(30);

pub(crate) fn run(report: &mut Report) -> Outcome {
    let backend = Server::start(1, slow_app())?;
    let send =
        |pattern, ports, span| load::from_another_process(&Load { pattern, ports, service_time: SERVICE_TIME, span });
    let capacity = send(Pattern::Closed { callers: 2 * WORKERS }, vec![backend.port()], CLOSED_SPAN)?.served_per_second;
    report.text(&format!(
        "\n{WORKERS} workers serve {capacity:.0} requests a second, and {INSTANCES} processes are offered {LOAD} times that"
    ))?;
    let offer = |stack| {
        let fleet = (0..INSTANCES).map(|_| Instance::start(backend.port(), stack)).collect::<Outcome<Vec<_>>>()?;
        let ports = fleet.iter().map(|instance| instance.port).collect();
        send(Pattern::Open { per_second: capacity * LOAD }, ports, OPEN_SPAN)
    };
    print(report, &STACKS.into_iter().map(offer).collect::<Outcome<Vec<_>>>()?, capacity)
}

/// A pool whose workers sleep. It drops a call whose caller has hung up.
fn slow_app() -> Router {
    let workers = Arc::new(Semaphore::new(WORKERS));
    Router::new().fallback(async move || {
        let _worker = workers.acquire().await;
        tokio::time::sleep(SERVICE_TIME.mul_f64(Spread::Uniform.draw(&mut fastrand::Rng::new()))).await;
    })
}

struct Instance {
    process: Child,
    port: u16,
}

impl Instance {
    fn start(backend: u16, stack: Stack) -> Outcome<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve-instance", &backend.to_string(), &serde_json::to_string(&stack)?]);
        let mut instance = Self { process: command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?, port: 0 };
        let output = instance.process.stdout.take().ok_or("an instance has no output")?;
        instance.port = BufReader::new(output).lines().next().ok_or("an instance did not start")??.parse()?;
        Ok(instance)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        _ = self.process.wait();
    }
}

/// Prints its port, and passes each request on to the backend until its input closes.
pub(crate) fn serve_instance(backend: u16, stack: &str) -> Outcome {
    let uri: Uri = format!("http://{}:{backend}/", Ipv4Addr::LOCALHOST).parse()?;
    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    let proxy = Router::new()
        .fallback(async move || client.get(uri).await.map_or(StatusCode::BAD_GATEWAY, |reply| reply.status()));
    let app = server::protect(proxy, serde_json::from_str(stack)?, WORKERS / INSTANCES, SERVICE_TIME)?;
    let server = Server::start(1, app)?;
    println!("{}", server.port());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}
