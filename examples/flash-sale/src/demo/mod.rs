//! Opens a sale on loopback, sends a crowd at it, and checks what came of it.

mod client;
mod crowd;
pub(crate) mod endless;
mod invariants;
mod table;

use std::net::Ipv4Addr;
use std::sync::Arc;

use tower::BoxError;
use tower_weir_stock::MemoryStock;

use crate::app;
use crate::server::Server;
use client::Client;

const ITEMS: u64 = 1000;

pub(crate) async fn run() -> Result<(), BoxError> {
    let (app, _) = app::build(Arc::new(MemoryStock::new(ITEMS)), None)?;
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), app).await?;
    let client = Client::new(server.address);

    println!("{} buyers want {ITEMS} items at http://{}\n", crowd::BUYERS, server.address);
    let rush = crowd::rush(&client).await?;
    println!("  the winners ask again");
    let repeats = crowd::ask_again(&client, &rush).await?;
    let left = client.left().await?;

    table::print(&rush);
    let checks = invariants::check(&rush, &repeats, ITEMS, left);
    for (held, promise) in &checks {
        println!("{:<7}{promise}", if *held { "ok" } else { "BROKEN" });
    }
    if checks.iter().all(|(held, _)| *held) { Ok(()) } else { Err("an invariant broke".into()) }
}
