//! What a line of three million holds, in a fresh process and on Redis.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Duration;

use clap::ValueEnum;
use futures_util::future::join_all;
use tokio::runtime::Builder;
use tower_weir_waiting_room::WaitingRoomLayer;

use super::visit::{room, visit};
use crate::Outcome;
use crate::cases::Cases;
use crate::child::{answer_of_child, resident};
use crate::redis_server::RedisServer;
use crate::report::Unit;

const VISITORS: u32 = 3_000_000;
/// Visitors who ask Redis for a place at once.
const TOGETHER: u32 = 5000;
const HOUR: Duration = Duration::from_secs(3600);
const KILOBYTES: Unit = Unit { name: "kB", higher_is_better: false };

/// Whose line to fill.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Side {
    Room,
    Map,
}

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    let in_fresh_process = |side| answer_of_child::<f64>(&["fill-line", side]).map(|bytes| bytes / 1e3);
    cases.case("line_3m", KILOBYTES, || Ok([in_fresh_process("room")?, in_fresh_process("map")?]))?;
    cases.case("line_3m_redis", KILOBYTES, || Builder::new_current_thread().enable_all().build()?.block_on(on_redis()))
}

/// Prints the resident bytes that the line adds.
pub(crate) fn fill_line(side: Side) -> Outcome {
    let runtime = Builder::new_current_thread().enable_time().build()?;
    // Brings the code into memory. It is kept, so that the line cannot reuse what it held.
    let warm_up = room(1, HOUR).build()?;
    runtime.block_on(join(&warm_up, 1000, 1))?;
    let (before, room, mut places) = (resident()?, room(1, HOUR).build()?, HashMap::new());
    match side {
        Side::Room => runtime.block_on(join(&room, VISITORS, 1))?,
        Side::Map => places.extend((0..u64::from(VISITORS)).map(|visitor| (visitor, visitor))),
    }
    println!("{}", resident()?.saturating_sub(before));
    drop(black_box((warm_up, room, places)));
    Ok(())
}

/// Everything that the server holds for the room, and for a sorted set of the same visitors.
async fn on_redis() -> Outcome<[f64; 2]> {
    let server = RedisServer::start().await?;
    let redis = server.connect()?;
    let held = async || {
        let mut bytes = 0;
        for key in redis.query::<Vec<String>>(b"", redis::cmd("KEYS").arg("*")).await? {
            bytes += redis.query::<u64>(b"", redis::cmd("MEMORY").arg(("USAGE", key, "SAMPLES", 0))).await?;
        }
        Outcome::Ok(bytes as f64 / 1e3)
    };
    let room = room(1, HOUR).store(redis.clone()).build()?;
    join(&room, VISITORS, TOGETHER).await?;
    let ours = held().await?;
    for first in (0..VISITORS).step_by(TOGETHER as usize) {
        let members: Vec<_> = (first..first + TOGETHER).map(|visitor| (visitor, visitor)).collect();
        redis.query::<u64>(b"", redis::cmd("ZADD").arg("line").arg(members)).await?;
    }
    Ok([ours, held().await? - ours])
}

/// One visitor passes, and `count` more take places.
async fn join(room: &WaitingRoomLayer, count: u32, together: u32) -> Outcome {
    visit(room, count, None).await;
    for first in (0..count).step_by(together as usize) {
        join_all((first..first + together).map(|visitor| visit(room, visitor, None))).await;
    }
    match room.room_stats() {
        stats if stats.joined == u64::from(count) && !stats.store_is_failing => Ok(()),
        stats => Err(format!("not all of {count} visitors are in one line: {stats:?}").into()),
    }
}
