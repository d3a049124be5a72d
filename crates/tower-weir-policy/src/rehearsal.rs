//! Layers that run on recorded traffic: at its dates, without stores, and telling what they decide.

use std::sync::Arc;
use std::time::SystemTime;

use tower_weir::Reason;

/// What a layer did with the request that it is deciding on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The request has reached a rate limit, and no `deny_if` or `skip_if` applies to it.
    Reached,
    /// The layer refused the request. This may be told twice.
    Refused(Reason),
    /// The layer is in shadow, and would have refused the request.
    WouldRefuse(Reason),
}

#[derive(Clone)]
pub(crate) struct Rehearsal {
    pub(crate) start: SystemTime,
    /// It is given the layer's position among all those of the file.
    pub(crate) listener: Arc<dyn Fn(usize, Event) + Send + Sync>,
}

impl Rehearsal {
    pub(crate) fn listener_of(&self, layer: usize) -> impl Fn(Event) + Clone + Send + Sync + use<> {
        let listener = self.listener.clone();
        move |event| listener(layer, event)
    }
}
