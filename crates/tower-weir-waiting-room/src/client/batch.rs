//! The requests that one call to the line will answer.

use std::sync::Arc;

use tokio::sync::SetOnce;

use crate::line::{Grant, Order, Report};

/// What a request wants from the line.
pub(crate) enum Ask {
    /// To enter, now that its place is called.
    Turn,
    /// To enter if there is room, and else a place.
    Join,
    /// To enter if there is room, as a room in shadow asks.
    Trial,
    /// Only a fresh view.
    Look,
    Order(Order),
}

/// What the line gave it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Given {
    Entry,
    Number(u64),
    Nothing,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Outcome {
    pub(super) grant: Grant,
    /// Why the store did not answer, if the grant is from this instance's own line.
    pub(super) failure: Option<String>,
}

/// Where in its batch a request stands.
#[derive(Clone, Copy)]
pub(super) enum Seat {
    Called(u64),
    Newcomer(u64),
    None,
}

impl Seat {
    pub(super) fn take(report: &mut Report, ask: Ask) -> Self {
        match ask {
            Ask::Turn => {
                report.called += 1;
                Self::Called(report.called - 1)
            }
            Ask::Join | Ask::Trial => {
                report.gives_places |= matches!(ask, Ask::Join);
                report.newcomers += 1;
                Self::Newcomer(report.newcomers - 1)
            }
            Ask::Look => Self::None,
            Ask::Order(order) => {
                report.order = Some(order);
                Self::None
            }
        }
    }

    pub(super) fn given(self, grant: Grant) -> Given {
        match (self, grant.first_number) {
            (Self::Called(index), _) if index < grant.entered => Given::Entry,
            (Self::Newcomer(index), _) if index < grant.passed => Given::Entry,
            (Self::Newcomer(index), Some(first)) => Given::Number(first + index - grant.passed),
            _ => Given::Nothing,
        }
    }
}

/// It holds only counts, so it has one size however many wait for it.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) report: Report,
    pub(super) outcome: Arc<SetOnce<Outcome>>,
}
