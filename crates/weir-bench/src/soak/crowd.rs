//! Waves of visitors who have never come before. A wave outruns the shop's 500 orders a second, and so fills its queue.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::visit::{Fate, HangUp, buy};
use crate::Outcome;

pub(super) const WAVE_EVERY: Duration = Duration::from_secs(5);
pub(super) const WAVE_LASTS: Duration = Duration::from_millis(1200);
pub(super) const VISITORS: u32 = 1200;
const BOT_TRIES: usize = 5;

pub(super) struct Visitor {
    pub(super) id: String,
    pub(super) fates: Vec<Fate>,
}

/// One in 10 is a VIP and one in 50 a bot. One request in 10 is given up at each of the three stages.
pub(super) async fn wave(server: SocketAddr, wave: u32) -> Outcome<Vec<Visitor>> {
    let visits = (0..VISITORS).map(|place| {
        let number = wave * VISITORS + place;
        let mut random = fastrand::Rng::with_seed(number.into());
        let (kind, tries) = match random.u8(..50) {
            0 => ("bot", BOT_TRIES),
            1..=5 => ("vip", 1),
            _ => ("buyer", 1),
        };
        async move {
            sleep(WAVE_LASTS * place / VISITORS).await;
            let id = format!("{kind}-{number}");
            let hang_ups = [HangUp::WhileSending, HangUp::WhileWaiting, HangUp::BeforeReading];
            let mut hang_up = || hang_ups.get(random.usize(..10)).copied().unwrap_or(HangUp::Never);
            let fates = try_join_all((0..tries).map(|_| buy(server, &id, hang_up()))).await?;
            Ok(Visitor { id, fates })
        }
    });
    try_join_all(visits).await
}
