//! Who comes to the sale, and when.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tower::BoxError;

use super::client::{Answer, Client};

pub(super) const BUYERS: usize = 20_000;
/// 5,000 buyers a second, which is ten times what the shop serves.
const WAVE_SIZE: usize = 100;
pub(super) const WAVE_GAP: Duration = Duration::from_millis(20);
/// Bots arrive all through the sale, like everyone else, and then try again with every wave for a while.
const WAVES_BETWEEN_BOTS: usize = 10;
const BOT_TRIES: usize = 50;
const ONE_VIP_IN: usize = 100;
/// A machine that cannot keep up slows the crowd down, rather than piling it up.
pub(super) const MAX_WAITING: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Vip,
    Ordinary,
    Bot,
}

/// One press of the button.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub(super) buyer: String,
    pub(super) kind: Kind,
    pub(super) answer: Answer,
    pub(super) sent: Instant,
    pub(super) latency: Duration,
}

impl Attempt {
    pub(super) fn ticket(&self) -> Option<u64> {
        if let Answer::Ticket(number) = self.answer { Some(number) } else { None }
    }

    pub(super) fn reached_the_shop(&self) -> bool {
        !matches!(self.answer, Answer::Refused { .. })
    }
}

pub(super) async fn rush(client: &Client) -> Result<Vec<Attempt>, BoxError> {
    let (mut attempts, mut waiting) = (Vec::new(), JoinSet::new());
    let mut waves = interval(WAVE_GAP);
    waves.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for wave in 0..BUYERS / WAVE_SIZE {
        waves.tick().await;
        for (kind, buyer) in arrivals(wave) {
            if waiting.len() >= MAX_WAITING
                && let Some(answered) = waiting.join_next().await
            {
                attempts.push(answered??);
            }
            waiting.spawn(attempt(client.clone(), kind, buyer));
        }
        let arrived = (wave + 1) * WAVE_SIZE;
        if arrived.is_multiple_of(BUYERS / 8) {
            println!("  {arrived:>6} buyers have come, {:>4} items left", client.left().await?);
        }
    }
    while let Some(answered) = waiting.join_next().await {
        attempts.push(answered??);
    }
    Ok(attempts)
}

fn arrivals(wave: usize) -> impl Iterator<Item = (Kind, String)> {
    // A bot that arrives takes the last place in its wave.
    let places = wave * WAVE_SIZE..(wave + 1) * WAVE_SIZE - usize::from(wave.is_multiple_of(WAVES_BETWEEN_BOTS));
    let people = places.map(|place| match place % ONE_VIP_IN {
        0 => (Kind::Vip, format!("vip-{place}")),
        _ => (Kind::Ordinary, format!("buyer-{place}")),
    });
    let bots = (0..=wave).step_by(WAVES_BETWEEN_BOTS).filter(move |arrival| wave - arrival < BOT_TRIES);
    people.chain(bots.map(|bot| (Kind::Bot, format!("bot-{bot}"))))
}

/// Everyone who won, bots aside, presses the button again, as after a lost reply.
pub(super) async fn ask_again(client: &Client, rush: &[Attempt]) -> Result<Vec<Attempt>, BoxError> {
    let winners = rush.iter().filter(|attempt| attempt.kind != Kind::Bot && attempt.ticket().is_some());
    stream::iter(winners).map(|winner| insist(client, winner)).buffer_unordered(32).try_collect().await
}

async fn insist(client: &Client, winner: &Attempt) -> Result<Attempt, BoxError> {
    for _ in 0..15 {
        let again = attempt(client.clone(), winner.kind, winner.buyer.clone()).await?;
        if again.reached_the_shop() {
            return Ok(again);
        }
        sleep(Duration::from_secs(1)).await;
    }
    Err(format!("{} is still refused, long after the rush", winner.buyer).into())
}

async fn attempt(client: Client, kind: Kind, buyer: String) -> Result<Attempt, BoxError> {
    let sent = Instant::now();
    let answer = client.buy(&buyer).await?;
    Ok(Attempt { buyer, kind, answer, sent, latency: sent.elapsed() })
}
