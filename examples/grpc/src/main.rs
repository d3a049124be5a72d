//! A tonic server and client behind limits. The wiring to copy is in `app.rs`, and for a chain in `chain.rs`.

mod app;
mod chain;
mod crowd;
mod prices;
mod shop;
mod tour;

#[allow(unreachable_pub, reason = "generated")]
mod proto {
    tonic::include_proto!("prices");
}

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tokio::sync::oneshot;
use tonic::transport::{Uri, server::TcpIncoming};
use tower::BoxError;

/// How long calls in progress get to finish after Ctrl-C. A stream would otherwise keep the server up for ever.
const GRACE: Duration = Duration::from_secs(5);

/// A tonic server and client behind limits, unary and streaming.
#[derive(Parser)]
enum Command {
    /// Serve prices until Ctrl-C
    Serve {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
    },
    /// Run into each limit of a server, and check the answers
    Client {
        /// The server, as it printed its address
        #[arg(value_name = "URL")]
        server: Uri,
    },
    /// Run the client against a server of its own, then overload a chain of three services
    Demo,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve { listen } => serve(listen).await,
        Command::Client { server } => tour::run(server.into()).await,
        Command::Demo => demo().await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(listen: SocketAddr) -> Result<(), BoxError> {
    let (incoming, url) = bind(listen)?;
    let (stop, stopped) = oneshot::channel::<()>();
    let interrupted = async {
        // Ctrl-C comes first, so it is caught by the time that anyone reads the line.
        tokio::join!(biased; tokio::signal::ctrl_c(), async { println!("listening on {url}") }).0?;
        drop(stop);
        tokio::time::sleep(GRACE).await;
        eprintln!("cutting off the calls that are still open after {GRACE:?}");
        Ok(())
    };
    tokio::select! {
        outcome = app::serve(incoming, async { _ = stopped.await }) => outcome,
        outcome = interrupted => outcome,
    }
}

async fn demo() -> Result<(), BoxError> {
    let (incoming, url) = bind((Ipv4Addr::LOCALHOST, 0).into())?;
    tokio::select! {
        outcome = app::serve(incoming, std::future::pending()) => outcome?,
        outcome = tour::run(url.parse()?) => outcome?,
    }
    crowd::compare().await
}

fn bind(address: SocketAddr) -> Result<(TcpIncoming, String), BoxError> {
    let incoming = TcpIncoming::bind(address)
        .map_err(|error| format!("cannot listen on {address}: {error}; choose another address with --listen"))?;
    let url = format!("http://{}", incoming.local_addr()?);
    Ok((incoming.with_nodelay(Some(true)), url))
}
