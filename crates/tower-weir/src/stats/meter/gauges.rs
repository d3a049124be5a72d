//! The gauges of the state that outlasts a rebuild.
//!
//! A gauge is only ever added to, never set, so layers that share a name add up. Each remembers its own part, to take
//! it along when it is renamed and away when it is dropped.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use metrics::Gauge;
use parking_lot::Mutex;

use super::Level;
use super::catalogue::Labels;

const LEVELS: usize = Level::ForcedClosed as usize + 1;

/// What one layer has added under one name.
struct Share {
    labels: Labels,
    gauges: OnceLock<[Gauge; LEVELS]>,
    /// Changes from before the gauges were registered.
    held_back: Mutex<[i64; LEVELS]>,
    shown: Shown,
    successor: OnceLock<Arc<Share>>,
}

/// What requests write, away from what they only read.
#[derive(Default)]
#[repr(align(64))]
struct Shown([AtomicI64; LEVELS]);

#[derive(Clone)]
pub(crate) struct Gauges(Arc<ArcSwap<Share>>);

impl Gauges {
    pub(super) fn new(labels: Labels) -> Self {
        Self(Arc::new(ArcSwap::new(Share::new(labels))))
    }

    /// These same gauges, from now on under `labels`.
    pub(super) fn relabelled(&self, labels: Labels) -> Self {
        if self.0.load().labels.layer != labels.layer {
            let share = Share::new(labels);
            let previous = self.0.swap(share.clone());
            if previous.gauges.get().is_some() {
                share.register();
            }
            previous.successor.get_or_init(|| share);
        }
        self.clone()
    }

    pub(super) fn register(&self) {
        self.0.load().register();
    }

    /// It never registers, and so asks no more of the recorder than an increment. That may be done under a lock.
    #[inline]
    pub(crate) fn add(&self, level: Level, change: i64) {
        if change != 0 {
            self.0.load().add(level as usize, change);
        }
    }
}

impl Share {
    fn new(labels: Labels) -> Arc<Self> {
        let (gauges, successor) = (OnceLock::new(), OnceLock::new());
        Arc::new(Self { labels, gauges, held_back: Default::default(), shown: Shown::default(), successor })
    }

    fn register(&self) {
        self.gauges.get_or_init(|| {
            let mut gauges = [const { Gauge::noop() }; LEVELS];
            self.labels.expected().1.iter().for_each(|&level| gauges[level as usize] = self.labels.gauge(level));
            gauges
        });
        self.show_held_back();
    }

    fn add(&self, level: usize, change: i64) {
        if let Some(gauges) = self.gauges.get() {
            self.shown.0[level].fetch_add(change, Relaxed);
            return gauges[level].increment(change as f64);
        }
        // Either a thread that is registering finds this change, or this thread then finds the gauges.
        self.held_back.lock()[level] += change;
        self.show_held_back();
    }

    fn show_held_back(&self) {
        if self.gauges.get().is_some() {
            let changes = std::mem::take(&mut *self.held_back.lock());
            changes.into_iter().enumerate().for_each(|(level, change)| self.add(level, change));
        }
    }
}

/// Only here is it certain that no thread is still adding.
impl Drop for Share {
    fn drop(&mut self) {
        for level in 0..LEVELS {
            let shown = *self.shown.0[level].get_mut();
            if let Some(gauges) = self.gauges.get() {
                gauges[level].decrement(shown as f64);
            }
            if let Some(successor) = self.successor.get() {
                successor.add(level, shown + self.held_back.get_mut()[level]);
            }
        }
    }
}
