//! A sale in virtual time, whose buyers ask again when they are told to.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::time::{Instant, sleep_until};
use tower_weir_stock::{MemoryStock, Stock, StockError};

use crate::Outcome;

/// Requests that are due within one step are in flight together.
pub(super) const STEP: Duration = Duration::from_millis(10);
/// The buyers come evenly over this time.
const ARRIVALS: Duration = Duration::from_secs(30);
/// Those who walk away do so at a random moment within this time of their arrival.
const LONGEST_PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_SALE: Duration = Duration::from_secs(600);

pub(super) enum Answer {
    In,
    AskAgainIn(Duration),
    SoldOut,
}

pub(super) trait Door {
    /// Answers the requests of one step.
    async fn ask(&mut self, buyers: &[u32]) -> Outcome<Vec<Answer>>;

    /// Is told that the stock is gone.
    async fn close(&mut self) -> Outcome;
}

/// Buyers are numbered in order of arrival, and every third on average walks away.
#[derive(Debug)]
pub(super) struct Sale {
    pub(super) buyers: u32,
    pub(super) items: u32,
    /// Admissions a second.
    pub(super) rate: u32,
    pub(super) instances: usize,
    pub(super) seed: u64,
}

impl Sale {
    pub(super) const THREE_MILLION: Self =
        Self { buyers: 3_000_000, items: 100_000, rate: 1000, instances: 10, seed: 1 };

    /// The percentage of the winners who were among the first to come. Those are a tenth more than there are items,
    /// without the ones who walked away. It fails unless exactly the stock is sold and everyone else has heard so.
    pub(super) fn run<D: Door>(&self, door: impl FnOnce() -> Outcome<D>) -> Outcome<f64> {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build()?;
        let Ending { winners, has_left } = runtime.block_on(async { self.sell(door()?).await })?;
        let mut stayers = (0..self.buyers).filter(|buyer| !has_left[*buyer as usize]);
        let last_early = stayers.nth(self.items as usize * 11 / 10 - 1).ok_or("too few buyers stayed")?;
        Ok(100.0 * winners.iter().filter(|winner| **winner <= last_early).count() as f64 / f64::from(self.items))
    }

    async fn sell(&self, mut door: impl Door) -> Outcome<Ending> {
        let (stock, mut random) = (MemoryStock::new(self.items.into()), fastrand::Rng::with_seed(self.seed));
        let arrival = |buyer: u32| ARRIVALS * buyer / self.buyers;
        let patience = |buyer| (random.u8(..3) == 0).then(|| arrival(buyer) + LONGEST_PATIENCE.mul_f64(random.f64()));
        let leaves_at: Vec<_> = (0..self.buyers).map(patience).collect();
        let mut agenda = BTreeMap::<u32, Vec<u32>>::new();
        (0..self.buyers).for_each(|buyer| agenda.entry(step_of(arrival(buyer))).or_default().push(buyer));

        let mut ending = Ending { winners: Vec::new(), has_left: vec![false; self.buyers as usize] };
        let (start, mut numbers, mut requests, mut sold_out_at) = (Instant::now(), HashSet::new(), 0, None);
        for step in 0..step_of(LONGEST_SALE) {
            let (now, buyers) = (STEP * step, agenda.remove(&step).unwrap_or_default());
            sleep_until(start + now).await;
            requests += buyers.len();
            for (buyer, answer) in buyers.iter().copied().zip(door.ask(&buyers).await?) {
                match answer {
                    Answer::In => match stock.claim(&buyer.to_string(), 1).await {
                        Ok(ticket) if numbers.insert(ticket.number()) => ending.winners.push(buyer),
                        Err(StockError::SoldOut { .. }) => {
                            door.close().await.map(|()| _ = sold_out_at.get_or_insert(now))?
                        }
                        other => return Err(format!("a buyer got {other:?}").into()),
                    },
                    Answer::AskAgainIn(wait) if leaves_at[buyer as usize].is_some_and(|end| now + wait > end) => {
                        ending.has_left[buyer as usize] = true;
                    }
                    Answer::AskAgainIn(wait) => agenda.entry(step_of(now + wait)).or_default().push(buyer),
                    Answer::SoldOut => {}
                }
            }
            if let Some(sold_out_at) = sold_out_at.filter(|_| agenda.is_empty() && numbers.len() == self.items as usize)
            {
                let (sold, left) = (numbers.len(), ending.has_left.iter().filter(|has_left| **has_left).count());
                eprintln!("{sold} sold in {sold_out_at:.1?}, all knew by {now:.1?}, {left} left, {requests} requests");
                return Ok(ending);
            }
        }
        Err(format!("the sale did not end: {} of {} items were sold", numbers.len(), self.items).into())
    }
}

struct Ending {
    winners: Vec<u32>,
    /// For each buyer, whether they gave up before they had an answer.
    has_left: Vec<bool>,
}

fn step_of(time: Duration) -> u32 {
    (time.as_millis() / STEP.as_millis()) as u32
}
