//! The service behind the layers, which answers as the log says that it did.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use tokio::sync::oneshot;
use tower_service::Service;
use tower_weir::rate_limit::Meter;

use super::request::Recorded;
use crate::field::FieldId;
use crate::record::Record;

/// It keeps its own list of when each call ends, because tokio's timers count whole milliseconds.
#[derive(Default)]
pub(super) struct Backend {
    /// The field that holds what a handler would report to its meter.
    pub(super) metered: Option<FieldId>,
    /// Whether a layer reads a cost from the reply.
    pub(super) reports_cost: bool,
    /// The time since the replay's start.
    pub(super) now: Cell<Duration>,
    /// By the time at which they end.
    pub(super) running: RefCell<BTreeMap<Duration, Vec<oneshot::Sender<()>>>>,
}

impl Backend {
    pub(super) fn next_end(&self) -> Option<Duration> {
        self.running.borrow().keys().next().copied()
    }

    /// Ends the calls that are due first, if any are due.
    pub(super) fn end_calls(&self) -> bool {
        self.running
            .borrow_mut()
            .first_entry()
            .filter(|due| *due.key() <= self.now.get())
            .map(|due| due.remove())
            .is_some()
    }
}

impl Service<Request<()>> for &Backend {
    type Response = Response<Empty<Bytes>>;
    type Error = Infallible;
    type Future = Call;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<()>) -> Call {
        let recorded = request.extensions().get::<Recorded>();
        let record = recorded.map_or(Record(&[]), Recorded::record);
        if let Some(cost) = self.metered.and_then(|field| record.number(field)) {
            request.extensions().get::<Meter>().into_iter().for_each(|meter| meter.report(cost));
        }
        let mut response = Response::new(Empty::new());
        let status = record.number(FieldId::STATUS).and_then(|status| StatusCode::from_u16(status as u16).ok());
        *response.status_mut() = status.unwrap_or_default();
        if let Some(recorded) = recorded.filter(|_| self.reports_cost) {
            response.extensions_mut().insert(recorded.clone());
        }
        let ended = record.span(FieldId::DURATION).filter(|duration| !duration.is_zero()).map(|duration| {
            let (end, ended) = oneshot::channel();
            self.running.borrow_mut().entry(self.now.get() + duration).or_default().push(end);
            ended
        });
        Call { response, ended }
    }
}

pub(super) struct Call {
    response: Response<Empty<Bytes>>,
    /// The call ends when the sender is dropped.
    ended: Option<oneshot::Receiver<()>>,
}

impl Future for Call {
    type Output = Result<Response<Empty<Bytes>>, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(ended) = &mut self.ended {
            _ = ready!(Pin::new(ended).poll(cx));
        }
        Poll::Ready(Ok(std::mem::take(&mut self.response)))
    }
}
