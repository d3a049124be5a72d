//! Concurrency slots that a fleet shares. `leases.lua` describes the arguments and the reply.

use std::pin::Pin;
use std::sync::LazyLock;

use tokio::time::Instant;
use tower_weir::store::{ClaimOutcome, Lease, LeaseCall, LeaseFuture, LeaseStore, StoreError};

use crate::{ErrorKind, Redis, Script};

/// The `1` is the version of both the name and what it holds.
const PREFIX: &str = "weir:lease:1:";

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("leases.lua")));
static COUNT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("count.lua")));

pub(crate) struct Leases(pub(crate) Redis);

impl LeaseStore for Leases {
    fn call(&self, call: LeaseCall) -> LeaseFuture {
        Box::pin(run(self.0.clone(), call))
    }

    fn count<'a>(&'a self, limit: &'a str) -> Pin<Box<dyn Future<Output = Option<usize>> + Send + 'a>> {
        Box::pin(async move { self.0.eval(&COUNT, &[format!("{PREFIX}{limit}")], &[""; 0]).await.ok() })
    }
}

async fn run(redis: Redis, call: LeaseCall) -> Result<Vec<ClaimOutcome>, StoreError> {
    let (keys, arguments) = ([format!("{PREFIX}{}", call.limit())], arguments(&call));
    let mut may_resend = true;
    loop {
        let redis = redis.with_timeout(call.deadline().saturating_duration_since(Instant::now()));
        match redis.eval::<Option<String>>(&SCRIPT, &keys, &arguments).await {
            Ok(Some(letters)) => return letters.chars().map(outcome).collect(),
            // It has only cleared expired leases.
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::Disconnected && may_resend => may_resend = false,
            Err(error) => return Err(error.into()),
        }
    }
}

fn arguments(call: &LeaseCall) -> Vec<Vec<u8>> {
    let mut arguments =
        vec![number(call.lease_time().as_millis()), number(call.releases().len()), number(call.renewals().len())];
    arguments.extend(call.releases().iter().chain(call.renewals()).map(member));
    for claim in call.claims() {
        arguments.extend([member(claim.lease()), number(claim.limit()), number(claim.limit_per_key())]);
    }
    arguments
}

fn number(number: impl ToString) -> Vec<u8> {
    number.to_string().into_bytes()
}

fn member(lease: &Lease) -> Vec<u8> {
    let mut member = format!("lease:{:032x}", lease.id()).into_bytes();
    if let Some(key) = lease.key() {
        member.extend_from_slice(b":key:");
        member.extend_from_slice(key);
    }
    member
}

fn outcome(letter: char) -> Result<ClaimOutcome, StoreError> {
    match letter {
        'G' => Ok(ClaimOutcome::Granted),
        'K' => Ok(ClaimOutcome::KeyIsFull),
        'F' => Ok(ClaimOutcome::Full),
        _ => Err(format!("Redis answered a claim with {letter:?}").into()),
    }
}
