//! The request that a record stands for.

use std::net::SocketAddr;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, Request};
use tower_weir::{Head, Reply};

use crate::field::{Field, FieldId, Meaning};
use crate::record::Record;

/// A request's record, in its extensions and in those of its reply.
#[derive(Clone)]
pub(super) struct Recorded(Arc<[u8]>);

impl Recorded {
    pub(super) fn record(&self) -> Record<'_> {
        Record(&self.0)
    }

    pub(super) fn of<'a>(head: &Head<'a>) -> Record<'a> {
        head.extensions().get().map_or(Record(&[]), Self::record)
    }

    pub(super) fn of_reply<'a>(reply: &Reply<'a>) -> Record<'a> {
        reply.extension().map_or(Record(&[]), Self::record)
    }
}

pub(super) fn request(record: Record<'_>, fields: &[Field], priority: Option<FieldId>) -> (Request<()>, Recorded) {
    let mut request = Request::new(());
    // A log has no bodies, so Degrade must neither keep a reply nor share one.
    *request.method_mut() = Method::POST;
    for (field, value) in fields.iter().zip(record.values()).filter(|(_, value)| !value.is_empty()) {
        let name = match &field.meaning {
            Meaning::Header(name) => name.clone(),
            Meaning::Bearer => AUTHORIZATION,
            _ => continue,
        };
        if let Ok(value) = HeaderValue::from_bytes(value) {
            request.headers_mut().insert(name, value);
        }
    }
    if let Some((address, _)) = record.address() {
        request.extensions_mut().insert(SocketAddr::new(address, 0));
    }
    if let Some(priority) = priority.and_then(|field| record.priority(field)) {
        request.extensions_mut().insert(priority);
    }
    let recorded = Recorded(record.0.into());
    request.extensions_mut().insert(recorded.clone());
    (request, recorded)
}
