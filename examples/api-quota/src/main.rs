//! Daily article quotas for free and paying customers. The wiring to copy is in `app.rs`.

mod app;
mod server;
mod sign_in;

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use tower::BoxError;

use server::Server;

/// Daily article quotas for free and paying customers.
#[derive(Parser)]
enum Command {
    /// Serve articles until Ctrl-C
    Serve {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let Command::Serve { listen } = Command::parse();
    serve(listen)
        .await
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(listen: SocketAddr) -> Result<(), BoxError> {
    Server::start(listen, app::router()?).await?.until_ctrl_c().await
}
