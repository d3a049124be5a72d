//! Sends each request of a log through the layers.

use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::Arc;

use http::Request;
use parking_lot::Mutex;
use tower_weir::WeirLayer;
use tower_weir_policy::survey::Event;

use super::backend::Backend;
use super::executor::Executor;
use super::needs::Needs;
use super::request::{Recorded, request};
use super::spread::Arrivals;
use super::suggest::Demand;
use super::tally::{Tally, Trip};
use crate::failure::{Failure, Outcome};
use crate::progress::Progress;
use crate::record::Moment;
use crate::words::{date, number};

const MAX_UNFINISHED: usize = 250_000;

/// What the layers have told since it was last emptied, each with its layer's place in the stack.
pub(super) type Events = Arc<Mutex<Vec<(usize, Event)>>>;

pub(super) struct Rehearsal<'a> {
    pub(super) stack: WeirLayer,
    pub(super) backend: Backend,
    pub(super) events: Events,
    pub(super) tally: RefCell<Tally<'a>>,
    /// It is an error once a temporary file has failed.
    pub(super) demand: RefCell<Outcome<Demand>>,
}

impl Rehearsal<'_> {
    pub(super) async fn run(&self, mut arrivals: Arrivals<'_>, needs: &Needs, start: Moment, count: u64) -> Outcome {
        let mut executor = Executor::new(&self.backend);
        let mut progress = Progress::start("Replaying", "requests", Some(count));
        let priority = needs.carried_priority();
        while let Some((arrival, record)) = arrivals.next()? {
            progress.step();
            executor.run_until(arrival.since(start)).await;
            let (request, recorded) = request(record, &needs.fields, priority);
            let trip = self.tally.borrow_mut().begin(arrival, &request, record);
            executor.start(self.send(request, recorded, trip));
            if executor.unfinished() > MAX_UNFINISHED {
                return Err(Failure(format!(
                    "over {} requests are in progress at {}; if the durations are not in seconds, give their unit, as \
                     in --field duration=COLUMN:ms",
                    number(MAX_UNFINISHED as u64),
                    date(arrival.timestamp())
                )));
            }
        }
        executor.finish().await;
        Ok(())
    }

    /// Layers decide only while a request's own future runs, so what they have told by then is about that request.
    fn send(&self, request: Request<()>, recorded: Recorded, mut trip: Trip) -> impl Future<Output = ()> + Unpin {
        let mut reply = Box::pin(self.stack.call(&mut &self.backend, request));
        poll_fn(move |cx| {
            let poll = reply.as_mut().poll(cx).map(drop);
            self.events.lock().drain(..).for_each(|(layer, event)| self.hear(layer, event, &recorded, &mut trip));
            poll.map(|()| self.tally.borrow_mut().end(&trip))
        })
    }

    fn hear(&self, layer: usize, event: Event, recorded: &Recorded, trip: &mut Trip) {
        if event != Event::Reached {
            trip.passes[layer].refusal = Some(event);
            return;
        }
        let mut demand = self.demand.borrow_mut();
        if let Ok(noting) = &mut *demand
            && let Err(failure) = noting.note(layer, trip.passes[layer], recorded.record(), self.backend.now.get())
        {
            *demand = Err(failure);
        }
    }
}
