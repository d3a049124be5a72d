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

/// What a tap cannot see is taken from the layer's own gauges, after every action. Waiters and keys stay when their
/// bound is lowered, so this goes by the highest among all the settings so far.
pub(crate) fn check_gauges(stats: &Stats, settings: &[Settings]) {
    let most_keys = settings.iter().filter_map(|settings| settings.max_keys).max();
    let unkeyed_budgets = usize::from(settings.iter().any(|settings| settings.max_keys.is_none()));
    let lines = match settings[0].kind {
        Kind::Queue(_) => most_keys.map_or(0, |_| KEYS.into()) + unkeyed_budgets,
        _ => 1,
    };
    let capacity = settings.iter().filter_map(Settings::line).map(|line| line.capacity).max().unwrap_or(0);
    assert!(stats.waiting <= lines * capacity, "more than {lines} lines of {capacity} wait: {stats:?}");
    assert!(stats.keys <= most_keys.map_or(0, |keys| keys + unkeyed_budgets), "over {most_keys:?} keys: {stats:?}");
    if let Some(limit) = stats.limit.filter(|_| stats.waiting > 0) {
        assert!(stats.in_flight >= limit, "a request waits beside a free slot: {stats:?}");
    }
}
