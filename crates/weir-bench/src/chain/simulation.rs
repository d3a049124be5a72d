//! Sends open-loop Poisson arrivals through a chain, in tokio's paused time: a calm, an overload, and a calm again.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::Request;
use tokio::time::{Instant, sleep_until, timeout};
use tower::ServiceExt;

use super::services::{self, SIDE_PATH, Server, Spent, User};
use super::shape::Shape;
use crate::Outcome;
use crate::overload::{CLIENT_DEADLINE, VIP_SHARE};

const SERVICES: u32 = 3;
/// As multiples of the narrow service's capacity.
const CALM_LOAD: f64 = 0.5;
const SIDE_LOAD: f64 = 0.2;
/// In service times: when the overload begins, and which part of it is counted.
const OVERLOAD_FROM: u32 = 150;
const COUNTED: Range<u32> = 300..900;
const RECOVERY: Duration = Duration::from_secs(3);
const AFTERWARDS: u32 = 100;

/// Each is a share of the ideal.
#[derive(Clone, Copy, Debug)]
pub(super) struct Figures {
    pub(super) useful_work: f64,
    /// With several calls in a row, only those of finished journeys count.
    pub(super) goodput: f64,
    pub(super) vips: f64,
    pub(super) side_route: f64,
    /// Of the requests that arrive from 3 s after the overload.
    pub(super) recovered: f64,
}

struct Visit {
    arrived: Duration,
    user: User,
    is_side: bool,
    is_served: bool,
    upstream_millis: u64,
}

/// Each user makes `calls` in a row, and stops at the first that fails.
pub(super) fn run(shape: &Shape, load: f64, calls: u32, seed: u64) -> Outcome<Figures> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    let visits = runtime.block_on(send(shape, load, calls))?;
    let counted = shape.service_time * COUNTED.start..shape.service_time * COUNTED.end;
    let during = |is_side| {
        visits.iter().filter(move |visit| visit.is_side == is_side).filter(|it| counted.contains(&it.arrived))
    };
    let served = during(false).filter(|visit| visit.is_served).count() as f64 * f64::from(calls);
    Ok(Figures {
        useful_work: served_share(during(false), |visit| visit.upstream_millis),
        goodput: served / (counted.end - counted.start).as_secs_f64() / shape.capacity(),
        vips: served_share(during(false), |visit| visit.user.is_vip.into()),
        side_route: served_share(during(true), |_| 1),
        recovered: served_share(visits.iter().filter(|visit| visit.arrived >= counted.end + RECOVERY), |_| 1),
    })
}

fn served_share<'a>(visits: impl Iterator<Item = &'a Visit>, weight: fn(&Visit) -> u64) -> f64 {
    let add = |(served, all), visit: &Visit| (served + weight(visit) * u64::from(visit.is_served), all + weight(visit));
    let (served, all) = visits.fold((0, 0), add);
    served as f64 / all as f64
}

async fn send(shape: &Shape, load: f64, calls: u32) -> Outcome<Vec<Visit>> {
    let (fronts, start, time) = (services::start(shape)?, Instant::now(), shape.service_time);
    let overload = time * OVERLOAD_FROM..time * COUNTED.end;
    let (mut arrived, mut visits) = (Duration::ZERO, Vec::new());
    while arrived < overload.end + RECOVERY + time * AFTERWARDS {
        sleep_until(start + arrived).await;
        let users = if overload.contains(&arrived) { load } else { CALM_LOAD } / f64::from(calls) + SIDE_LOAD;
        let is_side = fastrand::f64() < SIDE_LOAD / users;
        let user = User { id: fastrand::u64(..), is_vip: !is_side && fastrand::f64() < VIP_SHARE };
        let visit = Visit { arrived, user, is_side, is_served: true, upstream_millis: 0 };
        let (front, patience) = (fronts[fastrand::usize(..fronts.len())].clone(), time * SERVICES * CLIENT_DEADLINE);
        visits.push(tokio::spawn(make(visit, front, if is_side { 1 } else { calls }, patience)));
        arrived += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / (users * shape.capacity()));
    }
    let mut ended = Vec::with_capacity(visits.len());
    for visit in visits {
        ended.push(visit.await??);
    }
    Ok(ended)
}

async fn make(mut visit: Visit, front: Server, calls: u32, patience: Duration) -> Outcome<Visit> {
    let (spent, path) = (Spent::default(), if visit.is_side { SIDE_PATH } else { "/main" });
    for _ in 0..calls {
        let request = Request::get(path).extension(visit.user).body(spent.clone())?;
        let reply = timeout(patience, front.clone().oneshot(request)).await;
        visit.is_served = matches!(reply, Ok(Ok(response)) if response.status().is_success());
        if !visit.is_served {
            break;
        }
    }
    Ok(Visit { upstream_millis: spent.load(Relaxed), ..visit })
}
