//! What an instance knows of the line, which is enough to answer those who must wait.

use std::ops::Range;
use std::time::Duration;

use super::place::Place;
use crate::notice::Notice;

/// How late a poll may be before the line moves on without that visitor.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// A visitor polls this often in the time that they are expected to wait. The line waits for each until their next poll,
/// so when everyone ahead has left, it stands idle for at most this fraction of the time that they would have taken.
const POLLS_IN_A_WAIT: f64 = 16.0;
const LONGEST_POLL_SECONDS: f64 = 30.0;
const LONGEST_WAIT_SECONDS: f64 = 365.0 * 86_400.0;
/// A gap at the front says little about the rest, and must not make millions poll at once.
const LEAST_TURNOUT: f64 = 0.125;
/// Fewer visitors than this say nothing about the turnout.
const TELLING_SAMPLE: u64 = 16;

#[derive(Clone, Debug, Default)]
pub(crate) struct View {
    /// The first place that is still waiting.
    pub(crate) front: Place,
    /// The places below this have their turn.
    pub(crate) cutoff: Place,
    /// Up to this place, it is known who is waiting.
    pub(crate) last_known: Place,
    /// How many people that is.
    pub(crate) known: u64,
    pub(crate) issued: u64,
    /// The numbers that were given out before the opening.
    pub(crate) early: Range<u64>,
    pub(crate) notice: Option<Notice>,
}

/// What a waiting visitor is told.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    /// From 1.
    pub(crate) position: u64,
    pub(crate) wait: Duration,
    /// In whole seconds.
    pub(crate) next_poll: Duration,
}

impl View {
    pub(crate) fn waiting(&self) -> u64 {
        self.ahead_of(Place::numbered(self.issued))
    }

    fn ahead_of(&self, place: Place) -> u64 {
        place.likely_number(&self.early).saturating_sub(self.front.likely_number(&self.early))
    }

    pub(crate) fn standing(&self, place: Place, rate: f64, until_opening: Duration) -> Standing {
        let (ahead, span) = (self.ahead_of(place), self.ahead_of(self.last_known) + 1);
        let turnout = if self.known < TELLING_SAMPLE { 1.0 } else { (self.known as f64 / span as f64).min(1.0) };
        let people = ahead.min(span) as f64 * turnout + ahead.saturating_sub(span) as f64 * turnout.max(LEAST_TURNOUT);
        let seconds = (until_opening.as_secs_f64() + (people + 1.0) / rate).min(LONGEST_WAIT_SECONDS);
        // Spread, so that a crowd that came together does not come back together.
        let next_poll = (seconds / POLLS_IN_A_WAIT).min(LONGEST_POLL_SECONDS) * (0.5 + fastrand::f64() / 2.0);
        Standing {
            position: ahead + 1,
            wait: Duration::from_secs(seconds.ceil() as u64),
            next_poll: Duration::from_secs((next_poll.round() as u64).max(1)),
        }
    }
}
