//! The name and description of each metric, and which of them each kind of layer has.

use metrics::{Counter, Gauge, Histogram, Label, Unit};

use super::{Event, Level};
use crate::base::name::Name;
use crate::request::rejection::Reason;

/// Whose metrics they are.
#[derive(Clone, Copy)]
pub(super) struct Labels {
    /// In words, such as "rate limit".
    pub(super) kind: &'static str,
    pub(super) layer: Name,
}

impl Labels {
    /// What a layer shows as 0 before it happens, because a rate cannot be taken of a series' first value.
    pub(super) fn expected(&self) -> (&'static [Event], &'static [Level]) {
        use {Event::*, Level::*, Reason::*};
        match self.kind {
            "rate limit" => (&[Refused(RateExceeded)], &[Waiting]),
            "leaky queue" => (&[Refused(QueueFull), Refused(WaitTooLong)], &[Waiting]),
            "concurrency limit" => {
                (&[Refused(OverConcurrency), Refused(QueueFull), Refused(WaitTooLong)], &[Waiting, InFlight, Limit])
            }
            "circuit breaker" => (&[Refused(CircuitOpen)], &[Closed, Open, HalfOpen, ForcedOpen, ForcedClosed]),
            "priority shed" => (&[Refused(Shed)], &[]),
            "degrade" => (&[Degraded, Merged, Refused(SwitchedOff)], &[]),
            "inbound" => (&[Untrusted, Malformed], &[]),
            "outbound" => (&[Refused(Shed), Refused(DeadlinePassed), Malformed], &[]),
            "connection limit" => (&[Refused(OverConcurrency)], &[]),
            _ => (&[], &[]),
        }
    }

    pub(super) fn counter(&self, event: Event) -> Counter {
        let (name, description) = match event {
            Event::Admitted => ("weir_admitted_total", "Requests handed to the inner service."),
            Event::WouldRefuse => ("weir_would_refuse_total", "Requests that passed only because of shadow."),
            Event::Degraded => ("weir_degraded_total", "Replies from the fallback or the last-good cache."),
            Event::Merged => ("weir_merged_total", "Requests answered with the reply to an identical one."),
            Event::StoreCall => ("weir_store_calls_total", "Calls to a limit's store."),
            Event::StoreError => ("weir_store_errors_total", "Calls to a store that failed or came too late."),
            Event::DecidedWithoutStore => ("weir_decided_without_store_total", "Requests left to when_store_down."),
            Event::Untrusted => ("weir_untrusted_total", "Requests from strangers whose context was dropped."),
            Event::Malformed => ("weir_malformed_total", "Requests and replies with a chain header that was ignored."),
            Event::Refused(_) => ("weir_refused_total", "Requests refused."),
        };
        let label = if let Event::Refused(reason) = event { Some(("reason", reason.as_str())) } else { None };
        metrics::describe_counter!(name, Unit::Count, description);
        metrics::counter!(name, self.with(label))
    }

    pub(super) fn gauge(&self, level: Level) -> Gauge {
        let circuits = |state| ("weir_circuits", "Circuits in each state.", Some(("state", state)));
        let (name, description, label) = match level {
            Level::Waiting => ("weir_queue_depth", "Requests that wait for their turn.", None),
            Level::InFlight => ("weir_in_flight", "Concurrency slots in use.", None),
            Level::Limit => ("weir_concurrency_limit", "The most slots that may be in use.", None),
            Level::Closed => circuits("closed"),
            Level::Open => circuits("open"),
            Level::HalfOpen => circuits("half_open"),
            Level::ForcedOpen => circuits("forced_open"),
            Level::ForcedClosed => circuits("forced_closed"),
        };
        metrics::describe_gauge!(name, Unit::Count, description);
        metrics::gauge!(name, self.with(label))
    }

    pub(super) fn waits(&self) -> Histogram {
        const NAME: &str = "weir_wait_seconds";
        metrics::describe_histogram!(NAME, Unit::Seconds, "How long requests waited for the layer's answer.");
        metrics::histogram!(NAME, self.with(None))
    }

    fn with(&self, extra: Option<(&'static str, &'static str)>) -> Vec<Label> {
        let own =
            [Label::new("kind", self.kind.replace(' ', "_")), Label::new("layer", self.layer.as_str().to_owned())];
        own.into_iter().chain(extra.map(|(key, value)| Label::new(key, value))).collect()
    }
}
