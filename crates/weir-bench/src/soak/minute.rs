//! What one minute of the soak saw, and whether the minutes show a leak.

use serde::Serialize;

use super::visit::Fate;
use crate::Outcome;

/// What the allocator may gain after warm-up. Over the default five minutes, it is 12 bytes for each visitor.
const SLACK_KIB: u64 = 512;

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Minute {
    pub(super) minute: u32,
    /// The median of the readings between waves.
    pub(super) resident_kib: u64,
    /// The fewest between waves, and the most as a wave ends.
    pub(super) descriptors_idle: usize,
    pub(super) descriptors_peak: usize,
    tickets: u64,
    sold_out: u64,
    limited: u64,
    overloaded: u64,
    left_sending: u64,
    left_waiting: u64,
    left_unread: u64,
}

impl Minute {
    pub(super) const HEADING: &str =
        "minute      KiB  idle fds  peak fds      200      410      429      503  left: sending  waiting   unread";

    pub(super) fn new(minute: u32) -> Self {
        Self { minute, descriptors_idle: usize::MAX, ..Self::default() }
    }

    pub(super) fn count(&mut self, fate: Fate) {
        *match fate {
            Fate::Ticket(_) => &mut self.tickets,
            Fate::SoldOut => &mut self.sold_out,
            Fate::Limited => &mut self.limited,
            Fate::Overloaded => &mut self.overloaded,
            Fate::LeftSending => &mut self.left_sending,
            Fate::LeftWaiting => &mut self.left_waiting,
            Fate::LeftUnread => &mut self.left_unread,
        } += 1;
    }

    pub(super) fn line(&self) -> String {
        let Self { minute, resident_kib, descriptors_idle: idle, descriptors_peak: peak, .. } = self;
        let answers = [self.tickets, self.sold_out, self.limited, self.overloaded].map(|count| format!("{count:>9}"));
        let left = [self.left_sending, self.left_waiting, self.left_unread].map(|count| format!("{count:>9}"));
        format!("{minute:>6}{resident_kib:>9}{idle:>10}{peak:>10}{}      {}", answers.concat(), left.concat())
    }

    /// Only a standing queue makes the shop answer 503.
    pub(super) fn check_exercised(&self) -> Outcome {
        let paths = [self.limited, self.overloaded, self.left_sending, self.left_waiting, self.left_unread];
        match paths.contains(&0) {
            true => Err(format!("the load missed a path, so the soak shows too little: {self:?}").into()),
            false => Ok(()),
        }
    }

    pub(super) fn check_no_growth_since(&self, earlier: &Self) -> Outcome {
        let gained = self.resident_kib.saturating_sub(earlier.resident_kib);
        let opened = self.descriptors_idle.saturating_sub(earlier.descriptors_idle);
        match gained > SLACK_KIB || opened > 0 {
            true => Err(format!("the server gained {gained} KiB and {opened} descriptors after warm-up").into()),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_beyond_the_slack_or_one_lost_descriptor_fails() {
        let minute = |resident_kib, descriptors_idle| Minute { resident_kib, descriptors_idle, ..Minute::default() };
        let is_flat = |last: Minute| last.check_no_growth_since(&minute(9000, 10)).is_ok();
        assert!(is_flat(minute(8000, 10)) && is_flat(minute(9000 + SLACK_KIB, 10)));
        assert!(!is_flat(minute(9001 + SLACK_KIB, 10)) && !is_flat(minute(9000, 11)));
    }
}
