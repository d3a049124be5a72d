//! The time to tell a visitor who holds a place that they must still wait.

use std::time::Duration;

use axum::body::Body;
use futures_util::future::join_all;
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderValue, StatusCode};
use tokio::runtime::Runtime;
use tower::{Layer, ServiceExt};
use tower_weir::{Quota, RateLimitLayer, key};
use tower_weir_waiting_room::WaitingRoomBuilder;

use super::visit::{USER, request, room, visit};
use crate::Outcome;
use crate::cases::Cases;
use crate::redis_server::RedisServer;
use crate::report::Unit;
use crate::rounds::interleave;
use crate::traffic::{self, no_op};

const VISITORS: u32 = 10_000;
const ROUNDS: usize = 41;
/// Nobody's turn comes during a run, and no quota returns.
const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    cases.case("poll", Unit::NANOS, || compare(&runtime, room(1, HOUR)))?;
    cases.case("poll_redis", Unit::NANOS, || {
        let server = runtime.block_on(RedisServer::start())?;
        compare(&runtime, room(1, HOUR).store(server.connect()?))
    })
}

/// Both layers get the same requests. The time to make those is taken off.
fn compare(runtime: &Runtime, room: WaitingRoomBuilder) -> Outcome<[f64; 2]> {
    let room = room.build()?;
    let limit = RateLimitLayer::builder().key(key::header(USER)).quota(Quota::token_bucket(1, HOUR)).build()?;
    let (ours, peer) = (room.layer(no_op::<Body>()), limit.layer(no_op::<Body>()));
    let mut cookies = Vec::new();
    runtime.block_on(visit(&room, VISITORS, None));
    for (visitor, answer) in (0..).zip(runtime.block_on(join_all((0..VISITORS).map(|it| visit(&room, it, None))))) {
        let cookie = answer.headers().get(SET_COOKIE).ok_or("a visitor got no ticket")?.to_str()?.split(';').next();
        cookies.push((visitor, HeaderValue::from_str(cookie.unwrap_or_default())?));
        let Ok(_spent) = runtime.block_on(peer.clone().oneshot(request(visitor)));
    }
    let in_turn = || {
        let mut visitors = cookies.iter().cycle();
        move || {
            let (visitor, cookie) = visitors.next().expect("a cycle has no end");
            let mut request = request(*visitor);
            request.headers_mut().insert(COOKIE, cookie.clone());
            request
        }
    };
    let (mut polls, mut refusals) = (in_turn(), in_turn());
    let [bare, ours, peer] = interleave(
        ROUNDS,
        [
            &mut || traffic::admitted(runtime, &no_op::<Body>(), in_turn()),
            &mut || traffic::refused(runtime, &ours, StatusCode::SERVICE_UNAVAILABLE, &mut polls),
            &mut || traffic::refused(runtime, &peer, StatusCode::TOO_MANY_REQUESTS, &mut refusals),
        ],
    );
    assert_eq!((room.room_stats().joined, room.room_stats().store_is_failing), (VISITORS.into(), false));
    Ok([ours - bare, peer - bare])
}
