//! One server's part of an open sale: the calls of `trade.lua`, typed.

use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use redis::ToRedisArgs;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tower_weir_stock::check::MAX_RESTOCKS;
use tower_weir_stock::{Restocked, StockError, Ticket, check};

use super::health::Health;
use super::opening::Part;
use super::view::{Parcel, Reading};
use super::winners::Winners;
use crate::Script;

const SOURCE: &str = include_str!("trade.lua");
static TRADE: LazyLock<Script> = LazyLock::new(|| Script::new(format!("local IS_AWAITED = false\n{SOURCE}")));
static AWAITED_TRADE: LazyLock<Script> = LazyLock::new(|| Script::new(format!("local IS_AWAITED = true\n{SOURCE}")));

// The script's own constants.
const MISSING: i64 = -1;
const SHORT: u64 = 0;
const TICKET: u64 = 1;
const FROZEN: u64 = 2;
const ADDED: u64 = 0;
const REPEATED: u64 = 1;
const OTHER_QUANTITY: u64 = 2;
const TOO_OFTEN: u64 = 3;
const TOO_MANY: u64 = 4;

pub(super) const MAX_TOTAL: u64 = 1_000_000_000;

pub(super) type Answer<T> = Result<T, StockError>;

#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub(super) buyer: &'a str,
    pub(super) quantity: u64,
    pub(super) hold: Option<Duration>,
}

pub(super) enum Issue {
    Ticket(Ticket),
    /// The buyer has no ticket, and this server has too few items.
    Short {
        left: u64,
    },
    /// Items came back, and go on sale after this long.
    Frozen(Duration),
}

pub(super) struct Shard {
    part: Part,
    /// Names this opening of the sale here. A server that was emptied and opened anew has another.
    mark: String,
    /// The most changes that the server has reported. With fewer, it has lost writes.
    version: AtomicU64,
    health: Health,
    winners: RwLock<Winners>,
    /// Held by the one caller who fetches items for all who wait.
    pub(super) gathering: Mutex<()>,
    pub(super) gatherings: AtomicU64,
}

impl Shard {
    pub(super) fn new(part: Part, mark: String) -> Self {
        Self {
            part,
            mark,
            version: AtomicU64::new(0),
            health: Health::default(),
            winners: RwLock::default(),
            gathering: Mutex::default(),
            gatherings: AtomicU64::new(0),
        }
    }

    pub(super) fn place(&self) -> usize {
        self.part.place
    }

    pub(super) fn total(&self) -> u64 {
        self.part.total()
    }

    pub(super) fn may_know(&self, buyer: &str) -> bool {
        self.winners.read().may_include(buyer)
    }

    pub(super) async fn issue(&self, order: Order<'_>, parcels: &[Parcel]) -> Answer<Issue> {
        let hold = order.hold.map_or(0, micros);
        let parcels: Vec<_> = parcels.iter().map(|parcel| (parcel.from, parcel.ever_sent)).collect();
        self.about_buyer(("issue", order.buyer, order.quantity, hold, self.part.servers, self.place(), parcels)).await
    }

    pub(super) async fn ticket(&self, buyer: &str) -> Answer<Option<Ticket>> {
        Ok(self.about_buyer(("ticket", buyer)).await?.ticket())
    }

    pub(super) async fn confirm(&self, buyer: &str, number: u64) -> Answer<Ticket> {
        self.about_buyer(("confirm", buyer, number)).await?.ticket().ok_or(StockError::NoSuchTicket)
    }

    /// Returns once no instance can still be saying "sold out".
    pub(super) async fn release(&self, buyer: &str, number: u64) -> Answer<bool> {
        let [released, wait] = self.numbers(("release", buyer, number)).await?;
        sit_out(wait).await;
        Ok(released == 1)
    }

    /// Returns once no instance can still be saying "sold out", also for a repeat.
    pub(super) async fn restock(&self, id: &str, quantity: u64) -> Answer<Restocked> {
        check::restock_id(id).and(check::quantity(quantity))?;
        let max_items = MAX_TOTAL.saturating_sub(self.part.opening_total);
        let [outcome, restocked, first, wait] =
            self.numbers(("restock", id, quantity, max_items, MAX_RESTOCKS)).await?;
        self.part.note_restocked(restocked);
        let room = max_items.saturating_sub(restocked);
        let cause = match outcome {
            ADDED | REPEATED => {
                sit_out(wait).await;
                return Ok(Restocked::new(self.part.opening_total.saturating_add(restocked), outcome == REPEATED));
            }
            OTHER_QUANTITY => format!("restock {id:?} was for {first} items, not {quantity}; use a new id"),
            TOO_OFTEN => format!("the sale has had {MAX_RESTOCKS} restocks; open a new sale"),
            TOO_MANY => format!("the sale has room for {room} more items, not {quantity}; add fewer"),
            _ => return Err(self.garbled()),
        };
        Err(StockError::RestockRefused { cause })
    }

    pub(super) async fn send(&self, to: usize, needed: u64) -> Answer<Parcel> {
        let [items, ever_sent, wait] = self.numbers(("send", to, needed)).await?;
        sit_out(wait).await;
        Ok(Parcel { from: self.place(), to, ever_sent, items })
    }

    pub(super) async fn receive(&self, parcel: Parcel) -> Answer<()> {
        self.numbers(("receive", parcel.from, parcel.ever_sent)).await.map(|[]| ())
    }

    /// Reads the counts. If the server is empty, also brings the list of winners up to date. One caller at a time.
    pub(super) async fn read(&self, lease: Duration) -> Answer<Reading> {
        if self.health.is_silent() {
            return Err(self.unavailable("it has stopped answering"));
        }
        // A new list takes the place of the old only once it is whole.
        let mut anew: Option<Winners> = None;
        loop {
            let cursor = anew.as_ref().map_or_else(|| self.winners.read().cursor(), Winners::cursor);
            let asked = Instant::now();
            let (numbers, buyers) = self.call(("survey", self.part.servers, micros(lease), cursor)).await?;
            let Some((&[left, live, leased, cursor, more, restocked], moved)) = numbers.split_first_chunk() else {
                return Err(self.garbled());
            };
            self.part.note_restocked(restocked);
            match &mut anew {
                Some(winners) => winners.add(&buyers, cursor),
                None => self.winners.write().add(&buyers, cursor),
            }
            if more == 1 {
                continue;
            }
            if left == 0 {
                if let Some(winners) = anew.take() {
                    *self.winners.write() = winners;
                } else if self.winners.read().is_bloated(live) {
                    anew = Some(Winners::default());
                    continue;
                }
            }
            // Counted from before the call, so that it ends here no later than on the server.
            let leased_until = asked + Duration::from_micros(leased).min(lease);
            return Ok(Reading { left, leased_until, moved: moved.as_chunks().0.to_vec() });
        }
    }

    async fn about_buyer(&self, call: impl ToRedisArgs) -> Answer<Issue> {
        match self.call(call).await?.0[..] {
            [TICKET, number, quantity, rest] => {
                Ok(Issue::Ticket(Ticket::new(number, quantity, (rest > 0).then(|| Duration::from_micros(rest)))))
            }
            [SHORT, left] => Ok(Issue::Short { left }),
            [FROZEN, wait] => Ok(Issue::Frozen(Duration::from_micros(wait))),
            _ => Err(self.garbled()),
        }
    }

    async fn numbers<const N: usize>(&self, call: impl ToRedisArgs) -> Answer<[u64; N]> {
        self.call(call).await?.0.try_into().map_err(|_| self.garbled())
    }

    async fn call(&self, call: impl ToRedisArgs) -> Answer<(Vec<u64>, Vec<String>)> {
        let Some(_turn) = self.health.admit() else {
            return Err(self.unavailable("it has stopped answering"));
        };
        let arguments = (&self.mark, self.version.load(Relaxed), call);
        let script = if self.part.redis.waits_for_replicas() { &AWAITED_TRADE } else { &TRADE };
        let reply = self.part.redis.eval::<(i64, _, _)>(script, &self.part.keys, arguments).await;
        self.health.note_outcome(reply.as_ref().err());
        let answer = match reply {
            Ok((version @ 0.., numbers, buyers)) => {
                self.version.fetch_max(version.unsigned_abs(), Relaxed);
                Ok((numbers, buyers))
            }
            Ok((MISSING, ..)) => Err(self.unavailable("it has lost the sale; restore its data, or open a new sale")),
            Ok(_) => Err(self.unavailable("it has lost writes, so it sells no more; open a new sale for what is left")),
            Err(error) => Err(StockError::Unavailable { cause: error.to_string() }),
        };
        self.health.log(&self.part, answer.as_ref().err());
        answer
    }

    fn garbled(&self) -> StockError {
        self.unavailable("its reply has an unknown form")
    }

    fn unavailable(&self, problem: impl Display) -> StockError {
        StockError::Unavailable { cause: format!("Redis at {}: {problem}", self.part.redis.address()) }
    }
}

impl Issue {
    fn ticket(self) -> Option<Ticket> {
        if let Self::Ticket(ticket) = self { Some(ticket) } else { None }
    }
}

/// Waits for the sold-out leases that a server has given to end.
async fn sit_out(micros: u64) {
    if micros > 0 {
        sleep(Duration::from_micros(micros)).await;
    }
}

fn micros(time: Duration) -> u64 {
    u64::try_from(time.as_micros()).unwrap_or(u64::MAX)
}
