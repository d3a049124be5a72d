//! One circuit, shared between threads. A healthy one is used without its lock.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use tokio::sync::broadcast;

use super::machine::{CircuitState, Machine, Pass, Settings};
use super::window::Sample;
use crate::base::atomic::Shared;
use crate::base::clock::{Clock, Moment, Nanos};
use crate::base::name::Name;
use crate::base::sync::{AtomicUsize, Mutex};
use crate::keyed::Expires;
use crate::request::key::Key;
use crate::stats::{Gauges, Level};

/// The low bits of `Inner::summary`. The epoch is above them.
const PLAINLY_CLOSED: usize = 1;
const IGNORES_SUCCESSES: usize = 2;
/// Pressure fades this fast without calls, or a shedder would turn away the very probes that could lower it.
const FADE: Nanos = Nanos::from_millis(500);

/// The `slow_call` of a breaker that does not time its calls.
pub(super) const NEVER_SLOW: Nanos = Nanos::CENTURY;

/// A change in a circuit's state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StateChange {
    /// The circuit's key, if the breaker has keys.
    pub key: Option<Key>,
    /// The state before.
    pub from: CircuitState,
    /// The state after.
    pub to: CircuitState,
}

pub(super) type Listener = Box<dyn Fn(&StateChange) + Send + Sync>;

/// Who hears of changes, and under what name.
pub(super) struct Listeners {
    pub(super) name: Name,
    pub(super) callbacks: Vec<Listener>,
}

/// What the circuits of one breaker share.
pub(super) struct SharedSettings {
    pub(super) clock: Clock,
    pub(super) settings: ArcSwap<Settings>,
    pub(super) slow_call: Shared<Nanos>,
    pub(super) timeout: Shared<Option<Nanos>>,
    pub(super) counts_pushback: Shared<bool>,
    pub(super) judges_body: Shared<bool>,
    /// How many new keys are looking for room in a full table. Only then is any circuit forgotten.
    pub(super) keys_without_room: AtomicUsize,
    pub(super) listeners: ArcSwap<Listeners>,
    pub(super) changes: broadcast::Sender<StateChange>,
    gauges: Gauges,
}

struct Inner {
    shared: Arc<SharedSettings>,
    key: Key,
    machine: Mutex<Machine>,
    /// Whether it takes no calls while it is closed, and so is left out of the gauges then. Written under the lock.
    is_standby: Shared<bool>,
    // Copies of what is under the lock, for readers that must not take it.
    summary: Shared<usize>,
    pressure: Shared<f64>,
    fades_from: Shared<Moment>,
    idle_at: Shared<Moment>,
}

/// A handle to the circuit of one key. Get it from
/// [`CircuitBreakerLayer::circuit`](crate::CircuitBreakerLayer::circuit).
#[derive(Clone)]
pub struct Circuit(Arc<Inner>);

impl Circuit {
    pub(super) fn new(shared: Arc<SharedSettings>, key: Key) -> Self {
        shared.gauges.add(Level::Closed, 1);
        Self(Arc::new(Inner {
            idle_at: Shared::new(shared.clock.now()),
            shared,
            key,
            machine: Mutex::new(Machine::new()),
            is_standby: Shared::default(),
            summary: Shared::new(PLAINLY_CLOSED),
            pressure: Shared::default(),
            fades_from: Shared::default(),
        }))
    }

    /// Returns the circuit's state.
    pub fn state(&self) -> CircuitState {
        self.0.machine.lock().state()
    }

    /// Refuses every call until [`reset`](Self::reset).
    pub fn force_open(&self) {
        self.change(|machine, _, _| machine.force(CircuitState::ForcedOpen));
    }

    /// Lets every call through without counting its result, until [`reset`](Self::reset).
    pub fn force_closed(&self) {
        self.change(|machine, _, _| machine.force(CircuitState::ForcedClosed));
    }

    /// Closes the circuit, even if it was forced, and clears its recorded calls.
    pub fn reset(&self) {
        self.change(|machine, _, _| machine.reset());
    }

    #[inline]
    pub(super) fn shared(&self) -> &SharedSettings {
        &self.0.shared
    }

    /// The pass of a plainly closed circuit, which takes no lock.
    #[inline]
    pub(super) fn free_pass(&self) -> Option<Pass> {
        let summary = self.0.summary.get();
        (summary & PLAINLY_CLOSED != 0).then_some(Pass { epoch: summary >> 2, batch: None })
    }

    /// A pass, or the wait to suggest.
    pub(super) fn admit(&self) -> Result<Pass, Option<Nanos>> {
        self.free_pass().map_or_else(|| self.change(Machine::admit), Ok)
    }

    #[inline]
    pub(super) fn finish(&self, pass: Pass, sample: Option<Sample>) {
        let changes_nothing = match sample {
            Some(Sample { failed, slow }) => !failed && !slow && self.0.summary.get() & IGNORES_SUCCESSES != 0,
            None => pass.batch.is_none(),
        };
        if !changes_nothing {
            self.change(|machine, settings, now| machine.finish(settings, pass, sample, now));
        }
    }

    /// For the main circuit, which stands by when the keys have circuits of their own.
    pub(super) fn set_standby(&self, is_standby: bool) {
        let machine = self.0.machine.lock();
        if self.0.is_standby.change(!is_standby, is_standby) && machine.state() == CircuitState::Closed {
            self.shared().gauges.add(Level::Closed, if is_standby { -1 } else { 1 });
        }
    }

    /// For a change of window: one that was full of successes may have room for more.
    pub(super) fn count_successes_again(&self) {
        let _machine = self.0.machine.lock();
        self.0.summary.set(self.0.summary.get() & !IGNORES_SUCCESSES);
    }

    pub(super) fn pressure(&self) -> f64 {
        match self.0.pressure.get() {
            0.0 => 0.0,
            pressure => pressure * (-(self.shared().clock.now() - self.0.fades_from.get()).over(FADE)).exp(),
        }
    }

    #[inline(never)]
    fn change<T>(&self, change: impl FnOnce(&mut Machine, &Settings, Moment) -> T) -> T {
        let now = self.shared().clock.now();
        let Inner { shared, key, summary, .. } = &*self.0;
        let mut machine = self.0.machine.lock();
        // Read under the lock, so that a machine never goes back to older settings.
        let settings = **shared.settings.load();
        let (from, result) = (machine.state(), change(&mut machine, &settings, now));
        let flags = usize::from(machine.is_plainly_closed()) * PLAINLY_CLOSED
            + usize::from(machine.ignores_successes(&settings)) * IGNORES_SUCCESSES;
        summary.set(machine.epoch << 2 | flags);
        let (pressure, fades_from) = machine.pressure(&settings, now);
        self.0.fades_from.set(fades_from);
        self.0.pressure.set(pressure);
        self.0.idle_at.set(machine.idle_at(&settings, now));
        let to = machine.state();
        if from != to {
            self.0.count_as(from, -1);
            self.0.count_as(to, 1);
        }
        drop(machine);
        if from != to {
            shared.announce(StateChange { key: (!key.is_none()).then_some(*key), from, to });
        }
        result
    }
}

impl Inner {
    fn count_as(&self, state: CircuitState, change: i64) {
        let level = match state {
            CircuitState::Closed if self.is_standby.get() => return,
            CircuitState::Closed => Level::Closed,
            CircuitState::Open => Level::Open,
            CircuitState::HalfOpen => Level::HalfOpen,
            CircuitState::ForcedOpen => Level::ForcedOpen,
            CircuitState::ForcedClosed => Level::ForcedClosed,
        };
        self.shared.gauges.add(level, change);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let state = self.machine.lock().state();
        self.count_as(state, -1);
    }
}

impl SharedSettings {
    pub(super) fn new(settings: Settings, listeners: Listeners, gauges: Gauges) -> Self {
        Self {
            clock: Clock::new(),
            settings: ArcSwap::from_pointee(settings),
            slow_call: Shared::new(NEVER_SLOW),
            timeout: Shared::new(None),
            counts_pushback: Shared::default(),
            judges_body: Shared::default(),
            keys_without_room: AtomicUsize::new(0),
            listeners: ArcSwap::from_pointee(listeners),
            changes: broadcast::Sender::new(64),
            gauges,
        }
    }

    fn announce(&self, change: StateChange) {
        const TARGET: &str = "tower_weir::circuit_breaker";
        let (StateChange { key, from, to }, listeners) = (&change, self.listeners.load_full());
        let layer = listeners.name.as_str();
        match to {
            CircuitState::Open => tracing::warn!(target: TARGET, layer, ?key, ?from, "circuit opened"),
            _ => tracing::info!(target: TARGET, layer, ?key, ?from, ?to, "circuit changed state"),
        }
        // It fails only when nobody is subscribed.
        _ = self.changes.send(change.clone());
        listeners.callbacks.iter().for_each(|listener| listener(&change));
    }
}

impl Expires for Circuit {
    fn idle_at(&self) -> Moment {
        // Even a healthy circuit's calls bear on its next verdict, however long ago they were.
        let is_room_needed = self.shared().keys_without_room.load(Relaxed) > 0;
        // A call in progress, or a user's handle, must not be left with a circuit that the table has dropped.
        if is_room_needed && Arc::strong_count(&self.0) == 1 { self.0.idle_at.get() } else { Moment::NEVER }
    }
}

impl fmt::Debug for Circuit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Circuit").field("key", &self.0.key).field("state", &self.state()).finish()
    }
}
