//! A pressure that a test sets by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tower_weir::Pressure;

/// A pressure that a test sets by hand. It starts at 0.
#[derive(Clone, Debug, Default)]
pub struct Dial(Arc<AtomicU64>);

impl Dial {
    /// Sets the level.
    pub fn set(&self, level: f64) {
        self.0.store(level.to_bits(), SeqCst);
    }

    /// A pressure that follows the dial.
    pub fn pressure(&self) -> Pressure {
        let level = self.0.clone();
        Pressure::from_fn(move || f64::from_bits(level.load(SeqCst)))
    }
}
