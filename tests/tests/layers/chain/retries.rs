//! Retries at each of three hops do not multiply.

use std::future::{pending, ready};
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use http::Request;
use tokio::time::sleep;
use tower::timeout::Timeout;
use tower::{Layer, ServiceExt};
use tower_weir::chain::OutboundLayer;
use tower_weir::retry::{ReplayBody, RetryPolicy};
use tower_weir::{ConcurrencyLimitLayer, PriorityShedLayer};
use weir_tests::{MILLISECOND, SECOND};

use super::rig::{
    Answer, Node, Witness, call, client, get, handler, is_served, node, outbound, reply, serve, trusting,
};

const GRPC: (&str, &str) = ("content-type", "application/grpc");

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Overloaded,
    OverloadedWithoutShedder,
    Unavailable,
    Down,
    /// The outermost timeout is the first to fire.
    Hanging,
    HangingPastInnermostTimeout,
}

#[derive(Clone, Copy, Debug)]
struct Case {
    trouble: Trouble,
    is_grpc: bool,
    per_second: u32,
    is_generous: bool,
}

fn request(is_grpc: bool) -> Request<String> {
    get(if is_grpc { &[GRPC] } else { &[] })
}

fn unavailable(is_grpc: bool) -> Answer {
    if is_grpc { reply(200, &[GRPC, ("grpc-status", "14")]) } else { reply(503, &[]) }
}

fn retrying(attempts: u32, is_generous: bool, inner: Node) -> Node {
    let policy = RetryPolicy::builder().max_attempts(attempts).repeatable_if(|_| true);
    let policy = if is_generous { policy.budget(1.0, 100) } else { policy }.build().unwrap();
    node(policy.layer(inner.map_request(|request: Request<ReplayBody<String>>| request.map(|_| String::new()))))
}

/// A client with two services between it and `last`. The timeouts are innermost first.
fn three_hops(last: Node, attempts: u32, is_grpc: bool, is_generous: bool, timeouts: [Duration; 3]) -> Node {
    let hop =
        |server, timeout| retrying(attempts, is_generous, node(Timeout::new(client(&outbound(), server), timeout)));
    let service = |next: Node| {
        let work = handler(move |_| {
            let answer = call(&next, request(is_grpc));
            async move { if is_served(&answer.await) { reply(200, &[]) } else { unavailable(is_grpc) } }
        });
        serve(&[trusting().into()], work)
    };
    hop(service(hop(service(hop(last, timeouts[0])), timeouts[1])), timeouts[2])
}

/// How many of `count` requests are served.
async fn drive(client: &Node, count: u32, per_second: u32, is_grpc: bool) -> usize {
    let mut tasks = Vec::new();
    for _ in 0..count {
        tasks.push(tokio::spawn(call(client, request(is_grpc))));
        sleep(SECOND / per_second).await;
    }
    let served = join_all(tasks).await.into_iter().filter(|answer| is_served(answer.as_ref().unwrap())).count();
    sleep(60 * SECOND).await;
    served
}

async fn calls_at_the_last(Case { trouble, is_grpc, per_second, is_generous }: Case, attempts: u32) -> usize {
    // It can serve a third of the requests.
    let workers = ConcurrencyLimitLayer::builder().limit(2).queue(2, SECOND).build().unwrap();
    let shed = PriorityShedLayer::builder().pressure(workers.pressure()).build().unwrap();
    let work = handler(move |_| async move {
        sleep(6 * SECOND / per_second).await;
        reply(200, &[])
    });
    let server = match trouble {
        Trouble::Overloaded => serve(&[trusting().into(), shed.into(), workers.into()], work),
        Trouble::OverloadedWithoutShedder => serve(&[trusting().into(), workers.into()], work),
        Trouble::Unavailable => handler(move |_| ready(unavailable(is_grpc))),
        Trouble::Down => handler(|_| ready(Err(io::Error::from(io::ErrorKind::ConnectionRefused).into()))),
        Trouble::Hanging | Trouble::HangingPastInnermostTimeout => handler(|_| pending()),
    };
    let timeouts = match trouble {
        Trouble::Hanging => [1200, 1100, 1000],
        Trouble::HangingPastInnermostTimeout => [300, 2000, 8000],
        _ => [30_000; 3],
    };
    let last = Witness::default();
    let client = three_hops(last.before(server), attempts, is_grpc, is_generous, timeouts.map(|it| it * MILLISECOND));
    drive(&client, (10 * per_second).max(100), per_second, is_grpc).await;
    last.calls()
}

async fn assert_retries_add_little(trouble: Trouble) {
    fastrand::seed(15);
    let mut excesses = Vec::new();
    for (per_second, is_grpc) in [(1, false), (2, true), (20, true), (200, false)] {
        let case = Case { trouble, is_grpc, per_second, is_generous: false };
        let without = calls_at_the_last(case, 1).await;
        for case in [case, Case { is_generous: true, ..case }] {
            let with = calls_at_the_last(case, 3).await;
            excesses.extend((with * 10 > without * 13).then_some((case, with, without)));
        }
    }
    assert!(excesses.is_empty(), "{excesses:?}");
}

#[tokio::test(start_paused = true)]
async fn retries_add_little_to_an_overloaded_service() {
    assert_retries_add_little(Trouble::Overloaded).await;
    assert_retries_add_little(Trouble::OverloadedWithoutShedder).await;
}

#[tokio::test(start_paused = true)]
async fn retries_add_little_to_a_service_that_is_down() {
    assert_retries_add_little(Trouble::Down).await;
    assert_retries_add_little(Trouble::Unavailable).await;
}

#[tokio::test(start_paused = true)]
async fn retries_add_little_to_a_service_that_hangs() {
    assert_retries_add_little(Trouble::Hanging).await;
    assert_retries_add_little(Trouble::HangingPastInnermostTimeout).await;
}

#[tokio::test(start_paused = true)]
async fn rare_failures_are_still_retried_once_each() {
    for is_grpc in [false, true] {
        let (last, turn) = (Witness::default(), AtomicU32::new(0));
        let flaky = handler(move |_| {
            ready(if turn.fetch_add(1, SeqCst) % 20 == 19 { unavailable(is_grpc) } else { reply(200, &[]) })
        });
        let client = three_hops(last.before(flaky), 3, is_grpc, false, [SECOND; 3]);
        assert_eq!((drive(&client, 200, 2, is_grpc).await, last.calls()), (200, 210));
    }
}

#[tokio::test(start_paused = true)]
async fn retries_resume_when_an_outage_is_long_past() {
    let last = Witness::default();
    let client = retrying(3, true, client(&outbound(), last.before(handler(|_| ready(reply(502, &[]))))));
    for expected in [14, 28] {
        drive(&client, 10, 1, false).await;
        assert_eq!(last.calls(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn callers_that_a_third_party_paused_all_come_back() {
    let start = tokio::time::Instant::now();
    let api = handler(move |_| async move {
        sleep(10 * MILLISECOND).await;
        if start.elapsed() < SECOND { reply(429, &[("retry-after", "2")]) } else { reply(200, &[]) }
    });
    let client = retrying(3, true, client(&OutboundLayer::builder().third_party().build().unwrap(), api));
    let answers = join_all((0..20).map(|_| call(&client, get(&[])))).await;
    assert_eq!(answers.iter().filter(|answer| is_served(answer)).count(), 20);
}
