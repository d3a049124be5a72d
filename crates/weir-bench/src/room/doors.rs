//! What stands between the crowd and the stock.

use std::num::NonZeroU32;
use std::time::Duration;

use futures_util::future::join_all;
use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use tower_weir_waiting_room::{LineStore, Notice, WaitingRoomLayer};

use super::crowd::{Answer, Door, STEP, Sale};
use super::visit::{TICKET, room, visit};
use crate::Outcome;

/// Instances that share one line. Each request goes to any of them.
pub(super) struct Rooms {
    instances: Vec<WaitingRoomLayer>,
    /// Each buyer's latest.
    tickets: Vec<Option<HeaderValue>>,
    random: fastrand::Rng,
}

impl Rooms {
    pub(super) fn new(sale: &Sale) -> Outcome<Self> {
        let store = LineStore::in_memory();
        let instance = |_| room(sale.rate.into(), Duration::from_secs(1)).store(store.clone()).build();
        Ok(Self {
            instances: (0..sale.instances).map(instance).collect::<Result<_, _>>()?,
            tickets: vec![None; sale.buyers as usize],
            random: fastrand::Rng::with_seed(sale.seed),
        })
    }
}

impl Door for Rooms {
    async fn ask(&mut self, buyers: &[u32]) -> Outcome<Vec<Answer>> {
        let Self { instances, tickets, random } = self;
        let ask =
            |buyer: &u32| visit(&instances[random.usize(..instances.len())], *buyer, tickets[*buyer as usize].clone());
        let mut answers = Vec::new();
        for (buyer, mut response) in buyers.iter().zip(join_all(buyers.iter().map(ask)).await) {
            if let Some(ticket) = response.headers_mut().remove(TICKET) {
                tickets[*buyer as usize] = Some(ticket);
            }
            answers.push(match (response.status(), response.headers().get(RETRY_AFTER)) {
                (StatusCode::OK, _) => Answer::In,
                (StatusCode::GONE, _) => Answer::SoldOut,
                (_, Some(seconds)) => Answer::AskAgainIn(Duration::from_secs(seconds.to_str()?.parse()?)),
                (status, None) => return Err(format!("a buyer got {status}").into()),
            });
        }
        Ok(answers)
    }

    async fn close(&mut self) -> Outcome {
        self.instances[0].close(Notice::new(StatusCode::GONE, "sold_out", "Sold out.")).await
    }
}

/// One exact rate limit for the whole fleet. Those whom it refuses ask again as often as the room's crowd does.
pub(super) struct Limiter {
    limiter:
        RateLimiter<NotKeyed, InMemoryState, FakeRelativeClock, NoOpMiddleware<<FakeRelativeClock as Clock>::Instant>>,
    is_closed: bool,
    random: fastrand::Rng,
}

impl Limiter {
    pub(super) fn new(sale: &Sale) -> Outcome<Self> {
        let quota = Quota::per_second(NonZeroU32::try_from(sale.rate)?);
        let limiter = RateLimiter::direct_with_clock(quota, FakeRelativeClock::default());
        Ok(Self { limiter, is_closed: false, random: fastrand::Rng::with_seed(sale.seed) })
    }
}

impl Door for Limiter {
    async fn ask(&mut self, buyers: &[u32]) -> Outcome<Vec<Answer>> {
        self.limiter.clock().advance(STEP);
        let answer = |_| match self.limiter.check() {
            _ if self.is_closed => Answer::SoldOut,
            Ok(()) => Answer::In,
            Err(_) => Answer::AskAgainIn(Duration::from_secs(self.random.u64(15..=30))),
        };
        Ok(buyers.iter().map(answer).collect())
    }

    async fn close(&mut self) -> Outcome {
        self.is_closed = true;
        Ok(())
    }
}
