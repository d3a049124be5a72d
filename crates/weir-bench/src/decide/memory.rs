//! What a table of keys adds to a process's resident memory.
//!
//! Each table is filled in a fresh process, where no freed memory waits to be reused. That also spares the timed
//! cases a counting allocator.

use std::net::IpAddr;

use clap::ValueEnum;
use tower_weir::Quota;

use super::{BURST, DAY, TOKEN_EVERY, our_limiter, peer_quota, roomy_bucket};
use crate::Outcome;
use crate::addresses::addresses;
use crate::cases::Cases;
use crate::child::{answer_of_child, resident};
use crate::report::Unit;

/// Our default `max_keys`.
const CAP: u32 = 1_000_000;
const FLOOD: u32 = 10_000_000;

/// Whose table to fill.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Side {
    Bucket,
    FixedWindow,
    Exact,
    Peer,
}

pub(super) fn run(cases: &mut Cases<'_>) -> Outcome {
    let unit = |name| Unit { name, higher_is_better: false };
    let both = |ours, keys, divisor: f64| {
        Ok([in_fresh_process(ours, keys)? / divisor, in_fresh_process("peer", keys)? / divisor])
    };
    for (suffix, ours) in [("", "bucket"), ("_fixed_window", "fixed-window"), ("_exact", "exact")] {
        cases.case(&format!("bytes_per_key_1m{suffix}"), unit("bytes"), || both(ours, CAP, CAP.into()))?;
    }
    cases.case("memory_10m", unit("MB"), || both("bucket", FLOOD, 1e6))
}

fn in_fresh_process(side: &str, keys: u32) -> Outcome<f64> {
    answer_of_child(&["fill-table", side, &keys.to_string()])
}

/// Prints the bytes gained by offering a table `keys` addresses.
pub(crate) fn fill_table(side: Side, keys: u32) -> Outcome {
    let gained = match side {
        Side::Bucket => our_growth(roomy_bucket(), keys, 1)?,
        Side::FixedWindow => our_growth(Quota::fixed_window(1000, DAY), keys, 1)?,
        // Each key fills its log.
        Side::Exact => our_growth(Quota::exact(2, DAY), keys, 2)?,
        Side::Peer => {
            let limiter = governor::RateLimiter::keyed(peer_quota(TOKEN_EVERY, BURST));
            growth(keys, keys, |address| limiter.check_key(&address).is_ok())?
        }
    };
    println!("{gained}");
    Ok(())
}

fn our_growth(quota: Quota, keys: u32, requests: usize) -> Outcome<usize> {
    let limiter = our_limiter(quota, true)?;
    let gained = growth(keys, CAP, |address| (0..requests).all(|_| limiter.try_acquire(address, 1).is_ok()))?;
    let stats = limiter.stats();
    assert_eq!((stats.keys, stats.table_full), (keys.min(CAP) as usize, keys.saturating_sub(CAP).into()));
    Ok(gained)
}

/// The first `room` addresses must be admitted, and no others.
fn growth(keys: u32, room: u32, admits: impl Fn(IpAddr) -> bool) -> Outcome<usize> {
    let before = resident()?;
    assert!((1..).zip(addresses(keys)).all(|(count, address)| admits(address) == (count <= room)));
    Ok(resident()?.saturating_sub(before))
}
