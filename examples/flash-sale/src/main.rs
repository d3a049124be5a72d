//! A flash sale that stays fair and never oversells. The wiring to copy is in `app.rs`.

mod app;
mod console;
mod demo;
mod policy;
mod server;
mod shop;
mod sign_in;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use tower::BoxError;
use tower_weir_console::Console;
use tower_weir_redis::{Redis, RedisLimits, RedisStock};
use tower_weir_stock::{MemoryStock, Stock};

use console::Watching;
use server::Server;

/// A flash sale that stays fair and never oversells.
#[derive(Parser)]
enum Command {
    /// Sell until Ctrl-C
    Serve {
        /// Where to listen; port 0 picks a free one
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
        listen: SocketAddr,
        /// How many items are on sale
        #[arg(long, value_name = "N", default_value_t = 1000, allow_negative_numbers = true)]
        stock: u64,
        /// What the sale is called; instances on the same Redis servers share a sale by its name
        #[arg(long, value_name = "NAME", default_value = "flash-sale", value_parser = NonEmptyStringValueParser::new())]
        sale: String,
        /// A Redis server; repeat it for more. Limits live on the first, and the stock is spread over all
        #[arg(long, value_name = "URL")]
        redis: Vec<String>,
        /// A policy file, whose stack named "buy" replaces the built-in limits; saving it changes them
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        #[command(flatten)]
        watching: Watching,
    },
    /// Send 20,000 buyers at 1,000 items, and check the outcome
    Demo,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve { listen, stock, sale, redis, policy, watching } => {
            serve(listen, stock, &sale, &redis, policy.as_deref(), watching).await
        }
        Command::Demo => demo::run().await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(
    listen: SocketAddr,
    items: u64,
    sale: &str,
    redis_urls: &[String],
    policy_file: Option<&Path>,
    watching: Watching,
) -> Result<(), BoxError> {
    watching.check(listen)?;
    // Shows the warnings about Redis's settings, each outage, each reload, and each change from the console.
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let servers: Result<Vec<_>, _> = redis_urls.iter().map(Redis::open).collect();
    let servers = servers.map_err(|error| format!("--redis: {error}"))?;
    let fleet = servers.first().cloned().map(RedisLimits::new);
    // Loaded first, so that a mistake in the file opens no sale.
    let policy = policy_file.map(|file| policy::watch(file, fleet.clone())).transpose()?;
    let buy = policy.as_ref().map(|policy| policy.stack("buy")).transpose()?;
    let stock: Arc<dyn Stock> = match servers.is_empty() {
        true => Arc::new(MemoryStock::new(items)),
        false => Arc::new(RedisStock::builder(sale, items).servers(servers).open().await?),
    };
    let (app, console) = match policy.zip(buy) {
        Some((policy, buy)) => (policy::router(stock, buy), Console::builder().layers_from(move || policy.layers())),
        None => app::build(stock, fleet)?,
    };
    let server = Server::start(listen, app).await?;
    eprintln!("the sale {sale:?} is open, with a total of {items}");
    let console = console.title(sale).most_refused_keys(4);
    watching.start(console, server.address, demo::endless::crowd).await?;
    server.until_ctrl_c().await
}
