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

    /// Judges by the last `calls` calls, from 1 to 1,000,000. The default is 100.
    pub fn count_window(mut self, calls: usize) -> Self {
        self.span = Span::Calls(calls);
        self
    }

    /// Judges by the calls that ended in the last `length`. The window moves a second at a time, or in 60 steps if
    /// it is not whole seconds or is over 5 minutes.
    pub fn time_window(mut self, length: Duration) -> Self {
        self.span = Span::Time(length.into());
        self
    }

    /// How many calls the window must hold before its rates count. The default is 20, or all of a smaller window.
    pub fn minimum_calls(mut self, calls: usize) -> Self {
        self.minimum_calls = Some(calls);
        self
    }

    /// Opens when this share of calls, or more, has failed. The default is 0.5.
    pub fn failure_rate(mut self, share: f64) -> Self {
        self.failure_rate = share;
        self
    }

    /// A call is slow when its response's head takes longer than this. By default no call is: only you know what is
    /// slow for your backend, and timing costs two clock reads for each call.
    pub fn slow_call(mut self, time: Duration) -> Self {
        self.slow_call = time;
        self
    }

    /// Opens when this share of calls, or more, was slow. The default is the failure rate given here.
    pub fn slow_call_rate(mut self, share: f64) -> Self {
        self.slow_call_rate = Some(share);
        self
    }

    /// Also opens after this many failures in a row, however few calls the window holds.
    pub fn consecutive_failures(mut self, failures: usize) -> Self {
        self.consecutive_failures = Some(failures);
        self
    }

    /// Says what a reply means, in place of the default, which [`Reply::is_failure`](crate::Reply::is_failure) gives.
    ///
    /// It is not asked about refusals from further in, calls that end without a reply, or calls that failed by their
    /// caller's short deadline or [upload](crate::watch_upload).
    pub fn classify(mut self, classify: impl Fn(&P::Reply<'_>) -> Outcome + Send + Sync + 'static) -> Self {
        self.classifier = Some(Arc::new(classify));
        self
    }

    /// Gives up on a call whose response's head takes longer than this, answers 504, and counts a failure.
    ///
    /// Each call then needs a timer, and two allocations.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.timeout = Some(time);
        self
    }

    /// How long the circuit stays open before it probes. The default is 10 s.
    pub fn open_for(mut self, time: Duration) -> Self {
        self.open_for = time;
        self
    }

    /// Doubles the open time whenever the probes fail, up to this. It starts over once the circuit closes.
    pub fn max_open_for(mut self, time: Duration) -> Self {
        self.max_open_for = Some(time);
        self
    }

    /// Lengthens each open time at random by up to this share, from 0 to 1, so that a fleet does not probe in step.
    pub fn jitter(mut self, share: f64) -> Self {
        self.jitter = share;
        self
    }

    /// How many calls a half-open circuit lets through. It then judges them together, by the same rates. The default
    /// is 10, or `minimum_calls` if that is less.
    ///
    /// A probe that is cancelled or refused further in gives its place back. One that hangs loses it after
    /// `open_for`, or after a second if that is longer.
    pub fn probes(mut self, calls: usize) -> Self {
        self.probes = Some(calls);
        self
    }

    /// After closing, lets a tenth of the calls through, and raises that evenly to all of them over this time.
    pub fn ramp_up(mut self, time: Duration) -> Self {
        self.ramp_up = time;
        self
    }

    /// The most circuits to keep. The default is 10,000. None is forgotten until a new key finds no room.
    ///
    /// Then the healthy ones that have no call running go, and so do those that have seen a failed or slow call but
    /// have been unused for 10 minutes, or for a longer time window. If there is none, the new key's calls pass
    /// unguarded, and are counted in [`Stats::table_full`](crate::Stats::table_full).
    pub fn max_keys(mut self, keys: usize) -> Self {
        self.max_keys = keys;
        self
    }

    /// Calls `listener` once for each change of state, on the thread that caused it and outside any lock.
    pub fn on_state_change(mut self, listener: impl Fn(&StateChange) + Send + Sync + 'static) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<CircuitBreakerLayer<P>, ConfigError> {
        self.make(None)
    }

    /// As [`build`](Self::build), but the layer goes on from the state and counts of `previous`. Requests through
    /// either share that state, so this can replace a layer under load. An error changes nothing.
    ///
    /// - A circuit that is open, half-open or forced stays so, and an open time that has begun runs to its end.
    /// - A changed window keeps the calls that it would hold. Subscribers stay, and the listeners are replaced.
    /// - If a key is added, the one circuit takes all calls until it is closed. If the key is removed, the keys'
    ///   circuits are forgotten.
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
    /// Counts it as a failure when the backend refuses a call and says when to come back: a 503 with `Retry-After`, or
    /// UNAVAILABLE with `grpc-retry-pushback-ms`. By default such a call is not counted, since a backend that sheds
    /// load is still serving all that it can.
    pub fn count_pushback(mut self) -> Self {
        self.counts_pushback = true;
        self
    }

    /// Waits for the end of an HTTP response's body, and counts a failure if it breaks. By default only the head is
    /// judged. A body that is dropped unread is still a success.
    ///
    /// Each response with a body then needs an allocation, and a probe lasts until its body ends.
    pub fn judge_body(mut self) -> Self {
        self.judges_body = true;
        self
    }
}

impl<Req: 'static, Res: 'static> CircuitBreakerBuilder<Plain<Req, Res>> {
    /// Counts these responses as failures, besides errors. It is a short form of [`classify`](Self::classify).
    pub fn failure_if(self, is_failure: impl Fn(&Res) -> bool + Send + Sync + 'static) -> Self {
        self.classify(move |reply| match reply {
            Ok(response) if is_failure(response) => Outcome::Failure,
            Ok(_) => Outcome::Success,
            Err(error) => Outcome::by_default(ReplyOutcome::of_error(error.as_ref())),
        })
    }
}
