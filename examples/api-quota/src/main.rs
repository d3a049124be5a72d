//! Daily article quotas for free and paying customers. The wiring to copy is in `app.rs`.

mod app;
mod metrics;
mod server;
mod sign_in;

use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use tower::BoxError;
use tower_weir::store::Store;
use tower_weir_memcached::MemcachedLimits;
use tower_weir_redis::{Redis, RedisLimits};

use server::Server;

/// Daily article quotas for free and paying customers.
#[derive(Parser)]
enum Command {
    /// Serve articles until Ctrl-C
    Serve {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
        /// Share the quotas through this Redis server, such as redis://127.0.0.1:6379
        #[arg(long, value_name = "URL", conflicts_with = "memcached")]
        redis: Option<String>,
        /// Share the quotas through this Memcached server, such as 127.0.0.1:11211; repeat it for several
        #[arg(long, value_name = "ADDR")]
        memcached: Vec<String>,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    run(Command::parse())
        .await
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(Command::Serve { listen, redis, memcached }: Command) -> Result<(), BoxError> {
    let store: Option<Arc<dyn Store>> = match redis {
        Some(url) => Some(Arc::new(RedisLimits::new(Redis::open(url)?))),
        None if memcached.is_empty() => None,
        None => Some(Arc::new(MemcachedLimits::new(memcached)?)),
    };
    Server::start(listen, app::router(store)?.merge(metrics::router()?)).await?.until_ctrl_c().await
}
