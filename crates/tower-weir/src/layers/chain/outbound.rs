//! A client's end of a chain: what it sends on, and which calls it does not make.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use tokio::time::Instant;

use super::endpoint::RouteId;
use super::endpoints::Endpoints;
use crate::admission::{Common, Enforcement, Gate, Handle, Mode, Stay, Verdict, layer};
use crate::base::clock::{Moment, Nanos, Now};
use crate::keyed::KeyLocation;
use crate::pressure::Pressure;
use crate::request::chain::{CUTOFF, Cohort, Context, Cutoff, NO_RETRY, NO_SHEDDER, Retried, Standing};
use crate::request::key::{Key, Keying};
use crate::request::protocol::{Blame, Delay, FAIR_TIME, Head, Protocol, Refusal, ReplyOutcome, Report, grpc};
use crate::request::rejection::{Reason, Rejection};
use crate::stats::{Event, Stats};

layer!(
    /// The client side of a [chain](crate::chain). It sends the current [`Context`] with each call, and refuses locally
    /// the calls that the server would refuse.
    ///
    /// Mount it nearest to the transport, inside any retry layer.
    ///
    /// It also refuses retries to an endpoint that keeps failing, which means six failures in a row, or over a tenth of
    /// calls failing. That includes calls made for a request that is itself a retry. An endpoint's failures are
    /// forgotten after 30 s without a new one.
    OutboundLayer, Outbound, State
);

pub struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) keying: Keying<P>,
    pub(super) endpoints: Arc<Endpoints>,
    pub(super) is_third_party: bool,
    pub(super) max_pause: Nanos,
    pub(super) pressure: Pressure,
}

pub struct Call {
    context: Option<Context>,
    standing: Standing,
    time_left: Option<Duration>,
    sent: Instant,
    endpoint: KeyLocation,
    route: RouteId,
    mode: Mode,
    is_answered: bool,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }

    fn set_enforcement(&self, enforcement: Enforcement) {
        self.common.set_enforcement(enforcement);
        self.endpoints.is_enforced.set(enforcement == Enforcement::Enforce);
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Box<Call>;

    fn keying(&self) -> Option<&Keying<P>> {
        Some(&self.keying)
    }

    fn admit(&self, request: &P::Head<'_>, mode: Mode, now: &Now) -> Verdict<Box<Call>> {
        let Some(head) = P::as_http(request) else { return Verdict::Go(None) };
        // A tonic channel adds the host further in, so its calls share one endpoint.
        let key = self.keying.read(request).unwrap_or(Key::NONE);
        let mut call = Box::new(Call::new(&head, self.endpoints.table.locate(&key), mode));
        match (self.decide(&mut call, self.endpoints.clock.read(now)), mode) {
            (Ok(()), _) => {}
            (Err(refusal), Mode::Enforce) => return Verdict::No(refusal),
            // The call is still sent with its context, and its reply is still heard.
            (Err(refusal), Mode::Shadow) => {
                self.common.refused_keys.note(true, || Some(key));
                self.common.would_refuse(refusal, Some(head));
            }
        }
        Verdict::Go(Some(call))
    }

    fn edit_headers(&self, call: &Box<Call>, headers: &mut HeaderMap) {
        if self.is_third_party {
            Standing::remove_from(headers);
            return;
        }
        call.standing.write_to(headers);
        match (call.mode, call.time_left) {
            (Mode::Shadow, _) => {}
            (Mode::Enforce, Some(time_left)) => grpc::set_timeout(headers, time_left),
            (Mode::Enforce, None) => _ = headers.remove(&grpc::TIMEOUT),
        }
    }

    fn hear(&self, call: &mut Box<Call>, report: &Report<'_, P>, now: &Now) -> Stay {
        let reply = report.reply.as_ref().and_then(P::as_http_reply);
        if let Some((status, headers)) = reply.and_then(|reply| reply.status().zip(reply.headers())) {
            let had_time = call.time_left.is_none_or(|time_left| Nanos::from(time_left) >= FAIR_TIME);
            let has_failed = match report.outcome {
                ReplyOutcome::Failure(Blame::Deadline) => had_time,
                outcome => matches!(outcome, ReplyOutcome::Failure(Blame::Backend | Blame::Timeout)),
            };
            self.learn(call, status, headers, has_failed, self.endpoints.clock.read(now));
            call.is_answered = true;
        } else if report.outcome == ReplyOutcome::Failure(Blame::Backend) {
            // A server that cannot be reached is throttled like one that answers 503.
            let now = self.endpoints.clock.read(now);
            self.endpoints.visit(call.endpoint, now, |endpoint| endpoint.route(call.route, now).counts.refused += 1.0);
            self.endpoints.note_overload();
        } else {
            // A request that could not be sent says nothing of the server.
            call.is_answered = report.outcome == ReplyOutcome::Failure(Blame::Request);
        }
        Stay::No
    }

    /// A server that is down gives an error, and a call to one that hangs is dropped.
    fn release(&self, call: &mut Box<Call>, now: &Now) {
        if !call.is_answered {
            let now = self.endpoints.clock.read(now);
            self.endpoints.visit(call.endpoint, now, |endpoint| endpoint.retries.count_failure(now));
        }
    }
}

impl Call {
    /// What the call's own extensions say comes before what the context does.
    fn new(head: &Head<'_>, endpoint: KeyLocation, mode: Mode) -> Self {
        let (context, extensions) = (Context::find(head.extensions()), head.extensions());
        let mut standing = context.as_ref().map_or_else(Standing::default, |context| {
            let standing = &mut context.notes().standing;
            // All the calls of one request stand or fall together.
            standing.cohort.get_or_insert_with(Cohort::random);
            *standing
        });
        standing.priority = extensions.get().copied().or(standing.priority);
        standing.is_retry |= extensions.get::<Retried>().is_some();
        let strangers = context.as_ref().and_then(|context| context.notes().strangers_timeout);
        let is_copied = strangers.is_some() && strangers == grpc::timeout(head.headers());
        let own = head.deadline().filter(|_| !is_copied);
        let deadline = own.into_iter().chain(context.as_ref().and_then(Context::deadline)).min();
        Self {
            context,
            standing,
            time_left: deadline.map(|it| it.time_left()),
            sent: Instant::now(),
            endpoint,
            route: RouteId::of(head),
            mode,
            is_answered: false,
        }
    }

    /// A caller's retry would only meet the same refusal here, after more work on the way.
    fn forbid_retry(&self) {
        if let Some(context) = self.context.as_ref().filter(|_| self.mode == Mode::Enforce) {
            context.notes().forbids_retry = true;
        }
    }

    fn throttle(&self) -> Refusal {
        self.forbid_retry();
        Rejection::throttled().into()
    }
}

impl<P: Protocol> State<P> {
    fn decide(&self, call: &mut Call, now: Moment) -> Result<(), Refusal> {
        if call.time_left == Some(Duration::ZERO) {
            return Err(Reason::DeadlinePassed.into());
        }
        let Standing { priority, cohort, passed, is_retry } = &mut call.standing;
        let (priority, cohort) = (priority.unwrap_or_default(), *cohort.get_or_insert_with(Cohort::random));
        let known = self.endpoints.visit(call.endpoint, now, |endpoint| {
            let route = endpoint.route(call.route, now);
            route.count_call(priority, *passed);
            (route.cutoff(now), endpoint.paused_until - now, *is_retry && !endpoint.retries.allows_retry(now))
        });
        let Some((cutoff, pause, is_futile)) = known else { return Ok(()) };
        if cutoff > Cutoff::NONE || pause > Nanos::ZERO {
            self.endpoints.note_overload();
        }
        if pause > Nanos::ZERO {
            let paused = Rejection::new(Reason::Shed).with_problem("paused", "the server has asked for a pause");
            return Err(paused.with_retry_after(pause.into()).into());
        }
        if is_futile || cutoff.refuses(priority, cohort) {
            return Err(call.throttle());
        }
        if call.mode == Mode::Enforce {
            *passed = cutoff.max(*passed);
        }
        Ok(())
    }

    fn learn(&self, call: &Call, status: StatusCode, headers: &HeaderMap, has_failed: bool, now: Moment) {
        let value = headers.get(&CUTOFF).filter(|_| !self.is_third_party);
        let text = value.map(|value| value.to_str().unwrap_or_default().trim());
        let by_shedder = text.and_then(Cutoff::parse);
        let told = by_shedder.or((text == Some(NO_SHEDDER)).then_some(Cutoff::NONE));
        if text.is_some() && told.is_none() {
            self.common.counters.count(Event::Malformed);
        }
        if let Some(context) = call.context.as_ref().filter(|_| by_shedder.is_some() && call.mode == Mode::Enforce) {
            context.notes().downstream.add_call(call.sent);
        }
        let code = grpc::status(headers);
        let is_unavailable = status == StatusCode::SERVICE_UNAVAILABLE || code == Some(grpc::UNAVAILABLE);
        let is_over_quota = status == StatusCode::TOO_MANY_REQUESTS || code == Some(grpc::RESOURCE_EXHAUSTED);
        if told.is_some_and(|cutoff| headers.contains_key(&NO_RETRY) || (is_unavailable && cutoff > Cutoff::NONE)) {
            call.forbid_retry();
        }
        let is_refused = match told {
            None => is_unavailable || is_over_quota,
            // Our own rate limits are for one user, and a cut-off says better than a share who is refused.
            Some(cutoff) => is_unavailable && cutoff == Cutoff::NONE,
        };
        let pause = (is_refused && told.is_none()).then(|| Delay::asked_in(headers)?.stated()).flatten();
        self.endpoints.visit(call.endpoint, now, |endpoint| {
            let paused_until = pause.map(|pause| now + self.max_pause.min(pause.into()));
            endpoint.paused_until = endpoint.paused_until.max(paused_until.unwrap_or_default());
            match has_failed || is_unavailable || is_refused {
                // A server that says when to come back expects the retry.
                true if paused_until > Some(now) => {}
                true => endpoint.retries.count_failure(now),
                false => endpoint.retries.count_success(),
            }
            let route = endpoint.route(call.route, now);
            by_shedder.inspect(|&cutoff| route.hear(cutoff, now));
            *if is_refused { &mut route.counts.refused } else { &mut route.counts.accepted } += 1.0;
        });
        if is_refused || told > Some(Cutoff::NONE) {
            self.endpoints.note_overload();
        }
    }
}

impl<P: Protocol> OutboundLayer<P> {
    /// Returns the layer's counters. `keys` is the number of endpoints that it tracks.
    pub fn stats(&self) -> Stats {
        let (keys, table_full) = self.state.endpoints.table.counts();
        Stats { keys, table_full, ..self.state.common.counters.snapshot() }
    }

    /// Returns a live measure of how overloaded the downstream service is.
    ///
    /// Pass it to the shedder or the Degrade layer of the routes that need that service. A shedder then refuses exactly
    /// what the service would refuse, and passes the cut-off on to its own callers. Degrade switches its feature off
    /// when the service starts to refuse calls of the feature's grade.
    ///
    /// The pressure is 0 until over half of the endpoints are refusing calls. It is also 0 while this layer is in
    /// shadow mode or off.
    pub fn pressure(&self) -> Pressure {
        self.state.pressure.clone()
    }

    /// How much this client holds back from each endpoint that it has called in the last few seconds, the least first.
    ///
    /// Each number counts priorities from the lowest. At 0 every call is sent. At 2.25, `BACKGROUND`, `LOW` and a
    /// quarter of `NORMAL` are held back. At 5 all are, as during a pause that the server has asked for.
    pub fn cutoffs(&self) -> Vec<f64> {
        let endpoints = &self.state.endpoints;
        endpoints.survey(endpoints.clock.now()).into_iter().map(Cutoff::depth).collect()
    }
}
