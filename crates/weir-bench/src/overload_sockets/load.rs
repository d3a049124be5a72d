//! The callers. They run in a process of their own, and call only loopback.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use http::{StatusCode, Uri};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::Outcome;
use crate::child::answer_of_child;
use crate::overload::{CLIENT_DEADLINE, Spread, VIP_PATH, VIP_SHARE};

const MAX_CALLS: usize = 100_000;
const MAX_CALLERS: usize = 64;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) enum Pattern {
    /// Each caller waits for its reply before it calls again, which finds the capacity.
    Closed { callers: usize },
    /// Poisson arrivals, whatever the replies.
    Open { per_second: f64 },
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Load {
    pub(super) pattern: Pattern,
    /// Each call goes to one of them at random.
    pub(super) ports: Vec<u16>,
    /// The callers' patience counts from it.
    pub(super) service_time: Duration,
    /// The calls that count, by when they are due. Those before are a warm-up.
    pub(super) span: Range<Duration>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Tally {
    pub(super) served_per_second: f64,
    pub(super) vip_success: f64,
    /// The share of calls that got no answer in time, not even a refusal.
    pub(super) timed_out: f64,
    /// Of the calls that were served in time.
    pub(super) p99: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Served(Duration),
    Refused,
    TimedOut,
}

struct Call {
    due: Duration,
    is_vip: bool,
    fate: Fate,
}

impl Tally {
    fn of(mut calls: Vec<Call>, span: Range<Duration>) -> Self {
        calls.retain(|call| span.contains(&call.due));
        let latency = |call: &Call| if let Fate::Served(latency) = call.fate { Some(latency) } else { None };
        let mut latencies: Vec<_> = calls.iter().filter_map(latency).collect();
        latencies.sort_unstable();
        let vips = || calls.iter().filter(|call| call.is_vip);
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        Self {
            served_per_second: latencies.len() as f64 / (span.end - span.start).as_secs_f64(),
            vip_success: share(vips().filter_map(latency).count(), vips().count()),
            timed_out: share(calls.iter().filter(|call| call.fate == Fate::TimedOut).count(), calls.len()),
            p99: latencies.get(latencies.len() * 99 / 100).copied(),
        }
    }
}

#[derive(Clone)]
struct Caller {
    client: Client<HttpConnector, Body>,
    load: Arc<Load>,
    start: Instant,
}

impl Caller {
    /// Latency and the deadline run from when the call was due, so that a late sender hides no delay.
    async fn call(self, due: Duration, is_vip: bool) -> Outcome<Call> {
        let path = if is_vip { VIP_PATH } else { "/" };
        let port = fastrand::choice(&self.load.ports).ok_or("there is no port to call")?;
        let uri: Uri = format!("http://{}:{port}{path}", Ipv4Addr::LOCALHOST).parse()?;
        let exchange = async {
            let (head, body) = self.client.get(uri).await?.into_parts();
            body.collect().await?;
            Outcome::Ok(head.status)
        };
        let (sent, patience) = (self.start + due, self.load.service_time * CLIENT_DEADLINE);
        let status = timeout_at(sent + patience, exchange).await.ok().transpose()?;
        let latency = sent.elapsed();
        let fate = match status.filter(|_| latency <= patience) {
            Some(StatusCode::OK) => Fate::Served(latency),
            Some(StatusCode::SERVICE_UNAVAILABLE) => Fate::Refused,
            Some(other) => return Err(format!("the server answered {other}").into()),
            None => Fate::TimedOut,
        };
        Ok(Call { due, is_vip, fate })
    }

    async fn closed_loop(self, callers: usize) -> Outcome<Tally> {
        let in_turn = async || {
            let mut calls = Vec::new();
            while self.start.elapsed() < self.load.span.end && calls.len() < MAX_CALLS / MAX_CALLERS {
                calls.push(self.clone().call(self.start.elapsed(), false).await?);
            }
            Outcome::Ok(calls)
        };
        let calls = futures_util::future::try_join_all((0..callers.min(MAX_CALLERS)).map(|_| in_turn())).await?;
        Ok(Tally::of(calls.into_iter().flatten().collect(), self.load.span.clone()))
    }

    async fn open_loop(self, per_second: f64) -> Outcome<Tally> {
        let (mut random, mut calls, mut due) = (fastrand::Rng::with_seed(1), JoinSet::new(), Duration::ZERO);
        while due < self.load.span.end {
            if calls.len() == MAX_CALLS {
                return Err(format!("{per_second} calls a second come to more than {MAX_CALLS} calls").into());
            }
            sleep_until(self.start + due).await;
            calls.spawn(self.clone().call(due, random.f64() < VIP_SHARE));
            due = due.saturating_add(Duration::try_from_secs_f64(Spread::Exponential.draw(&mut random) / per_second)?);
        }
        Ok(Tally::of(calls.join_all().await.into_iter().collect::<Outcome<_>>()?, self.load.span.clone()))
    }
}

pub(super) fn from_another_process(load: &Load) -> Outcome<Tally> {
    answer_of_child(&["send-load", &serde_json::to_string(load)?])
}

/// Sends the load, and prints its tally.
pub(crate) fn send(load: &str) -> Outcome {
    let load: Arc<Load> = Arc::new(serde_json::from_str(load)?);
    let pattern = load.pattern;
    let tally = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let caller = Caller { client: Client::builder(TokioExecutor::new()).build_http(), load, start: Instant::now() };
        match pattern {
            Pattern::Closed { callers } => caller.closed_loop(callers).await,
            Pattern::Open { per_second } => caller.open_loop(per_second).await,
        }
    })?;
    println!("{}", serde_json::to_string(&tally)?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tally_counts_only_the_calls_that_were_due_in_its_span() {
        let second = Duration::from_secs(1);
        let call = |due, is_vip, fate| Call { due: second * due, is_vip, fate };
        let calls = vec![
            call(0, true, Fate::Served(second * 9)),
            call(1, true, Fate::Served(second)),
            call(1, true, Fate::Refused),
            call(2, false, Fate::Served(second * 2)),
            call(2, false, Fate::TimedOut),
        ];
        let Tally { served_per_second, vip_success, timed_out, p99 } = Tally::of(calls, second..second * 3);
        assert_eq!((served_per_second, vip_success, timed_out, p99), (1.0, 0.5, 0.25, Some(second * 2)));
    }
}
