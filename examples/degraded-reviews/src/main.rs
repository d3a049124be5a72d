//! Product reviews that outlive their database and step aside for checkout. The wiring to copy is in `app.rs`.

mod app;
mod console;
mod database;
mod demo;
mod server;
mod shop;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use tower::BoxError;

use app::App;
use console::Watching;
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
        /// Where reviews wait for the database. Without it they wait in a temporary directory, and are lost at exit
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
        #[command(flatten)]
        watching: Watching,
    },
    /// Take the shop through an outage and a surge, and check the outcome
    Demo,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve { listen, data, watching } => serve(listen, data, watching).await,
        Command::Demo => demo::run().await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(listen: SocketAddr, data: Option<PathBuf>, watching: Watching) -> Result<(), BoxError> {
    watching.check(listen)?;
    // Shows each change that is made from the console.
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let database = Arc::new(Database::new());
    let App { router, backlog, console } = match data {
        Some(data) => app::build(database, &data).await?,
        None => {
            eprintln!("waiting reviews will not outlive this process; give --data DIR to keep them");
            // The directory goes at once, so that a kill leaves nothing behind. The open file lives on without it.
            app::build(database, tempfile::tempdir()?.path()).await?
        }
    };
    let server = Server::start(listen, router).await?;
    watching.start(console, server.address, demo::endless::crowd).await?;
    server.until_ctrl_c().await?;
    Ok(backlog.shutdown().await?)
}
