//! Open-loop Poisson arrivals in tokio's paused time. The clock jumps from event to event, to the nanosecond.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use http::{Request, Response, Uri};
use tokio::time::{Instant, advance};
use tower::{Service, ServiceExt};

use super::backend::{Backend, Capacity, Spread};

/// In service times.
pub(crate) const CLIENT_DEADLINE: u32 = 10;
pub(crate) const VIP_SHARE: f64 = 0.1;
pub(crate) const VIP_PATH: &str = "/vip";
const QUIET_TENANTS: u32 = 9;
/// The noisy tenant sends this many times what each of the others does.
const NOISE: u32 = 100;

#[derive(Clone, Copy)]
pub(super) struct Tenant(pub(super) u32);

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) capacity: Capacity,
    pub(super) spread: Spread,
    /// Arrivals, as a multiple of the first capacity.
    pub(super) load: f64,
    /// Without tenants, the favoured requests are VIPs. With them, they are those of the quiet tenants.
    pub(super) has_tenants: bool,
    pub(super) changes: Vec<(Duration, Capacity)>,
    /// The spans whose arrivals are counted, each by itself.
    pub(super) measured: Vec<Range<Duration>>,
    pub(super) seed: u64,
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    sent: u64,
    favoured_sent: u64,
    favoured_served: u64,
    /// Of the requests that were served in time.
    latencies: Vec<Duration>,
}

/// What one measured span showed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Figures {
    /// Requests served in time, over what the backend could do then.
    pub(super) goodput: f64,
    pub(super) unserved: f64,
    pub(super) favoured_success: f64,
    /// In service times. Infinite if nothing was served.
    pub(super) p99: f64,
}

impl Tally {
    fn figures(mut self, span: &Range<Duration>, scenario: &Scenario) -> Figures {
        let changed = scenario.changes.iter().rfind(|(at, _)| *at <= span.start);
        let capacity = changed.map_or(scenario.capacity, |(_, capacity)| *capacity);
        self.latencies.sort_unstable();
        let served = self.latencies.len();
        Figures {
            goodput: served as f64 / (span.end - span.start).as_secs_f64() / capacity.per_second(),
            unserved: 1.0 - served as f64 / self.sent as f64,
            favoured_success: self.favoured_served as f64 / self.favoured_sent as f64,
            p99: self
                .latencies
                .get(served * 99 / 100)
                .map_or(f64::INFINITY, |p99| p99.div_duration_f64(capacity.service_time)),
        }
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A request, and whether it is a favoured one.
fn draw_request(scenario: &Scenario, random: &mut fastrand::Rng) -> (Request<()>, bool) {
    let mut request = Request::new(());
    if scenario.has_tenants {
        let tenant = random.u32(..QUIET_TENANTS + NOISE).min(QUIET_TENANTS);
        request.extensions_mut().insert(Tenant(tenant));
        return (request, tenant < QUIET_TENANTS);
    }
    let is_vip = random.f64() < VIP_SHARE;
    if is_vip {
        *request.uri_mut() = Uri::from_static(VIP_PATH);
    }
    (request, is_vip)
}

/// Runs the scenario against the service that `protect` puts around the backend.
pub(super) async fn simulate<S, B>(scenario: &Scenario, protect: impl FnOnce(Backend) -> S) -> Vec<Figures>
where
    S: Service<Request<()>, Response = Response<B>> + Clone,
{
    let mut random = fastrand::Rng::with_seed(scenario.seed);
    let backend = Backend::new(scenario.capacity, scenario.spread, random.fork());
    let service = protect(backend.clone());
    let (start, patience) = (Instant::now(), scenario.capacity.service_time * CLIENT_DEADLINE);
    let end = start + scenario.measured.last().map_or(Duration::ZERO, |span| span.end) + patience;
    let mean_gap = Duration::from_secs_f64(1.0 / scenario.load / scenario.capacity.per_second());

    let mut tallies: Vec<Tally> = scenario.measured.iter().map(|_| Tally::default()).collect();
    let mut changes = scenario.changes.iter().peekable();
    let mut calls = FuturesUnordered::new();
    let mut deadlines: VecDeque<(Instant, AbortHandle)> = VecDeque::new();
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    let (mut now, mut next_arrival) = (start, start);

    while now < end {
        let next_end = backend.next_end().unwrap_or(end);
        let next = next_arrival.min(next_end);
        advance(next - now).await;
        now = next;
        if let Some((_, capacity)) = changes.next_if(|(at, _)| start + *at <= now) {
            backend.set_capacity(*capacity);
        }
        // Clients hang up at the first event past their deadline, and before it takes effect.
        while let Some((_, call)) = deadlines.pop_front_if(|(deadline, _)| *deadline < now) {
            call.abort();
        }
        if now == next_end {
            backend.end_next_job();
        } else {
            let (request, is_favoured) = draw_request(scenario, &mut random);
            let span = scenario.measured.iter().position(|span| span.contains(&(now - start)));
            if let Some(span) = span {
                tallies[span].sent += 1;
                tallies[span].favoured_sent += u64::from(is_favoured);
            }
            let (call, hang_up) = abortable(service.clone().oneshot(request));
            deadlines.push_back((now + patience, hang_up));
            calls.push(async move {
                let is_served = matches!(call.await, Ok(Ok(response)) if response.status().is_success());
                Some((span?, is_favoured, now)).filter(|_| is_served)
            });
            next_arrival = now + mean_gap.mul_f64(Spread::Exponential.draw(&mut random));
        }
        loop {
            match calls.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(Some((span, is_favoured, sent)))) => {
                    tallies[span].latencies.push(now - sent);
                    tallies[span].favoured_served += u64::from(is_favoured);
                }
                Poll::Ready(Some(None)) => {}
                Poll::Pending if woken.0.swap(false, Relaxed) => {}
                Poll::Pending | Poll::Ready(None) => break,
            }
        }
    }
    tallies.into_iter().zip(&scenario.measured).map(|(tally, span)| tally.figures(span, scenario)).collect()
}
