//! Every request gets one answer, its own, and in time.

use std::time::Duration;

use tower_weir::degrade::Switch;
use tower_weir::{Enforcement, Priority, Reason, Stats};

use super::visits::{Level, Visit};
use crate::caller::{Fault, Manner};
use crate::history::Answer;
use crate::settings::{Degrade, Kind};

/// Tokio rounds each timer up to a millisecond, and a request can wait on two in turn.
const ROUNDING: Duration = Duration::from_millis(2);

pub(crate) fn check(level: &Level<'_>, stats: &Stats) {
    for visit in &level.visits {
        check_source(level, visit);
        check_promises(level, visit);
        check_wait(level, visit);
    }
    let passed = || level.visits.iter().filter(|visit| visit.inside.is_some());
    let call_returned =
        |visit: &&Visit| !matches!(visit.script.fault, Some(Fault::PanicsInCall | Fault::PanicsInClosure));
    let counted = passed().filter(call_returned).count() as u64..=passed().count() as u64;
    assert!(counted.contains(&stats.admitted), "{counted:?} were admitted: {stats:?}");
    // A refusal is counted when it is made, which can be before a caller leaves without hearing it.
    let heard = level.visits.iter().filter(|visit| own_refusal(level, visit).is_some()).count() as u64;
    let unheard = level.visits.iter().filter(|visit| visit.outside.answer.is_none() && visit.inside.is_none()).count();
    assert!((heard..=heard + unheard as u64).contains(&stats.refused), "{heard} refusals were heard: {stats:?}");
}

fn own_refusal(level: &Level<'_>, visit: &Visit) -> Option<Reason> {
    match visit.outside.answer? {
        Answer::Refusal { by, reason } if by == level.index => Some(reason),
        _ => None,
    }
}

fn check_source(level: &Level<'_>, visit: &Visit) {
    let Some(answer) = visit.outside.answer else { return };
    let kind = &level.settings_at(visit.outside.began).kind;
    let is_explained = match (answer, visit.inside) {
        (Answer::Reply { to }, _) if to != visit.script.id => false,
        (_, Some(inside)) if inside.answer == Some(answer) => true,
        (Answer::Substitute, _) => matches!(kind, Kind::Degrade(_)),
        (Answer::Error, None) => level.may_be_kept_waiting,
        (_, None) => own_refusal(level, visit).is_some(),
        (_, Some(inside)) => inside.answer.is_none() && own_refusal(level, visit) == Some(Reason::TimedOut),
    };
    assert!(is_explained, "level {} gave an answer that was not its to give: {visit:#?}", level.index);
}

fn check_promises(level: &Level<'_>, visit: &Visit) {
    let (settings, refusal) = (level.settings_at(visit.outside.began), own_refusal(level, visit));
    let broken = match (settings.enforcement, &settings.kind) {
        (Enforcement::Enforce, Kind::Degrade(Degrade { switch: Switch::Off, .. })) if visit.inside.is_some() => {
            "called a feature that is switched off"
        }
        _ if refusal == Some(Reason::Shed) && visit.script.priority == Priority::CRITICAL => "shed a critical request",
        _ if refusal == Some(Reason::NotReady) && !level.may_be_kept_waiting => "took a ready service for unready",
        (Enforcement::Enforce, _) => return,
        _ if refusal.is_some_and(|reason| reason != Reason::NotReady) => "refused while not enforcing",
        _ => return,
    };
    panic!("level {} {broken}: {visit:#?}", level.index);
}

fn check_wait(level: &Level<'_>, visit: &Visit) {
    let settings = level.settings_at(visit.outside.began);
    let (from, to) = (visit.outside.began.time, visit.decided_by().time);
    let mut allowed = match settings.line() {
        Some(line) if settings.enforcement == Enforcement::Enforce => line.max_wait,
        _ => Duration::ZERO,
    };
    if let Some(deadline) = visit.script.deadline {
        allowed = allowed.min(deadline);
    }
    if level.may_be_kept_waiting {
        allowed += settings.ready_timeout;
    }
    if let (Kind::Degrade(degrade), None) = (&settings.kind, visit.inside) {
        allowed += degrade.fallback_takes.unwrap_or_default();
    }
    if let Manner::Stalls { time, .. } = visit.script.manner {
        allowed += time + ROUNDING;
    }
    let waited = to - from - level.jumped_between(from, to);
    assert!(
        waited <= allowed + ROUNDING,
        "level {} held this for {waited:?}, not {allowed:?}: {visit:#?}",
        level.index
    );
}
