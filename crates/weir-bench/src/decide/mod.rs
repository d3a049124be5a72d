//! One rate decision without tower, beside governor.

pub(crate) mod memory;
mod speed;

use std::net::IpAddr;
use std::num::NonZero;
use std::time::Duration;

use tower_weir::{Quota, RateLimiter};

use self::speed::Entrant;
use crate::Outcome;
use crate::addresses::addresses;
use crate::cases::Cases;

/// No run spends the burst, and a key that is used once stays live for longer than a case takes.
const TOKEN_EVERY: Duration = Duration::from_secs(60);
const BURST: NonZero<u32> = NonZero::new(20_000_000).unwrap();
const DAY: Duration = Duration::from_secs(86_400);

pub(crate) fn run(cases: &mut Cases<'_>) -> Outcome {
    let bucket = Entrant { suffix: "", cpu_clock: true, roomy: roomy_bucket(), tight: Quota::token_bucket(1, DAY) };
    let clients: Vec<_> = addresses(1_000_000).collect();
    let admits = |limiter: &RateLimiter, &address: &IpAddr| limiter.try_acquire(address, 1).is_ok();
    let by_address = |cases: &mut Cases<'_>, entrant: Entrant| {
        entrant.unkeyed(cases)?;
        entrant.keyed(cases, &clients, admits)
    };
    cases.heading("Token bucket on the CPU clock, beside governor");
    by_address(cases, bucket)?;
    cases.heading("Token bucket on the default clock, beside governor on the CPU clock");
    by_address(cases, Entrant { suffix: "_default_clock", cpu_clock: false, ..bucket })?;
    cases.heading("Token bucket on the CPU clock, beside governor with a faster hasher than its default");
    let foldhash = foldhash::fast::RandomState::default();
    Entrant { suffix: "_foldhash", ..bucket }.keyed_beside(cases, &clients, admits, foldhash)?;

    cases.heading("Token bucket with keys of 32 characters, beside governor");
    let mut random = fastrand::Rng::with_seed(1);
    let api_keys: Vec<_> = clients.iter().map(|_| (0..32).map(|_| random.alphanumeric()).collect::<String>()).collect();
    Entrant { suffix: "_string", ..bucket }
        .keyed(cases, &api_keys, |limiter, key| limiter.try_acquire(key, 1).is_ok())?;

    cases.heading("The other algorithms on the CPU clock, beside governor's token bucket");
    other_algorithms().into_iter().try_for_each(|entrant| by_address(cases, entrant))?;

    cases.heading("Resident memory, beside governor");
    memory::run(cases)
}

fn other_algorithms() -> [Entrant; 5] {
    let entrant = |suffix, quota: fn(u64, Duration) -> Quota, count, period| Entrant {
        suffix,
        cpu_clock: true,
        roomy: quota(count, period),
        tight: quota(1, DAY),
    };
    let (second, burst) = (Duration::from_secs(1), BURST.get().into());
    [
        entrant("_fixed_window", Quota::fixed_window, burst, DAY),
        entrant("_sliding_window", |count, period| Quota::sliding_window(count, period, 10), burst, DAY),
        entrant("_exact", Quota::exact, burst, DAY),
        // These two space requests out, so only a rate above the benchmark's own admits them all.
        entrant("_smooth", Quota::smooth, 1_000_000_000, second),
        entrant("_warming_up", |count, period| Quota::warming_up(count, period, period), 1_000_000_000, second),
    ]
}

fn roomy_bucket() -> Quota {
    Quota::token_bucket(1, TOKEN_EVERY).burst(BURST.get().into())
}

fn our_limiter(quota: Quota, cpu_clock: bool) -> Outcome<RateLimiter> {
    let builder = RateLimiter::builder().quota(quota);
    Ok(if cpu_clock { builder.cpu_clock() } else { builder }.build()?)
}

fn peer_quota(token_every: Duration, burst: NonZero<u32>) -> governor::Quota {
    governor::Quota::with_period(token_every).expect("the period is not zero").allow_burst(burst)
}
