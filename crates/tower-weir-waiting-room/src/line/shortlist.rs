//! Who is known to be waiting at the front of the line.

use std::collections::BTreeMap;
use std::time::Duration;

use super::place::Place;
use crate::clock::Moment;

/// With each standing for a 64th of a second's admissions, this covers the next six seconds.
const CAPACITY: usize = 384;
const SLOT_MILLIS: u64 = 250;
/// Longer than it takes another instance to report an earlier poll of a visitor who has since entered.
const ENTERED_FOR: Duration = Duration::from_secs(1);

/// A visitor is *due* at the time by which they should have polled again. After that they count as gone, until they do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shortlist {
    /// The lowest places, with when each is due.
    pub(crate) listed: BTreeMap<Place, Moment>,
    /// For each quarter of a second, the lowest place that did not fit and is due then. Nobody may overtake it until then.
    pub(crate) unlisted: BTreeMap<Moment, Place>,
    /// Places that were just used, with when to forget that.
    pub(crate) entered: BTreeMap<Place, Moment>,
}

impl Shortlist {
    pub(crate) fn see(&mut self, place: Place, due: Moment) {
        if self.listed.len() == CAPACITY && self.listed.last_key_value().is_some_and(|(last, _)| place > *last) {
            return self.see_unlisted(place, due);
        }
        if !self.entered.contains_key(&place) {
            self.listed.insert(place, due);
        }
        if self.listed.len() > CAPACITY
            && let Some((place, due)) = self.listed.pop_last()
        {
            self.see_unlisted(place, due);
        }
    }

    pub(crate) fn see_unlisted(&mut self, place: Place, due: Moment) {
        let lowest = self.unlisted.entry(Moment(due.0.next_multiple_of(SLOT_MILLIS))).or_insert(place);
        *lowest = place.min(*lowest);
    }

    pub(crate) fn enter(&mut self, place: Place, now: Moment) {
        self.listed.remove(&place);
        self.entered.insert(place, now + ENTERED_FOR);
    }

    /// Takes in what an instance has seen, and forgets those who are overdue.
    pub(crate) fn merge(&mut self, news: &Self, now: Moment) {
        self.listed.retain(|_, due| *due > now);
        self.entered.retain(|_, until| *until > now);
        news.entered.keys().for_each(|place| self.enter(*place, now));
        news.listed.iter().filter(|(_, due)| **due > now).for_each(|(place, due)| self.see(*place, *due));
        news.unlisted.iter().for_each(|(due, place)| self.see_unlisted(*place, *due));
        self.unlisted.retain(|due, _| *due > now);
    }

    /// The first place that may be waiting without being listed.
    pub(crate) fn horizon(&self) -> Option<Place> {
        self.unlisted.values().min().copied()
    }
}
