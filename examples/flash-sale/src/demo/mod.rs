//! Opens a sale on loopback, sends a crowd at it, and checks what came of it. Then does the same with a waiting room.

mod client;
mod crowd;
pub(crate) mod endless;
mod invariants;
mod table;

use std::net::Ipv4Addr;
use std::sync::Arc;

use tower::BoxError;
use tower_weir_console::Console;
use tower_weir_stock::MemoryStock;
use tower_weir_waiting_room::WaitingRoomLayer;

use crate::server::Server;
use crate::{app, room};
use client::Client;
use crowd::Attempt;

const ITEMS: u64 = 1000;
const ROOM_RATE: u32 = 100;
/// Who counts as having come first: as many as there are items, and a tenth more.
const FIRST_COMERS: usize = 1100;

pub(crate) async fn run() -> Result<(), BoxError> {
    let without_room = sell(None).await?;
    println!("\nThe same crowd again, with a waiting room that lets in {ROOM_RATE} a second.");
    let with_room = sell(Some(room::build("demo", ROOM_RATE, None)?)).await?;

    println!();
    for (run, rush) in [("without the waiting room", without_room), ("with the waiting room", with_room)] {
        let (first, later_vips) = table::early_winners(&rush, FIRST_COMERS);
        println!(
            "{run}, {first} of the {ITEMS} winners were among the first {FIRST_COMERS} to come, and {later_vips} were \
             VIPs who came later"
        );
    }
    Ok(())
}

async fn sell(room: Option<WaitingRoomLayer>) -> Result<Vec<Attempt>, BoxError> {
    let promises_of_layers = if room.is_some() { invariants::of_the_room } else { invariants::of_the_limits };
    let (checkout, _) = app::checkout(None, Console::builder())?;
    let app = app::router(Arc::new(MemoryStock::new(ITEMS)), checkout, room);
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), app).await?;
    let client = Client::new(server.address);

    println!("{} buyers want {ITEMS} items at http://{}\n", crowd::BUYERS, server.address);
    let rush = crowd::rush(&client).await?;
    println!("  the winners ask again");
    let repeats = crowd::ask_again(&client, &rush).await?;
    let left = client.left().await?;

    table::print(&rush);
    let checks = [&invariants::of_the_stock(&rush, &repeats, ITEMS, left)[..], &promises_of_layers(&rush)].concat();
    for (held, promise) in &checks {
        println!("{:<7}{promise}", if *held { "ok" } else { "BROKEN" });
    }
    if checks.iter().all(|(held, _)| *held) { Ok(rush) } else { Err("an invariant broke".into()) }
}
