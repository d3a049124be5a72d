//! The judges. They work from the history and the documented promises, and share no code with the layers.

mod answers;
mod circuit;
mod concurrency;
mod rate;
mod recovery;
mod visits;

pub(crate) use recovery::check_recovery;
use tower_weir::Stats;

use crate::history::History;
use crate::settings::{KEYS, Kind, Settings};
use visits::Level;

pub(crate) fn check_history(history: &History, index: usize, stats: &Stats, may_be_kept_waiting: bool) {
    let level = Level::read(history, index, may_be_kept_waiting);
    answers::check(&level, stats);
    match level.settings[0].1.kind {
        Kind::Rate(_) | Kind::Queue(_) => rate::check(&level),
        Kind::Concurrency(_) => concurrency::check(&level),
        Kind::Breaker(_) => circuit::check(&level),
        Kind::Degrade(_) | Kind::Shed(_) => {}
    }
}

pub(crate) fn most_waiting(settings: &Settings) -> usize {
    let has_line_for_each_key = matches!(settings.kind, Kind::Queue(_)) && settings.max_keys.is_some();
    settings.line().map_or(0, |line| line.capacity * if has_line_for_each_key { KEYS.into() } else { 1 })
}

/// What a tap cannot see is taken from the layer's own gauges, after every action.
pub(crate) fn check_gauges(stats: &Stats, settings: &Settings, most_waiting: usize) {
    assert!(stats.waiting <= most_waiting, "too many wait: {stats:?} under {settings:?}");
    assert!(stats.keys <= settings.max_keys.unwrap_or(0), "too many keys: {stats:?} under {settings:?}");
    if let Some(limit) = stats.limit.filter(|_| stats.waiting > 0) {
        assert!(stats.in_flight >= limit, "a request waits beside a free slot: {stats:?}");
    }
}
