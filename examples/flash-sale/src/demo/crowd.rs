//! Who comes to the sale, and when.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tower::BoxError;

use super::client::{Answer, Client, Place};

pub(super) const BUYERS: usize = 20_000;
/// 5,000 buyers a second, which is ten times what the shop serves.
const WAVE_SIZE: usize = 100;
pub(super) const WAVE_GAP: Duration = Duration::from_millis(20);
/// Bots arrive all through the sale, like everyone else, and then try again with every wave for a while.
const WAVES_BETWEEN_BOTS: usize = 10;
const BOT_TRIES: usize = 50;
const ONE_VIP_IN: usize = 100;
/// Requests without an answer. A machine that cannot keep up slows the crowd down, rather than piling it up.
pub(super) const MAX_IN_FLIGHT: usize = 2000;
const MAX_POLLS: usize = 600;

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

/// Every request of the sale, in the order in which they were sent.
pub(super) async fn rush(client: &Client) -> Result<Vec<Attempt>, BoxError> {
    let (mut visits, in_flight) = (JoinSet::new(), Arc::new(Semaphore::new(MAX_IN_FLIGHT)));
    let mut waves = interval(WAVE_GAP);
    waves.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for wave in 0..BUYERS / WAVE_SIZE {
        waves.tick().await;
        for (kind, buyer) in arrivals(wave) {
            visits.spawn(visit(client.clone(), kind, buyer, in_flight.clone().acquire_owned().await?));
        }
        let arrived = (wave + 1) * WAVE_SIZE;
        if arrived.is_multiple_of(BUYERS / 8) {
            println!("  {arrived:>6} buyers have come, {:>4} items left", client.left().await?);
        }
    }
    let mut attempts = Vec::new();
    while let Some(visit) = visits.join_next().await {
        attempts.extend(visit??);
    }
    attempts.sort_by_key(|attempt| attempt.sent);
    Ok(attempts)
}

/// A person presses the button once, and asks again only if they are given a place in line. A bot keeps no place.
pub(super) async fn visit(
    client: Client,
    kind: Kind,
    buyer: String,
    mut permit: OwnedSemaphorePermit,
) -> Result<Vec<Attempt>, BoxError> {
    let (in_flight, mut attempts, mut held) = (permit.semaphore().clone(), Vec::new(), None);
    for _ in 0..MAX_POLLS {
        let (attempt, place) = attempt(&client, kind, &buyer, held).await?;
        drop(permit);
        attempts.push(attempt);
        let Some(place) = place.filter(|_| kind != Kind::Bot) else { return Ok(attempts) };
        sleep(place.ask_again_in).await;
        (held, permit) = (Some(place), in_flight.clone().acquire_owned().await?);
    }
    Err(format!("{buyer} is still in line after asking {MAX_POLLS} times").into())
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
        let (again, _) = attempt(client, winner.kind, &winner.buyer, None).await?;
        if again.reached_the_shop() {
            return Ok(again);
        }
        sleep(Duration::from_secs(1)).await;
    }
    Err(format!("{} is still refused, long after the rush", winner.buyer).into())
}

async fn attempt(
    client: &Client,
    kind: Kind,
    buyer: &str,
    place: Option<Place>,
) -> Result<(Attempt, Option<Place>), BoxError> {
    let sent = Instant::now();
    let (answer, place) = client.buy(buyer, place).await?;
    Ok((Attempt { buyer: buyer.to_owned(), kind, answer, sent, latency: sent.elapsed() }, place))
}
