//! Random stacks under random traffic and control, in paused time, judged from a record of what crossed each layer.
//!
//! `WEIR_SEEDS=17` runs one seed, and `WEIR_SEEDS=0..100000` a range.

mod backend;
mod caller;
mod chance;
mod control;
mod fused;
mod history;
mod layers;
mod oracles;
mod scenario;
mod settings;
mod tap;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use history::{History, Recorder};
use tower_weir::Reason;

const USUAL_SEEDS: Range<u64> = 0..200;
const LINES_SHOWN: usize = 60;

fn chosen_seeds() -> Option<Range<u64>> {
    let choice = std::env::var("WEIR_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("WEIR_SEEDS is a seed or a range, such as 17 or 0..1000");
    Some(match choice.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&choice)..number(&choice) + 1,
    })
}

/// Runs and judges one seed. A failure names it, and shows what led up to it.
fn simulate(seed: u64, lines_shown: usize) -> History {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let recorder = runtime.block_on(async { Recorder::new() });
    let verdict = catch_unwind(AssertUnwindSafe(|| runtime.block_on(scenario::run(seed, &recorder))));
    let history = recorder.take();
    assert!(verdict.is_ok(), "{}\nThe check above failed. Repeat it with WEIR_SEEDS={seed}", history.tail(lines_shown));
    history
}

#[test]
fn limits_hold_each_request_gets_one_answer_and_all_capacity_returns() {
    let chosen = chosen_seeds();
    let seeds = chosen.clone().unwrap_or(USUAL_SEEDS);
    let lines_shown = if seeds.end - seeds.start == 1 { usize::MAX } else { LINES_SHOWN };
    let (mut requests, mut reasons) = (0, BTreeSet::new());
    for seed in seeds.clone() {
        let history = simulate(seed, lines_shown);
        requests += history.requests.len();
        reasons.extend(history.refusals().map(Reason::as_str));
    }
    println!("seeds {seeds:?}: {requests} requests, refused for {reasons:?}");
    if chosen.is_none() {
        // A generator that stopped reaching the hard cases would otherwise pass for ever.
        let out_of_reach = [Reason::StoreDown, Reason::MalformedKey, Reason::Denied, Reason::Misconfigured];
        for reason in Reason::ALL.iter().filter(|reason| !out_of_reach.contains(reason)) {
            assert!(reasons.contains(reason.as_str()), "no seed led to {reason}");
        }
    }
}
