//! Asks the stores of concurrency limits how many slots the whole fleet holds.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::timeout;
use tower_weir::AnyLayer;

use crate::layers::Entry;

/// The status matters most when a store is in trouble, so it does not wait long for one.
const PATIENCE: Duration = Duration::from_millis(500);

/// By the layer's id. A layer whose store gives no count in time is left out.
pub(super) async fn slots_in_use(entries: &[Entry]) -> HashMap<String, usize> {
    let mut counts = JoinSet::new();
    for entry in entries {
        if let Some(AnyLayer::ConcurrencyLimit(layer)) = entry.shown.layer()
            && layer.has_store()
        {
            let (id, layer) = (entry.id.clone(), layer.clone());
            counts.spawn(async move { Some((id, timeout(PATIENCE, layer.in_flight_in_fleet()).await.ok()??)) });
        }
    }
    let mut found = HashMap::new();
    while let Some(count) = counts.join_next().await {
        found.extend(count.ok().flatten());
    }
    found
}
