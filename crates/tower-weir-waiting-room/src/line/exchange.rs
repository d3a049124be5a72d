//! What an instance tells the line, and what it hears back.

use super::shortlist::Shortlist;
use super::view::View;
use crate::clock::Moment;
use crate::notice::Notice;

/// One batch of an instance's business with the line.
#[derive(Debug, Default)]
pub(crate) struct Report {
    /// The instance's clock, by which the survey's visitors are due.
    pub(crate) now: Moment,
    /// Admissions a second.
    pub(crate) rate: f64,
    /// The opening time, if it is still to come.
    pub(crate) opening: Option<Moment>,
    /// How many places the instance knows to have been given out. A line that has lost its state goes on from there.
    pub(crate) issued: u64,
    /// Visitors whose turn has come.
    pub(crate) called: u64,
    /// Visitors without a ticket.
    pub(crate) newcomers: u64,
    /// False in shadow, where nobody waits.
    pub(crate) gives_places: bool,
    /// How many admissions the instance would like to hold in advance.
    pub(crate) lease: u64,
    pub(crate) order: Option<Order>,
    pub(crate) survey: Option<Survey>,
}

#[derive(Clone, Debug)]
pub(crate) enum Order {
    Close(Notice),
    Open,
}

/// Whom the instance has seen since its last survey. It asks for a fresh [`View`].
#[derive(Debug)]
pub(crate) struct Survey {
    /// How many visitors each listed one stands for.
    pub(crate) weight: u64,
    pub(crate) seen: Shortlist,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) grant: Grant,
    pub(crate) leased: u64,
    /// Whether those in line need every token that is left.
    pub(crate) is_crowded: bool,
    pub(crate) issued: u64,
    pub(crate) view: Option<View>,
}

/// What the visitors of one batch get, in the order in which they asked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grant {
    /// How many of the called may enter.
    pub(crate) entered: u64,
    /// How many newcomers may.
    pub(crate) passed: u64,
    /// The number of the next newcomer's place.
    pub(crate) first_number: Option<u64>,
}
