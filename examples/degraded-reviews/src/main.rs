//! Product reviews that outlive their database and step aside for checkout. The wiring to copy is in `app.rs`.

mod app;
mod database;
mod demo;
mod server;
mod shop;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use tower::BoxError;

use database::Database;
use server::Server;

/// Product reviews that outlive their database and step aside for checkout.
#[derive(Parser)]
enum Command {
    /// Serve the shop until Ctrl-C
    Serve {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
    },
    /// Take the shop through an outage and a surge, and check the outcome
    Demo,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve { listen } => serve(listen).await,
        Command::Demo => demo::run().await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(listen: SocketAddr) -> Result<(), BoxError> {
    Server::start(listen, app::router(Arc::new(Database::new()))?).await?.until_ctrl_c().await
}
