//! The circuit breaker's decision.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::sync::broadcast;

use super::call::{Call, Classifier};
use super::circuit::{Circuit, SharedSettings, StateChange};
use super::machine::{CircuitState, Settings};
use crate::admission::{BodyEnd, Common, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::clock::Now;
use crate::base::config::ConfigError;
use crate::keyed::{KeyTable, Slots};
use crate::pressure::Pressure;
use crate::request::key::{Key, Keying};
use crate::request::protocol::{Protocol, Refusal, Report};
use crate::request::rejection::Reason;
use crate::stats::Stats;

layer!(
    /// A layer that stops calling a backend that is failing or slow. The [module](crate::circuit_breaker) has an
    /// example.
    CircuitBreakerLayer, CircuitBreaker, State
);

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) shared: Arc<SharedSettings>,
    /// The only circuit without keys. With keys it takes no calls of its own, and forcing it forces them all.
    pub(super) main: Circuit,
    pub(super) keyed: Option<Arc<KeyTable<Slots<Circuit>>>>,
    pub(super) keying: Keying<P>,
    pub(super) classifier: Option<Classifier<P>>,
    pub(super) pressure: Pressure,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Call;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    #[inline(always)]
    fn admit_usual(&self, _: &P::Head<'_>, mode: Mode, now: &Now, call: &mut Option<Call>) -> bool {
        let Some(pass) = self.main.free_pass().filter(|_| self.keyed.is_none()) else { return false };
        call.get_or_insert_with(|| Call::new(&self.main, None, pass, mode, now));
        true
    }

    fn admit(&self, head: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<Call> {
        let keyed = match self.keyed.as_ref().filter(|_| self.main.free_pass().is_some()) {
            None => None,
            Some(table) => match self.keying.key(head, &self.common.name) {
                Ok(key) => match key.and_then(|key| self.circuit_in(table, &key)) {
                    None => return Verdict::Go(None),
                    circuit => circuit,
                },
                Err(reason) => return Verdict::no(reason),
            },
        };
        match keyed.as_ref().unwrap_or(&self.main).admit() {
            Ok(pass) => Verdict::Go(Some(Call::new(&self.main, keyed, pass, mode, now))),
            Err(retry_after) => Verdict::No(Refusal { retry_after, ..Reason::CircuitOpen.into() }),
        }
    }

    #[inline(always)]
    fn begin(&self, call: &mut Call, head: &P::Head<'_>) -> bool {
        call.begin(&self.main, P::as_http(head))
    }

    fn interrupt(&self, call: &mut Call, cx: &mut Context<'_>) -> Poll<Refusal> {
        call.poll_timeout(&self.main, cx).map(|()| self.give_up(call, Reason::TimedOut))
    }

    #[inline(always)]
    fn hear(&self, call: &mut Call, report: &Report<'_, P>, now: &Now) -> Stay {
        call.hear(&self.main, self.classifier.as_ref(), report, now)
    }

    fn hear_end(&self, call: &mut Call, end: &BodyEnd<'_>) {
        if matches!(end, BodyEnd::Broken) {
            call.hear_broken_body(&self.main);
        }
    }

    #[inline(always)]
    fn release(&self, call: &mut Call, now: &Now) {
        call.release(&self.main, now);
    }
}

impl<P: Protocol> State<P> {
    /// Collected, because what is done to a circuit may call the user's listeners.
    pub(super) fn circuits(&self) -> Vec<Circuit> {
        let mut circuits = vec![self.main.clone()];
        if let Some(table) = &self.keyed {
            table.each(|_, shard, _| circuits.extend(shard.values_mut().map(|circuit| circuit.clone())));
        }
        circuits
    }

    fn circuit_in(&self, table: &KeyTable<Slots<Circuit>>, key: &Key) -> Option<Circuit> {
        let (location, now) = (table.locate(key), self.shared.clock.now());
        let mut asked_for_room = false;
        let found = table.update(location, now, |circuits, key_count| {
            let found = circuits.entry(location, key_count, now, || Circuit::new(self.shared.clone(), *key)).cloned();
            if found.is_err() && !std::mem::replace(&mut asked_for_room, true) {
                self.shared.keys_without_room.fetch_add(1, Relaxed);
            }
            found
        });
        if asked_for_room {
            self.shared.keys_without_room.fetch_sub(1, Relaxed);
        }
        found.ok()
    }
}

impl<P: Protocol> CircuitBreakerLayer<P> {
    /// Returns the layer's counters.
    pub fn stats(&self) -> Stats {
        let (keys, table_full) = self.state.keyed.as_ref().map_or((0, 0), |table| table.counts());
        Stats { keys, table_full, ..self.state.common.counters.snapshot() }
    }

    /// Returns a live measure of how close the circuit is to opening. It is 1.0 while the circuit is open.
    ///
    /// It fades to 0 within seconds when calls stop or the open time ends. With keys, it is 0 unless the whole breaker
    /// is forced open.
    pub fn pressure(&self) -> Pressure {
        self.state.pressure.clone()
    }

    /// Returns the circuit's state.
    ///
    /// With keys, this is `Closed` unless the whole breaker is forced open or closed. Use [`circuit`](Self::circuit) to
    /// see one key's state.
    pub fn state(&self) -> CircuitState {
        self.state.main.state()
    }

    /// Returns the circuit of one key, and creates it if needed. It is `None` if the breaker has no keys, or has no
    /// room for this one.
    pub fn circuit(&self, key: impl Into<Key>) -> Option<Circuit> {
        self.state.circuit_in(self.state.keyed.as_ref()?, &self.state.keying.shape.key(key.into()))
    }

    /// Returns a receiver for all state changes from now on. A receiver that falls more than 64 changes behind misses
    /// the oldest.
    pub fn subscribe(&self) -> broadcast::Receiver<StateChange> {
        self.state.shared.changes.subscribe()
    }

    /// Refuses every call, whatever its key, until [`reset`](Self::reset).
    pub fn force_open(&self) {
        self.state.main.force_open();
    }

    /// Lets every call through without counting its result, until [`reset`](Self::reset).
    pub fn force_closed(&self) {
        self.state.main.force_closed();
    }

    /// Closes every circuit, including forced ones, and clears the recorded calls.
    pub fn reset(&self) {
        self.state.circuits().iter().for_each(Circuit::reset);
    }

    /// Changes the share of failed calls at which the circuit opens. It fails unless the share is above 0 and
    /// at most 1.
    pub fn set_failure_rate(&self, failure_rate: f64) -> Result<(), ConfigError> {
        self.state.common.subject().share("failure_rate", failure_rate)?;
        self.state.shared.settings.rcu(|settings| Settings { failure_rate, ..**settings });
        Ok(())
    }

    /// Changes the share of slow calls at which the circuit opens. It fails unless the share is above 0 and at most 1.
    pub fn set_slow_call_rate(&self, slow_call_rate: f64) -> Result<(), ConfigError> {
        self.state.common.subject().share("slow_call_rate", slow_call_rate)?;
        self.state.shared.settings.rcu(|settings| Settings { slow_call_rate, ..**settings });
        Ok(())
    }

    /// Changes how long a call may take before it counts as slow, for calls that start from now on. It fails if `time`
    /// is zero.
    pub fn set_slow_call(&self, time: Duration) -> Result<(), ConfigError> {
        self.state.common.subject().not_zero("slow_call", time)?;
        self.state.shared.slow_call.set(time.into());
        Ok(())
    }

    /// Changes how long the circuit stays open, starting with the next time that it opens. It fails if `time` is zero.
    pub fn set_open_for(&self, time: Duration) -> Result<(), ConfigError> {
        self.state.common.subject().not_zero("open_for", time)?;
        self.state.shared.settings.rcu(|settings| Settings { open_for: time.into(), ..**settings });
        Ok(())
    }
}
