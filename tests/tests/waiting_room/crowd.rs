//! A crowd in paused time, whose members poll when they are told to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until};
use tower_weir_waiting_room::{LineStore, WaitingRoomBuilder, WaitingRoomLayer};
use weir_tests::room::Visitor;

/// Requests that are due within one step are in flight together.
const STEP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Habit {
    Patient,
    /// Takes a place, and never comes back.
    Leaves,
    /// Polls five times a second.
    Impatient,
}

/// One room without a store, or several that share one.
pub(crate) fn fleet(instances: usize, room: impl Fn() -> WaitingRoomBuilder) -> Vec<WaitingRoomLayer> {
    let store = LineStore::in_memory();
    (0..instances).map(|_| if instances == 1 { room() } else { room().store(store.clone()) }.build().unwrap()).collect()
}

/// Each member arrives at their time, and each request goes to any instance. Gives who entered and when, in that order.
pub(crate) async fn run(
    rooms: &[WaitingRoomLayer],
    members: &[(Duration, Habit)],
    length: Duration,
    random: &mut fastrand::Rng,
) -> Vec<(usize, Duration)> {
    let (start, mut entered) = (Instant::now(), Vec::new());
    let mut visitors: Vec<_> = (0..members.len()).map(Visitor::new).collect();
    let mut agenda: BinaryHeap<_> = members.iter().enumerate().map(|(who, (when, _))| Reverse((*when, who))).collect();
    while let Some(Reverse((next, _))) = agenda.peek().filter(|Reverse((next, _))| *next < length) {
        sleep_until(start + *next + STEP).await;
        let mut requests = Vec::new();
        while let Some(&Reverse((_, who))) = agenda.peek().filter(|Reverse((when, _))| *when <= start.elapsed()) {
            agenda.pop();
            let (mut visitor, room) = (visitors[who].clone(), &rooms[random.usize(..rooms.len())]);
            requests.push(async move { (who, visitor.ask(room).await, visitor) });
        }
        for (who, heard, visitor) in join_all(requests).await {
            visitors[who] = visitor;
            match members[who].1 {
                _ if heard.is_in() => entered.push((who, start.elapsed())),
                Habit::Patient => agenda.push(Reverse((start.elapsed() + heard.retry_after(), who))),
                Habit::Impatient => agenda.push(Reverse((start.elapsed() + 20 * STEP, who))),
                Habit::Leaves => {}
            }
        }
    }
    entered
}
