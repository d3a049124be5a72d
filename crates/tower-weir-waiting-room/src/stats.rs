//! What a room reports about itself.

/// A room's line now, and this instance's counts since `build`, through any `rebuild`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RoomStats {
    /// The length of the whole line. It includes people who have left, until the front has passed their places.
    pub waiting: u64,
    /// How many visitors a second are let in now. Pressure or a failing store makes it lower than the set rate.
    pub rate: f64,
    /// Whether the room is closed.
    pub is_closed: bool,
    /// Visitors who were given a pass, with or without waiting.
    pub entered: u64,
    /// Visitors who were given a place in line.
    pub joined: u64,
    /// Requests whose ticket was forged, garbled, expired, or someone else's.
    pub bad_tickets: u64,
    /// Calls made to the store.
    pub store_calls: u64,
    /// Whether the latest of those calls failed, so that this instance is keeping a line of its own.
    pub store_is_failing: bool,
}

#[cfg(feature = "metrics")]
impl RoomStats {
    /// Tells the recorder the present state, and what has been counted since `earlier`.
    pub(crate) fn publish(&self, earlier: &Self, room: &str) {
        let labels = [("kind", "waiting_room".to_owned()), ("layer", room.to_owned())];
        for (name, description, value) in [
            ("weir_room_waiting", "Places in line.", self.waiting as f64),
            ("weir_room_rate", "Visitors let in each second.", self.rate),
            ("weir_room_closed", "1 while the room is closed.", u8::from(self.is_closed).into()),
            ("weir_room_store_failing", "1 while the store is down.", u8::from(self.store_is_failing).into()),
        ] {
            metrics::describe_gauge!(name, description);
            metrics::gauge!(name, &labels).set(value);
        }
        for (name, description, total, before) in [
            ("weir_room_entered_total", "Visitors given a pass.", self.entered, earlier.entered),
            ("weir_room_joined_total", "Visitors given a place in line.", self.joined, earlier.joined),
            ("weir_room_bad_tickets_total", "Requests with a bad ticket.", self.bad_tickets, earlier.bad_tickets),
        ] {
            metrics::describe_counter!(name, metrics::Unit::Count, description);
            metrics::counter!(name, &labels).increment(total.saturating_sub(before));
        }
    }
}
