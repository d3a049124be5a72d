//! A streaming API that is metered by the token. The wiring to copy is in `app.rs`.

mod app;
mod demo;
mod model;
mod server;
mod sign_in;

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use tower::BoxError;
use tower_weir_redis::{Redis, RedisLimits};

use server::Server;

/// A streaming API that is metered by the token.
#[derive(Parser)]
enum Command {
    /// Serve completions from a stand-in model until Ctrl-C
    Serve {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
        /// Share the budgets and the caps on streams through this Redis server, such as redis://127.0.0.1:6379
        #[arg(long, value_name = "URL")]
        redis: Option<String>,
    },
    /// Stream, hang up and run out of tokens, and check each charge
    Demo,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve { listen, redis } => serve(listen, redis).await,
        Command::Demo => demo::run().await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(listen: SocketAddr, redis: Option<String>) -> Result<(), BoxError> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let redis = redis.map(Redis::open).transpose().map_err(|error| format!("--redis: {error}"))?;
    Server::start(listen, app::router(redis.map(RedisLimits::new))?).await?.until_ctrl_c().await
}
