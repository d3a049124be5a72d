//! Opens the shop on loopback, takes it through an outage and a surge, and checks what its customers saw.

mod client;
pub(crate) mod endless;
mod phase;
mod report;

use std::net::Ipv4Addr;
use std::sync::Arc;

use tower::BoxError;

use crate::app::{self, App};
use crate::database::Database;
use crate::server::Server;
use client::Client;
use phase::{Phase, Stage};

const PHASES: [Phase; 5] = [
    Phase { name: "healthy", database: "healthy", payers: 2, degrades: false },
    Phase { name: "database down", database: "down", payers: 2, degrades: true },
    Phase { name: "database back", database: "healthy", payers: 2, degrades: false },
    Phase { name: "checkout surge", database: "healthy", payers: 64, degrades: true },
    Phase { name: "recovered", database: "healthy", payers: 2, degrades: false },
];

pub(crate) async fn run() -> Result<(), BoxError> {
    let database = Arc::new(Database::new());
    let data = tempfile::tempdir()?;
    let App { router, backlog, .. } = app::build(database.clone(), data.path()).await?;
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), router).await?;
    let stage = Stage::new(Client::new(server.address), database, backlog.clone());

    println!("Customers read reviews, post them and check out at http://{}\n", server.address);
    let mut records = Vec::new();
    for phase in PHASES {
        println!("  {}: the database is {}, and {} customers pay at once", phase.name, phase.database, phase.payers);
        records.push(stage.play(phase).await?);
    }

    let posted = stage.posted_reviews().await?;
    backlog.shutdown().await?;

    report::print_table(&records);
    let checks = report::check(&records, &posted);
    checks.iter().for_each(|(held, promise)| println!("{:<7}{promise}", if *held { "ok" } else { "BROKEN" }));
    checks.iter().all(|(held, _)| *held).then_some(()).ok_or_else(|| "an invariant broke".into())
}
