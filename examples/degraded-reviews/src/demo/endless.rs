//! A crowd that never goes home. Each minute brings it a surge at the tills, and then a database outage.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::client::Client;

const WAVE_GAP: Duration = Duration::from_millis(50);
const WAVES_A_MINUTE: u64 = 1200;
/// 200 a second. The last two products have no reviews.
const READERS: Range<u64> = 1..11;
/// The tills serve 8 a wave, which is 160 a second.
const CALM_PAYERS: u64 = 2;
const PEAK_PAYERS: u64 = 11;
const SURGE_PEAK: u64 = 300;
const WAVES_BETWEEN_STEPS: u64 = 25;
const OUTAGE: Range<u64> = 800..960;
/// A machine that cannot keep up gets a smaller crowd. Each request takes two of the process's open files.
const MAX_WAITING: usize = 96;

/// The console shows what becomes of its requests, so it does not look at the answers.
pub(crate) async fn crowd(shop: SocketAddr) {
    let (client, mut waiting) = (Arc::new(Client::new(shop)), JoinSet::new());
    let mut waves = interval(WAVE_GAP);
    waves.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for wave in (0..WAVES_A_MINUTE).cycle() {
        waves.tick().await;
        if wave == OUTAGE.start || wave == OUTAGE.end {
            _ = client.steer_database(if OUTAGE.contains(&wave) { "down" } else { "healthy" }).await;
        }
        while waiting.try_join_next().is_some() {}
        let payers = PEAK_PAYERS.saturating_sub(wave.abs_diff(SURGE_PEAK) / WAVES_BETWEEN_STEPS).max(CALM_PAYERS);
        let customers = READERS.map(Some).chain((0..payers).map(|_| None));
        for product in customers.take(MAX_WAITING - waiting.len()) {
            let client = client.clone();
            waiting.spawn(async move {
                match product {
                    Some(product) => _ = client.read(product).await,
                    None => _ = client.check_out().await,
                }
            });
        }
    }
}
