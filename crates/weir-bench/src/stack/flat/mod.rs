//! The cost of a request at ten times the usual size. The peer is the same layer at the usual size.

mod waiters;
mod windows;

use std::time::Duration;

use http::Request;
use tokio::runtime::Runtime;
use tower::Layer;
use tower_weir::key::KeySource;
use tower_weir::{Quota, RateLimitLayer, key};

use super::ROUNDS;
use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::interleave;
use crate::traffic::{admitted, no_op};

const HOUR: Duration = Duration::from_secs(3600);

/// Who a request comes from, as a sign-in further out would leave it.
#[derive(Clone, Copy)]
struct User(u32);

pub(super) fn run(cases: &mut Cases<'_>, runtime: &Runtime) -> Outcome {
    let bucket = Quota::token_bucket(1, HOUR).burst(10_000);
    tenfold(cases, "flat_keys", 10_000, |users| known_keys(runtime, bucket, users))?;
    tenfold(cases, "flat_keys_exact", 10_000, |users| known_keys(runtime, Quota::exact(10_000, HOUR), users))?;
    waiters::run(cases)?;
    windows::run(cases)
}

/// `prepare` gives what runs one round at a size.
fn tenfold<R: FnMut() -> f64>(
    cases: &mut Cases<'_>,
    name: &str,
    usual: u32,
    prepare: impl Fn(u32) -> Outcome<R>,
) -> Outcome {
    cases.case(name, Unit::NANOS, || Ok(interleave(ROUNDS, [&mut prepare(10 * usual)?, &mut prepare(usual)?])))
}

fn known_keys(runtime: &Runtime, quota: Quota, users: u32) -> Outcome<impl FnMut() -> f64> {
    let layer = RateLimitLayer::builder().key(by_user()).quota(quota).build()?;
    let (service, mut turns) = (layer.layer(no_op::<String>()), (0..users).cycle());
    let mut round = move || admitted(runtime, &service, || request_from(turns.next().expect("a cycle has no end")));
    while layer.stats().admitted < users.into() {
        round();
    }
    assert_eq!(layer.stats().keys, users as usize);
    Ok(round)
}

fn by_user() -> KeySource {
    key::extension(|user: &User| user.0)
}

fn request_from(user: u32) -> Request<()> {
    let mut request = Request::default();
    request.extensions_mut().insert(User(user));
    request
}

/// Its time moves only while every task waits, so queues and windows hold the same on any machine.
fn paused_runtime() -> Outcome<Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?)
}
