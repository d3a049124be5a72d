//! Never more in progress than the limit, in all or for one key.

use super::visits::Level;
use crate::settings::{Concurrency, Kind, Settings};

fn concurrency(settings: &Settings) -> &Concurrency {
    let Kind::Concurrency(concurrency) = &settings.kind else { unreachable!("a level keeps its kind") };
    concurrency
}

pub(crate) fn check(level: &Level<'_>) {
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
