//! A crowd that never goes home. Each minute it swells to three times what the shop serves, and ebbs again.

use std::f64::consts::PI;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use super::client::Client;
use super::crowd::{BUYERS, Kind, MAX_IN_FLIGHT, WAVE_GAP, visit};

const TIDE: Duration = Duration::from_secs(60);
/// 200 and 1,500 buyers a second.
const LOW_TIDE: f64 = 4.0;
const HIGH_TIDE: f64 = 30.0;
const ONE_VIP_IN: u64 = 20;
/// Each bot, and the number of waves from one of its tries to the next. Together they try about 100 times a second.
const BOTS: [(&str, u64); 4] = [("sniper-bot", 1), ("reseller-7", 2), ("auto-cart", 3), ("reseller-2", 5)];

/// The console shows what becomes of its requests, so it does not look at the answers.
pub(crate) async fn crowd(shop: SocketAddr) {
    let (client, mut visits, mut people) = (Client::new(shop), JoinSet::new(), 0..);
    let in_flight = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
    let (opened, mut waves) = (Instant::now(), interval(WAVE_GAP));
    waves.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for wave in 0..u64::MAX {
        waves.tick().await;
        while visits.try_join_next().is_some() {}
        let tide = (PI * opened.elapsed().div_duration_f64(TIDE)).sin().powi(4);
        let size = LOW_TIDE + (HIGH_TIDE - LOW_TIDE) * tide;
        let people = people.by_ref().take(size.round() as usize).map(|number: u64| match number % ONE_VIP_IN {
            0 => (Kind::Vip, format!("vip-{number}")),
            _ => (Kind::Ordinary, format!("buyer-{number}")),
        });
        let bots =
            BOTS.iter().filter(|(_, gap)| wave.is_multiple_of(*gap)).map(|(bot, _)| (Kind::Bot, bot.to_string()));
        for (kind, buyer) in bots.chain(people).take(BUYERS - visits.len()) {
            let Ok(permit) = in_flight.clone().try_acquire_owned() else { break };
            visits.spawn(visit(client.clone(), kind, buyer, permit));
        }
    }
}
