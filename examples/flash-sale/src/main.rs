//! A flash sale that stays fair and never oversells. The wiring to copy is in `app.rs`.

mod app;
mod console;
mod demo;
mod policy;
mod restock;
mod room;
mod server;
mod shop;
mod sign_in;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use axum::routing::post;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, value_parser};
use tower::BoxError;
use tower_weir_console::Console;
use tower_weir_redis::{Redis, RedisLimits, RedisStock};
use tower_weir_stock::{MemoryStock, Stock};

use console::Watching;
use restock::Restock;
use server::Server;

/// A flash sale that stays fair and never oversells.
#[derive(Parser)]
enum Command {
    /// Sell until Ctrl-C
    Serve(Serve),
    /// Add items to a sale on Redis
    Restock(Restock),
    /// Send 20,000 buyers at 1,000 items, without a waiting room and with one, and check the outcome
    Demo,
}

#[derive(Args)]
struct Serve {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// How many items the sale opens with; keep the same number after a restock
    #[arg(long, value_name = "N", default_value_t = 1000, allow_negative_numbers = true)]
    stock: u64,
    /// What the sale is called; instances on the same Redis servers share a sale by its name
    #[arg(long, value_name = "NAME", default_value = "flash-sale", value_parser = NonEmptyStringValueParser::new())]
    sale: String,
    /// A Redis server; repeat it for more. Limits and the line live on the first, and the stock is spread over all
    #[arg(long, value_name = "URL")]
    redis: Vec<String>,
    /// Keep buyers in line, and let N in each second. With --redis, the instances share the line and $WEIR_ROOM_SECRET
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    #[arg(allow_negative_numbers = true)]
    waiting_room: Option<u32>,
    /// A policy file, whose stack named "buy" replaces the built-in limits; saving it changes them
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    watching: Watching,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(flags) => serve(flags).await,
        Command::Restock(restock) => restock.run().await,
        Command::Demo => demo::run().await,
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(Serve { listen, stock, sale, redis, waiting_room, policy, watching }: Serve) -> Result<(), BoxError> {
    watching.check(listen)?;
    // Shows the warnings about Redis's settings, each outage, each reload, and each change from the console.
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();

    let servers: Result<Vec<_>, _> = redis.iter().map(Redis::open).collect();
    let servers = servers.map_err(|error| format!("--redis: {error}"))?;
    let fleet = servers.first().cloned().map(RedisLimits::new);
    // These come first, so that a mistake in them opens no sale.
    let room = waiting_room.map(|rate| room::build(&sale, rate, servers.first())).transpose()?;
    let policy = policy.map(|file| policy::watch(&file, fleet.clone())).transpose()?;
    let console = room.iter().fold(Console::builder(), |console, room| console.layer("buy", room));
    let (checkout, console) = match policy {
        Some(policy) => (post(shop::buy).route_layer(policy.stack("buy")?), console.policy(&policy)),
        None => app::checkout(fleet, console)?,
    };

    let stock: Arc<dyn Stock> = match servers.is_empty() {
        true => Arc::new(MemoryStock::new(stock)),
        false => Arc::new(RedisStock::builder(&sale, stock).servers(servers).open().await?),
    };
    let total = stock.total();
    let server = Server::start(listen, app::router(stock, checkout, room)).await?;
    eprintln!("the sale {sale:?} is open, with a total of {total}");
    let console = console.title(sale).most_refused_keys(4);
    watching.start(console, server.address, demo::endless::crowd).await?;
    server.until_ctrl_c().await
}
