//! Benchmarks of tower-weir beside its peers. `docs/benchmarks.md` gives the method of each suite.

mod addresses;
mod backlog;
mod cases;
mod chain;
mod child;
mod decide;
mod floor;
mod overload;
mod overload_sockets;
mod redis_limits;
mod redis_server;
mod replay;
mod report;
mod room;
mod rounds;
mod sale;
mod soak;
mod stack;
mod traffic;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::report::Report;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measures tower-weir beside its peers. A ratio above 1 means that tower-weir is ahead.
#[derive(Debug, Parser)]
struct Arguments {
    /// Print one JSON object for each case, and nothing else
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Debug, Subcommand)]
enum Suite {
    /// What a clock read, an atomic and a lock cost on this machine
    Floor,
    /// What layers add to a request, beside tower-resilience, tower_governor and bare axum, and at ten times the size
    Stack(cases::Choice),
    /// The part of `stack` that needs a process of its own
    #[command(hide = true)]
    SendRounds { ours: u16, bare: u16 },
    /// The time and memory of a rate decision, beside governor
    Decide(cases::Choice),
    /// Jobs accepted to disk, beside one commit for each job
    Backlog(cases::Choice),
    /// Rate decisions on Redis, beside a plain script that is called for each
    Redis(cases::Choice),
    /// A claim in one process, and a crowd of millions on ten Redis servers
    Sale(cases::Choice),
    /// A waiting room's fairness to three million buyers, its memory, and the cost of a poll
    Room(cases::Choice),
    /// The part of `room` that needs a process of its own
    #[command(hide = true)]
    FillLine { side: room::memory::Side },
    /// The speed and the memory of `weir replay`, beside an awk script
    Replay(cases::Choice),
    /// The part of `replay` that needs a process of its own
    #[command(hide = true)]
    ReplayLog { policy: PathBuf, log: PathBuf },
    /// The part of `decide` that needs a process of its own
    #[command(hide = true)]
    FillTable { side: decide::memory::Side, keys: u32 },
    /// Goodput and VIP success under overload, in virtual time
    Overload(overload::Options),
    /// Wasted work, goodput and VIP success along three services, in virtual time
    Chain(cases::Choice),
    /// Overload of a CPU-bound handler over loopback sockets, for 30 s
    OverloadSockets,
    /// The part of `overload-sockets` that needs a process of its own
    #[command(hide = true)]
    SendLoad { load: String },
    /// Overload of one slow server behind four processes, over loopback sockets, for 2 minutes
    FleetSockets,
    /// One process of `fleet-sockets`
    #[command(hide = true)]
    ServeInstance { backend: u16, stack: String },
    /// The flash sale's memory and descriptors over minutes of clients who hang up
    Soak(soak::Options),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if cfg!(debug_assertions) {
        eprintln!("warning: timings of a debug build mean little; run with --release");
    }
    let report = &mut Report::new(std::io::stdout(), arguments.json);
    let outcome = match arguments.suite {
        Suite::Floor => floor::run(report),
        Suite::Stack(choice) => choice.run(report, stack::run),
        Suite::SendRounds { ours, bare } => stack::sockets::load::send(ours, bare),
        Suite::Decide(choice) => choice.run(report, decide::run),
        Suite::Backlog(choice) => choice.run(report, backlog::run),
        Suite::Redis(choice) => choice.run(report, redis_limits::run),
        Suite::Sale(choice) => choice.run(report, sale::run),
        Suite::Room(choice) => choice.run(report, room::run),
        Suite::FillLine { side } => room::memory::fill_line(side),
        Suite::Replay(choice) => choice.run(report, replay::run),
        Suite::ReplayLog { policy, log } => replay::replay_log(&policy, &log),
        Suite::FillTable { side, keys } => decide::memory::fill_table(side, keys),
        Suite::Overload(options) => overload::run(report, &options),
        Suite::Chain(choice) => choice.run(report, chain::run),
        Suite::OverloadSockets => overload_sockets::run(report),
        Suite::SendLoad { load } => overload_sockets::load::send(&load),
        Suite::FleetSockets => overload_sockets::fleet::run(report),
        Suite::ServeInstance { backend, stack } => overload_sockets::fleet::serve_instance(backend, &stack),
        Suite::Soak(options) => soak::run(report, &options),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
