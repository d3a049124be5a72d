//! The public layer, which is also the handle that steers the room.

use std::fmt;
use std::time::Duration;

use tower_layer::Layer;
use tower_weir::custom::{Custom, CustomLayer};
use tower_weir::store::StoreError;
use tower_weir::{AnyLayer, ConfigError, Enforcement, Stats};

use crate::client::LineSettings;
use crate::line::Order;
use crate::notice::Notice;
use crate::pace::{Pace, per_second};
use crate::room::Room;
use crate::stats::RoomStats;

pub(crate) const KIND: &str = "waiting room";

/// Lets visitors in first come, first served, at a set rate. All its clones keep one line.
#[derive(Clone)]
pub struct WaitingRoomLayer {
    pub(crate) layer: CustomLayer,
    pub(crate) room: Room,
}

impl WaitingRoomLayer {
    /// The room that `layer` is, if it is one. Use it to reach a room that a policy file has made.
    pub fn from_any(layer: &AnyLayer) -> Option<Self> {
        let AnyLayer::Custom(layer) = layer else { return None };
        Some(Self { room: layer.decision::<Room>()?.clone(), layer: layer.clone() })
    }

    /// Answers everyone in line, and every newcomer, with `notice` until the room is opened again.
    ///
    /// Visitors with a pass, and priorities that skip the line, still get through. With a store, the room closes on every
    /// instance within half a second. It fails if the notice is over its limits, or if the store does not answer.
    pub async fn close(&self, notice: Notice) -> Result<(), StoreError> {
        notice.check()?;
        self.room.0.client.order(Order::Close(notice)).await
    }

    /// Opens a closed room, on every instance. Tickets that have not expired keep their places.
    ///
    /// It fails if the store does not answer.
    pub async fn open(&self) -> Result<(), StoreError> {
        self.room.0.client.order(Order::Open).await
    }

    /// Lets `count` visitors in for each `period` from now on. In a fleet, call it on every instance.
    pub fn set_rate(&self, count: u64, period: Duration) -> Result<(), ConfigError> {
        let error = |problem| CustomLayer::builder(KIND).name(self.name()).error("rate", problem);
        let rate = per_second(count, period).map_err(error)?;
        self.room.0.client.change(|old| LineSettings { pace: Pace { rate, ..old.pace.clone() }, ..old.clone() });
        Ok(())
    }

    /// The length of the line, the present rate, and the counts of visitors.
    pub fn room_stats(&self) -> RoomStats {
        self.room.stats()
    }

    /// The counts of requests, as every layer has them. Each poll that must still wait is a refusal.
    pub fn stats(&self) -> Stats {
        self.layer.stats()
    }

    /// The room's name in refusals, logs, its cookie and its store.
    pub fn name(&self) -> &str {
        self.layer.name()
    }

    /// Whether the room acts on its decisions.
    pub fn enforcement(&self) -> Enforcement {
        self.layer.enforcement()
    }

    /// Switches between enforcing, shadow and off. In shadow nobody waits, and those over the rate are counted.
    pub fn set_enforcement(&self, enforcement: Enforcement) {
        self.layer.set_enforcement(enforcement);
    }
}

impl<S> Layer<S> for WaitingRoomLayer {
    type Service = Custom<S>;

    fn layer(&self, inner: S) -> Custom<S> {
        self.layer.layer(inner)
    }
}

impl From<WaitingRoomLayer> for AnyLayer {
    fn from(room: WaitingRoomLayer) -> Self {
        room.layer.into()
    }
}

impl From<&WaitingRoomLayer> for AnyLayer {
    fn from(room: &WaitingRoomLayer) -> Self {
        (&room.layer).into()
    }
}

impl fmt::Debug for WaitingRoomLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitingRoomLayer").field("name", &self.name()).finish_non_exhaustive()
    }
}
