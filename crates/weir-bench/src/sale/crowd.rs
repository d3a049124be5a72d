use std::collections::HashSet;
use std::time::Instant;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Runtime;
use tower_weir_redis::RedisStock;
use tower_weir_stock::{Stock, StockError, Ticket};

use crate::Outcome;
use crate::cases::Cases;
use crate::redis_server::RedisServer;
use crate::report::Unit;

const ITEMS: u64 = 100_000;
const SERVERS: usize = 10;
/// Each has its own connections and its own view of the sale, as a process would.
const INSTANCES: usize = 4;
const CALLERS_EACH: usize = 256;
const CALLS: Unit = Unit { name: "Redis calls", higher_is_better: false };

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    cases.heading("Selling 100,000 items on 10 Redis servers, beside a count of one call for each buyer");
    for (name, buyers) in [("crowd_300k", 300_000), ("crowd_3m", 3_000_000)] {
        cases.case(name, CALLS, || Ok([Runtime::new()?.block_on(sell(buyers))? as f64, f64::from(buyers)]))?;
    }
    Ok(())
}

/// The scripts that the servers ran, by their own count, from the opening to the last refusal.
async fn sell(buyers: u32) -> Outcome<u64> {
    let servers = try_join_all((0..SERVERS).map(|_| RedisServer::start())).await?;
    let mut shops = Vec::new();
    for _ in 0..INSTANCES {
        let connections = servers.iter().map(RedisServer::connect).collect::<Outcome<Vec<_>>>()?;
        shops.push(RedisStock::builder("bench", ITEMS).servers(connections).open().await?);
    }

    let started = Instant::now();
    let serve = |(first, shop): (u32, &RedisStock)| {
        tokio::spawn(claim_all(shop.clone(), (first..buyers).step_by(INSTANCES).collect()))
    };
    let mut winners = Vec::new();
    for served in try_join_all((0..).zip(&shops).map(serve)).await? {
        winners.extend(served?);
    }
    let time = started.elapsed();
    let calls = try_join_all(servers.iter().map(RedisServer::script_calls)).await?.iter().sum();

    let numbers: HashSet<_> = winners.iter().map(|(_, ticket)| ticket.number()).collect();
    if [winners.len(), numbers.len()] != [ITEMS as usize; 2] || shops[0].left().await? != 0 {
        return Err(format!("{} buyers got {} tickets for {ITEMS} items", winners.len(), numbers.len()).into());
    }
    if claim_all(shops[0].clone(), winners.iter().map(|&(id, _)| id).collect()).await? != winners {
        return Err("a winner who asked again got another answer".into());
    }
    eprintln!("{buyers} buyers bought exactly {} items in {time:.1?}", winners.len());
    Ok(calls)
}

/// The winners among `buyers`, in order. Everyone else must hear "sold out".
async fn claim_all(shop: RedisStock, buyers: Vec<u32>) -> Result<Vec<(u32, Ticket)>, StockError> {
    let shop = &shop;
    let claim = |id: u32| async move {
        match shop.claim(&format!("buyer-{id}"), 1).await {
            Err(StockError::SoldOut { .. }) => Ok(None),
            answer => answer.map(|ticket| Some((id, ticket))),
        }
    };
    let answers = stream::iter(buyers).map(claim).buffered(CALLERS_EACH);
    answers.try_filter_map(|winner| std::future::ready(Ok(winner))).try_collect().await
}
