//! Open-loop Poisson arrivals in tokio's paused time. The clock jumps from event to event, to the nanosecond.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, Either, abortable};
use futures_util::stream::FuturesUnordered;
use http::{Request, Response, Uri};
use tokio::time::{Instant, advance};
use tower::{Service, ServiceExt};

use super::backend::{Backend, Work};
use super::scenario::{CLIENT_DEADLINE, Conditions, Instance, ROUTE_RATIO, Scenario, Spread, VIP_SHARE};
use super::tally::{Figures, Sent, Tally};
use crate::Outcome;

pub(crate) const VIP_PATH: &str = "/vip";
const QUIET_TENANTS: u32 = 9;
/// The noisy tenant sends this many times what each of the others does.
const NOISE: u32 = 100;

#[derive(Clone, Copy)]
pub(super) struct Tenant(pub(super) u32);

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Both routes have the same paths, so a limit cannot tell them apart.
fn draw_request(scenario: &Scenario, conditions: Conditions, random: &mut fastrand::Rng) -> (Request<Work>, Sent) {
    let mean_work = conditions.service_time / if random.f64() < conditions.slow_share { 1 } else { ROUTE_RATIO };
    let work = mean_work.mul_f64(scenario.spread.draw(random));
    let mut request = Request::new(Work(work));
    if scenario.has_tenants {
        let tenant = random.u32(..QUIET_TENANTS + NOISE).min(QUIET_TENANTS);
        request.extensions_mut().insert(Tenant(tenant));
        return (request, Sent { work, is_favoured: tenant < QUIET_TENANTS });
    }
    let is_favoured = random.f64() < VIP_SHARE;
    if is_favoured {
        *request.uri_mut() = Uri::from_static(VIP_PATH);
    }
    (request, Sent { work, is_favoured })
}

async fn is_served<B>(service: impl Service<Request<Work>, Response = Response<B>>, request: Request<Work>) -> bool {
    service.oneshot(request).await.is_ok_and(|response| response.status().is_success())
}

/// Runs the scenario. `protect` starts one instance in front of the backend, and is told what its wall clock says.
pub(super) async fn simulate<S, B>(
    scenario: &Scenario,
    protect: impl Fn(Backend, SystemTime) -> Outcome<S>,
) -> Outcome<Vec<Figures>>
where
    S: Service<Request<Work>, Response = Response<B>> + Clone,
{
    let mut random = fastrand::Rng::with_seed(scenario.seed);
    let backend = Backend::new(scenario.discipline, scenario.start.workers);
    let (start, patience) = (Instant::now(), scenario.start.service_time * CLIENT_DEADLINE);
    let end = start + scenario.measured.last().map_or(Duration::ZERO, |span| span.end) + patience;
    let date = SystemTime::UNIX_EPOCH + Duration::from_nanos(random.u64(..1 << 61));
    let launch = |instance: &Instance| protect(backend.clone(), date + start.elapsed() + instance.clock_skew);
    let mut fleet = scenario.instances.iter().map(|it| Ok((*it, launch(it)?))).collect::<Outcome<Vec<_>>>()?;
    let by_weight = |(index, instance): (usize, &Instance)| std::iter::repeat_n(index, instance.weight as usize);
    let targets: Vec<usize> = scenario.instances.iter().enumerate().flat_map(by_weight).collect();

    let mut tallies: Vec<Tally> = scenario.measured.iter().map(|_| Tally::default()).collect();
    let (mut conditions, mut changes) = (scenario.start, scenario.changes.iter().peekable());
    let mut calls = FuturesUnordered::new();
    let mut deadlines: VecDeque<(Instant, AbortHandle)> = VecDeque::new();
    let woken = Arc::new(Woken::default());
    let waker = Waker::from(woken.clone());
    let (mut now, mut next_arrival) = (start, start);

    while now < end {
        let next_end = backend.next_end().unwrap_or(end).max(now);
        let next = next_arrival.min(next_end);
        advance(next - now).await;
        now = next;
        if let Some((_, changed)) = changes.next_if(|(at, _)| start + *at <= now) {
            conditions = *changed;
            backend.set_workers(conditions.workers);
        }
        // Clients hang up at the first event past their deadline, and before it takes effect.
        while let Some((_, call)) = deadlines.pop_front_if(|(deadline, _)| *deadline < now) {
            call.abort();
        }
        if now == next_end {
            backend.end_next_job();
        } else {
            let (instance, service) = &mut fleet[targets[random.usize(..targets.len())]];
            if instance.replaced_at.take_if(|at| start + *at <= now).is_some() {
                *service = launch(instance)?;
            }
            let (request, mut sent) = draw_request(scenario, conditions, &mut random);
            sent.is_favoured &= instance.is_protected;
            let span = scenario.measured.iter().position(|span| span.contains(&(now - start)));
            if let Some(span) = span {
                tallies[span].count_sent(sent);
            }
            let (call, hang_up) = abortable(match instance.is_protected {
                true => Either::Left(is_served(service.clone(), request)),
                false => Either::Right(is_served(backend.clone(), request)),
            });
            deadlines.push_back((now + patience, hang_up));
            calls.push(async move { (call.await == Ok(true)).then_some((span?, sent, now)) });
            next_arrival =
                now + Duration::from_secs_f64(Spread::Exponential.draw(&mut random) / conditions.arrivals_per_second());
        }
        loop {
            match calls.poll_next_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(Some(Some((span, sent, at)))) => tallies[span].count_served(sent, now - at),
                Poll::Ready(Some(None)) => {}
                Poll::Pending if woken.0.swap(false, Relaxed) => {}
                Poll::Pending | Poll::Ready(None) => break,
            }
        }
    }
    let figures = |(tally, span): (Tally, &std::ops::Range<Duration>)| {
        tally.figures(span.end - span.start, scenario.conditions_at(span.start))
    };
    Ok(tallies.into_iter().zip(&scenario.measured).map(figures).collect())
}
