//! Never more in progress than the limit, in all or for one key, and nobody waits beside a free slot.

use std::time::Duration;

use super::visits::{Level, Visit};
use crate::caller::Manner;
use crate::settings::{Concurrency, Control, Kind, Settings};

const MOMENT: Duration = Duration::from_millis(2);

fn concurrency(settings: &Settings) -> &Concurrency {
    let Kind::Concurrency(concurrency) = &settings.kind else { unreachable!("a level keeps its kind") };
    concurrency
}

pub(crate) fn check(level: &Level<'_>) {
    check_limits(level);
    if !level.may_be_kept_waiting {
        level.visits.iter().for_each(|visit| check_slots_were_taken(level, visit));
    }
}

/// Looks at the last moment of a wait, which a lost wake-up would have dragged out.
fn check_slots_were_taken(level: &Level<'_>, waiter: &Visit) {
    let stalls = |visit: &Visit| matches!(visit.script.manner, Manner::Stalls { .. });
    let end = waiter.decided_by().time;
    let Some(start) = end.checked_sub(MOMENT).filter(|start| *start >= waiter.outside.began.time) else { return };
    if stalls(waiter) || !level.jumped_between(start, end).is_zero() {
        return;
    }
    // A caller who is not polling may be sitting on a grant.
    let may_hold_slot = |other: &&Visit| {
        let since = if stalls(other) { Some(other.outside.began) } else { other.inside.map(|inside| inside.began) };
        since.is_some_and(|since| since.time < end) && other.outside.body_ended.time >= start
    };
    let taken = level.visits.iter().filter(may_hold_slot).count();
    let limit = |set: &Concurrency| if set.control == Control::Fixed { set.limit } else { 1 };
    let lowest = level.settings_for(waiter).map(concurrency).map(limit).min();
    assert!(Some(taken) >= lowest, "level {} had {taken} of {lowest:?} slots taken: {waiter:#?}", level.index);
}

fn check_limits(level: &Level<'_>) {
    let admitted: Vec<_> = level.admitted().collect();
    for &(visit, inside) in &admitted {
        let now = inside.began;
        let running = admitted.iter().filter(|(other, stay)| {
            let holds = level.settings_between(other.outside.began, stay.ended).map(|set| concurrency(set).hold_for);
            let streams = |hold| now < stay.body_ended && now.time < stay.ended.time + hold;
            stay.began <= now && (now < stay.ended || holds.min().flatten().is_some_and(streams))
        });
        let running: Vec<_> = running.map(|(other, _)| (other.script.id, level.key_of(other))).collect();
        // The last of them got its slot after this one arrived, and so under one of these settings.
        let highest = |limit: fn(&Concurrency) -> usize| level.settings_for(visit).map(concurrency).map(limit).max();
        let (index, limit) = (level.index, highest(|set| set.limit));
        assert!(Some(running.len()) <= limit, "level {index} runs {running:?} at {now:?}, over {limit:?}");
        if let Some(key) = level.key_of(visit) {
            let own = running.iter().filter(|(_, other)| *other == Some(key)).count();
            let limit = highest(|set| set.limit_per_key);
            assert!(Some(own) <= limit, "level {index} runs {running:?} at {now:?}, over {limit:?} for key {key}");
        }
    }
}
