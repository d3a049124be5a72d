//! The circuit breaker's settings.

use std::sync::Arc;
use std::time::Duration;

use super::call::{Classifier, Outcome};
use super::circuit::{Circuit, Listener, Listeners, NEVER_SLOW, SharedSettings, StateChange};
use super::layer::{CircuitBreakerLayer, State};
use super::machine::Settings;
use super::window::Span;
use crate::admission::{CommonSettings, common_settings, key_settings};
use crate::base::clock::Nanos;
use crate::base::config::ConfigError;
use crate::keyed::{KeyTable, Slots};
use crate::pressure::{Pressure, Reading};
use crate::request::key::{Key, Keying};
use crate::request::protocol::{HttpServer, Plain, Protocol, ReplyOutcome};

const MAX_WINDOW_CALLS: usize = 1_000_000;

/// Builds a [`CircuitBreakerLayer`]. Every setting has a default.
#[must_use]
pub struct CircuitBreakerBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    keying: Keying<P>,
    classifier: Option<Classifier<P>>,
    listeners: Vec<Listener>,
    span: Span,
    minimum_calls: Option<usize>,
    failure_rate: f64,
    slow_call: Duration,
    slow_call_rate: Option<f64>,
    consecutive_failures: Option<usize>,
    probes: Option<usize>,
    open_for: Duration,
    max_open_for: Option<Duration>,
    jitter: f64,
    ramp_up: Duration,
    timeout: Option<Duration>,
    counts_pushback: bool,
    judges_body: bool,
    max_keys: usize,
}

common_settings!(CircuitBreakerBuilder, CircuitBreakerLayer, Plain);
key_settings!(CircuitBreakerBuilder, "Gives each key, such as an upstream host, a circuit of its own.", when_missing);

impl<P: Protocol<Built = P>> CircuitBreakerBuilder<P> {
    fn new() -> Self {
        Self {
            common: CommonSettings::new("circuit breaker"),
            keying: Keying::new(),
            classifier: None,
            listeners: Vec::new(),
            span: Span::Calls(100),
            minimum_calls: None,
            failure_rate: 0.5,
            slow_call: NEVER_SLOW.into(),
            slow_call_rate: None,
            consecutive_failures: None,
            probes: None,
            open_for: Duration::from_secs(10),
            max_open_for: None,
            jitter: 0.0,
            ramp_up: Duration::ZERO,
            timeout: None,
            counts_pushback: false,
            judges_body: false,
            max_keys: 10_000,
        }
    }

    /// Computes the failure and slow-call rates over the last `calls` calls, from 1 to 1,000,000. The default is a
    /// window of 100 calls.
    pub fn count_window(mut self, calls: usize) -> Self {
        self.span = Span::Calls(calls);
        self
    }

    /// Computes the failure and slow-call rates over the calls that ended in the last `length` of time, instead of a
    /// fixed number of calls.
    ///
    /// The window moves forward a second at a time. If `length` is over 5 minutes or is not a whole number of seconds,
    /// it moves in steps of a sixtieth of its length.
    pub fn time_window(mut self, length: Duration) -> Self {
        self.span = Span::Time(length.into());
        self
    }

    /// Sets how many calls the window must hold before the rates can open the circuit. The default is 20, or the size
    /// of the count window if that is smaller.
    pub fn minimum_calls(mut self, calls: usize) -> Self {
        self.minimum_calls = Some(calls);
        self
    }

    /// Sets the share of failed calls at which the circuit opens, above 0 and up to 1. The default is 0.5.
    pub fn failure_rate(mut self, share: f64) -> Self {
        self.failure_rate = share;
        self
    }

    /// Counts a call as slow if the response's head takes longer than this.
    ///
    /// By default no call is slow, because only you know what is slow for your backend, and timing costs two clock
    /// reads per call.
    pub fn slow_call(mut self, time: Duration) -> Self {
        self.slow_call = time;
        self
    }

    /// Sets the share of slow calls at which the circuit opens, above 0 and up to 1. The default is this builder's
    /// [`failure_rate`](Self::failure_rate).
    pub fn slow_call_rate(mut self, share: f64) -> Self {
        self.slow_call_rate = Some(share);
        self
    }

    /// Also opens the circuit after this many failures in a row, even if the window holds fewer than `minimum_calls`.
    /// This is off by default.
    pub fn consecutive_failures(mut self, failures: usize) -> Self {
        self.consecutive_failures = Some(failures);
        self
    }

    /// Sets a closure that decides whether a call is a success, is a failure or is ignored. The default follows
    /// [`Reply::is_failure`](crate::Reply::is_failure).
    ///
    /// The closure is not called if a layer further in refused the call, or if the call ended without a response or an
    /// error. Nor is it called if the caller caused the failure, with a short deadline or a bad
    /// [upload](crate::watch_upload).
    pub fn classify(mut self, classify: impl Fn(&P::Reply<'_>) -> Outcome + Send + Sync + 'static) -> Self {
        self.classifier = Some(Arc::new(classify));
        self
    }

    /// Cancels a call if the response's head takes longer than this, answers 504, and counts a failure. By default
    /// there is no timeout.
    ///
    /// A timeout costs each call a timer and two allocations.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.timeout = Some(time);
        self
    }

    /// Sets how long the circuit stays open before it lets probes through. The default is 10 s.
    pub fn open_for(mut self, time: Duration) -> Self {
        self.open_for = time;
        self
    }

    /// Doubles the open time each time the probes fail, up to this maximum. By default the open time does not grow.
    ///
    /// The open time returns to [`open_for`](Self::open_for) when the circuit closes.
    pub fn max_open_for(mut self, time: Duration) -> Self {
        self.max_open_for = Some(time);
        self
    }

    /// Lengthens each open time by a random amount of up to this share, from 0 to 1. The default is 0.
    ///
    /// This keeps the instances of a fleet from all probing at the same moment.
    pub fn jitter(mut self, share: f64) -> Self {
        self.jitter = share;
        self
    }

    /// Sets how many trial calls a half-open circuit lets through. The default is 10, or `minimum_calls` if that is
    /// less.
    ///
    /// When they have all ended, the circuit opens again if they reach the failure rate or the slow-call rate, and
    /// closes otherwise.
    ///
    /// A probe that is cancelled, or is refused by a layer further in, is replaced by another call. A probe that hangs
    /// is replaced after `open_for`, or after one second if that is longer.
    pub fn probes(mut self, calls: usize) -> Self {
        self.probes = Some(calls);
        self
    }

    /// Brings traffic back gradually after the circuit closes. By default all traffic returns at once.
    ///
    /// A tenth of the calls pass at first, and the share rises evenly to all of them over this time.
    pub fn ramp_up(mut self, time: Duration) -> Self {
        self.ramp_up = time;
        self
    }

    /// Sets the most circuits to keep, one per key. The default is 10,000.
    ///
    /// No circuit is forgotten until a new key arrives and there is no room. The breaker then forgets the healthy
    /// circuits that have no call running. It also forgets circuits that have seen a failed or slow call, once they
    /// have been unused for 10 minutes, or for the time window if that is longer.
    ///
    /// If that frees no room, the new key's calls pass without a breaker, and are counted in
    /// [`Stats::table_full`](crate::Stats::table_full).
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys;
        self
    }

    /// Calls `listener` each time a circuit changes state. It runs on the thread that caused the change, with no lock
    /// held.
    pub fn on_state_change(mut self, listener: impl Fn(&StateChange) + Send + Sync + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Builds the layer, or returns an error if a setting is invalid. All clones of the layer share its state.
    pub fn build(self) -> Result<CircuitBreakerLayer<P>, ConfigError> {
        self.make(None)
    }

    /// Builds a layer that takes over the state and counters of `previous`, so that you can change settings under load.
    ///
    /// The old and the new layer share their circuits. If a setting is invalid, this returns an error and `previous` is
    /// unchanged.
    ///
    /// - A circuit that is open, half-open or forced stays so. An open time that has already begun keeps its length.
    /// - If you change the window, it keeps the recorded calls that fit in the new one.
    /// - Receivers from `subscribe` stay connected. This builder's `on_state_change` listeners replace the old ones.
    /// - If you add a key while the single circuit is not closed, that circuit goes on deciding every call until it
    ///   closes. If you remove the key, the per-key circuits are forgotten.
    pub fn rebuild(
        self,
        previous: &CircuitBreakerLayer<impl Protocol<Built = P>>,
    ) -> Result<CircuitBreakerLayer<P>, ConfigError> {
        self.make(Some(&previous.state))
    }

    fn make(self, previous: Option<&State<P>>) -> Result<CircuitBreakerLayer<P>, ConfigError> {
        let settings = self.settings()?;
        let common = self.common.build_after(previous.map(|previous| &previous.common))?;
        let listeners = Listeners { name: common.name, callbacks: self.listeners };
        let (shared, main, pressure) = match previous {
            Some(previous @ State { shared, main, pressure, .. }) => {
                shared.listeners.store(Arc::new(listeners));
                if shared.settings.swap(Arc::new(settings)).span != settings.span {
                    previous.circuits().iter().for_each(Circuit::count_successes_again);
                }
                (shared.clone(), main.clone(), pressure.clone())
            }
            None => {
                let shared = Arc::new(SharedSettings::new(settings, listeners, common.gauges().clone()));
                let main = Circuit::new(shared.clone(), Key::NONE);
                (shared, main.clone(), Pressure::new(move || Reading::steady(main.pressure())))
            }
        };
        shared.slow_call.set(self.slow_call.into());
        shared.timeout.set(self.timeout.map(Nanos::from));
        shared.counts_pushback.set(self.counts_pushback);
        shared.judges_body.set(self.judges_body);
        main.set_standby(self.keying.is_keyed());
        let keyed = self.keying.is_keyed().then(|| {
            let (kept, max_keys) = (previous.and_then(|previous| previous.keyed.clone()), Some(self.max_keys));
            kept.inspect(|table| table.set_max_keys(max_keys))
                .unwrap_or_else(|| Arc::new(KeyTable::new(max_keys, Slots::default)))
        });
        let (keying, classifier) = (self.keying, self.classifier);
        Ok(CircuitBreakerLayer::new(State { common, shared, main, keyed, keying, classifier, pressure }))
    }

    fn settings(&self) -> Result<Settings, ConfigError> {
        let subject = self.common.subject();
        self.keying.check(subject)?;
        let slow_call_rate = self.slow_call_rate.unwrap_or(self.failure_rate);
        subject.share("failure_rate", self.failure_rate)?;
        subject.share("slow_call_rate", slow_call_rate)?;
        if self.jitter != 0.0 {
            subject.share("jitter", self.jitter)?;
        }
        subject.not_zero("slow_call", self.slow_call)?;
        subject.not_zero("open_for", self.open_for)?;
        subject.not_zero("timeout", self.timeout)?;
        let counts = [
            ("minimum_calls", self.minimum_calls),
            ("consecutive_failures", self.consecutive_failures),
            ("probes", self.probes),
        ];
        if let Some((setting, _)) = counts.into_iter().find(|(_, count)| *count == Some(0)) {
            return Err(subject.error(setting, "is 0; give 1 or more"));
        }
        if let Some(max) = self.max_open_for.filter(|max| *max < self.open_for) {
            let problem = format_args!("({max:?}) is below open_for ({:?}); raise it", self.open_for);
            return Err(subject.error("max_open_for", problem));
        }
        let minimum_calls = self.checked_minimum_calls()?;
        Ok(Settings {
            span: self.span,
            minimum_calls: minimum_calls as u64,
            failure_rate: self.failure_rate,
            slow_call_rate,
            consecutive_failures: self.consecutive_failures.map(|failures| failures as u64),
            probes: self.probes.unwrap_or(minimum_calls.min(10)) as u64,
            open_for: self.open_for.into(),
            max_open_for: self.max_open_for.unwrap_or_default().into(),
            jitter: self.jitter,
            ramp_up: self.ramp_up.into(),
        })
    }

    fn checked_minimum_calls(&self) -> Result<usize, ConfigError> {
        let subject = self.common.subject();
        let most = match self.span {
            Span::Calls(calls @ 1..=MAX_WINDOW_CALLS) => calls,
            Span::Calls(calls) => {
                return Err(
                    subject.error("count_window", format_args!("is {calls} calls; give 1 to {MAX_WINDOW_CALLS}"))
                );
            }
            Span::Time(length) => subject.not_zero("time_window", Duration::from(length)).map(|()| usize::MAX)?,
        };
        match self.minimum_calls {
            Some(calls) if calls > most => {
                let problem =
                    format_args!("({calls}) is above the window of {most} calls; lower it or widen the window");
                Err(subject.error("minimum_calls", problem))
            }
            calls => Ok(calls.unwrap_or(most.min(20))),
        }
    }
}

impl CircuitBreakerBuilder {
    /// Counts pushback as a failure. Pushback is a 503 with `Retry-After`, or UNAVAILABLE with
    /// `grpc-retry-pushback-ms`.
    ///
    /// By default such calls are ignored, because a backend that sheds load is still serving as much as it can.
    pub fn count_pushback(mut self) -> Self {
        self.counts_pushback = true;
        self
    }

    /// Waits for the end of each HTTP response body, and counts a failure if the body breaks. By default only the
    /// response's head is judged.
    ///
    /// A body that is dropped unread still counts as a success. With this setting, each response that has a body costs
    /// an allocation, and a probe lasts until its body ends.
    pub fn judge_body(mut self) -> Self {
        self.judges_body = true;
        self
    }
}

impl<Req: 'static, Res: 'static> CircuitBreakerBuilder<Plain<Req, Res>> {
    /// Counts a response as a failure if `is_failure` returns true. Errors still count as failures. This is a shorthand
    /// for [`classify`](Self::classify).
    pub fn failure_if(self, is_failure: impl Fn(&Res) -> bool + Send + Sync + 'static) -> Self {
        self.classify(move |reply| match reply {
            Ok(response) if is_failure(response) => Outcome::Failure,
            Ok(_) => Outcome::Success,
            Err(error) => Outcome::by_default(ReplyOutcome::of_error(error.as_ref())),
        })
    }
}
