//! Finds what to answer in the backend's place.

use std::future::ready;

use bytes::Bytes;
use http::Response;

use super::read::Read;
use super::substitute::{Cause, Degraded, Fallback, grpc_reply, within};
use crate::base::clock::Nanos;
use crate::request::protocol::{Flavor, Head, Later, WholeReply};

#[derive(Clone)]
pub(super) struct Fallbacks {
    pub(super) http: Option<Fallback<Response<Bytes>>>,
    pub(super) grpc: Option<Fallback<Bytes>>,
    /// One that takes longer has declined.
    pub(super) limit: Nanos,
}

impl Fallbacks {
    #[inline]
    pub(super) fn cover(&self, flavor: Flavor) -> bool {
        match flavor {
            Flavor::Http => self.http.is_some(),
            Flavor::Grpc | Flavor::GrpcWeb => self.grpc.is_some(),
            Flavor::GrpcWebText => false,
        }
    }

    /// The last good reply, or else the fallback's.
    pub(super) fn substitute(
        &self,
        head: &Head<'_>,
        flavor: Flavor,
        read: Option<&Read>,
        cause: Cause,
    ) -> Option<Later<WholeReply>> {
        if let Some(stale) = read.and_then(|read| read.replay(head.headers())) {
            return Some(Box::pin(ready(Some(Degraded { cause, is_stale: true }.mark((stale, None))))));
        }
        let (degraded, limit) = (Degraded { cause, is_stale: false }, self.limit);
        Some(match flavor {
            Flavor::Http => {
                let response = self.http.as_ref()?(head.to_parts(), cause);
                Box::pin(async move { Some(degraded.mark((within(limit, response).await?, None))) })
            }
            Flavor::Grpc | Flavor::GrpcWeb => {
                let message = self.grpc.as_ref()?(head.to_parts(), cause);
                Box::pin(async move { Some(degraded.mark(grpc_reply(&within(limit, message).await?, flavor)?)) })
            }
            Flavor::GrpcWebText => return None,
        })
    }
}
