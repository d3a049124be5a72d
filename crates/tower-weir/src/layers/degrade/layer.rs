//! What Degrade keeps of a request, and what it has to offer in place of the reply.

use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, Method, Request, Response};
use http_body::Body;
use tower_service::Service;

use super::cache::LastGood;
use super::credentials::Credentials;
use super::feature::Feature;
use super::head_snapshot::HeadSnapshot;
use super::read::Read;
use super::recorder::Recorder;
use super::substitute::{Fallback, Later, Substitute, grpc_reply};
use super::target::{Target, Write};
use super::{Cause, DegradeBuilder, DegradeFuture, Degraded, Switch};
use crate::admission::{Common, Mode, ResponseBody, Watches, layer_handle};
use crate::base::clock::Nanos;
use crate::pressure::Pressure;
use crate::request::key::{Key, Keying, Origin};
use crate::request::protocol::{Flavor, Head, Http, HttpServer, Protocol};
use crate::stats::Stats;

layer_handle!(
    /// Lets a feature step aside, and answers for it. See the [module](crate::degrade).
    DegradeLayer, Degrade, DegradeBuilder, State
);

pub(super) struct State<P: Protocol> {
    pub(super) common: Common,
    pub(super) feature: Feature,
    pub(super) cache: Option<Arc<LastGood>>,
    pub(super) keying: Keying<P>,
    pub(super) credentials: Credentials,
    /// The [`Target`] rules of replies for anyone, and of those for one user.
    pub(super) cache_rules: (Origin, Origin),
    pub(super) http_fallback: Option<Fallback<Response<Bytes>>>,
    pub(super) grpc_fallback: Option<Fallback<Bytes>>,
    /// The only headers that the fallbacks read, if the user has said so.
    pub(super) fallback_reads: Option<Vec<HeaderName>>,
    pub(super) time_budget: Option<Nanos>,
}

/// What a request has to do with the cache.
pub(super) enum CacheUse {
    Read(Arc<Read>),
    Write(Box<Write>),
}

impl State<HttpServer> {
    #[inline]
    pub(super) fn cache_use(&self, head: &Head<'_>) -> Option<Box<CacheUse>> {
        self.use_of(self.cache.as_ref()?, head).map(Box::new)
    }

    fn use_of(&self, cache: &Arc<LastGood>, head: &Head<'_>) -> Option<CacheUse> {
        if !head.method().is_safe() {
            return Some(CacheUse::Write(Box::new(Write::new(head))));
        }
        if head.method() != Method::GET && head.method() != Method::HEAD {
            return None;
        }
        let user = self.keying.key(head, &self.common.name).ok()?.unwrap_or(Key::NONE);
        let has_credentials = || {
            cache.warnings.note(&self.common.name, self.credentials.in_request(head.headers()))
                || head.uri().authority().is_some_and(|host| host.as_str().contains('@'))
        };
        if user.is_none() && has_credentials() {
            return None;
        }
        let rules = if user.is_none() { self.cache_rules.0 } else { self.cache_rules.1 };
        Some(CacheUse::Read(Read::begin(cache, head, Target::new(head, &user, rules), !user.is_none())))
    }

    /// Copies what will be needed of the head once the inner service has taken the request.
    #[inline]
    pub(super) fn keep<B>(
        &self,
        request: &Request<B>,
        flavor: Flavor,
        cache_use: Option<&CacheUse>,
    ) -> Option<Box<HeadSnapshot>> {
        let has_fallback = match flavor {
            Flavor::Http => self.http_fallback.is_some(),
            Flavor::Grpc | Flavor::GrpcWeb => self.grpc_fallback.is_some(),
            Flavor::GrpcWebText => false,
        };
        // What a reply varies on is not known until it comes.
        let may_vary = matches!(cache_use, Some(CacheUse::Read(_)));
        if !has_fallback && !may_vary {
            return None;
        }
        let (mut kept, headers) =
            (HeadSnapshot::new(request.method(), request.uri(), request.version()), request.headers());
        match &self.fallback_reads {
            Some(names) if !may_vary => {
                names
                    .iter()
                    .for_each(|name| headers.get_all(name).iter().for_each(|value| kept.add_header(name, value)));
            }
            _ if headers.is_empty() => {}
            _ => headers.iter().for_each(|(name, value)| kept.add_header(name, value)),
        }
        if has_fallback && self.fallback_reads.is_none() && !request.extensions().is_empty() {
            kept.extensions = request.extensions().clone();
        }
        Some(kept)
    }

    /// The last good reply, or else the fallback's.
    pub(super) fn substitute(
        &self,
        head: Parts,
        flavor: Flavor,
        cache_use: Option<&CacheUse>,
        cause: Cause,
    ) -> Option<Later<Substitute>> {
        if let Some(CacheUse::Read(read)) = cache_use
            && let Some(stale) = read.replay(&head.headers)
        {
            return Some(Box::pin(ready(Some(Degraded { cause, is_stale: true }.mark((stale, None))))));
        }
        let degraded = Degraded { cause, is_stale: false };
        Some(match flavor {
            Flavor::Http => {
                let response = self.http_fallback.as_ref()?(head, cause);
                Box::pin(async move { Some(degraded.mark((response.await?, None))) })
            }
            Flavor::Grpc | Flavor::GrpcWeb => {
                let message = self.grpc_fallback.as_ref()?(head, cause);
                Box::pin(async move { Some(degraded.mark(grpc_reply(&message.await?, flavor)?)) })
            }
            Flavor::GrpcWebText => return None,
        })
    }

    /// Lets the cache learn from a reply that is going to the caller.
    pub(super) fn learn<B>(
        &self,
        cache_use: &CacheUse,
        head: Option<&HeadSnapshot>,
        response: &Response<B>,
    ) -> Option<Box<Recorder>> {
        let cache = self.cache.as_ref()?;
        match cache_use {
            CacheUse::Read(read) => read.learn(head, response, || {
                cache.warnings.note(&self.common.name, self.credentials.in_reply(response.headers()))
            }),
            CacheUse::Write(write) => {
                if response.status().is_success() || response.status().is_redirection() {
                    write.changed_resources(response.headers()).for_each(|resource| cache.invalidate(&resource));
                }
                None
            }
        }
    }
}

impl<P: Protocol> DegradeLayer<P> {
    #[inline]
    pub(super) fn state(&self) -> &Arc<State<P::Built>> {
        &self.state
    }

    /// The layer's counts.
    pub fn stats(&self) -> Stats {
        let cached_bytes = self.state.cache.as_ref().map_or(0, |cache| cache.bytes());
        Stats { cached_bytes, ..self.state.common.counters.snapshot() }
    }

    /// The pressure that the layer acts on.
    pub fn pressure(&self) -> Pressure {
        self.state.feature.pressure.clone()
    }

    /// Whether the feature is off now, by hand or by pressure. It is cheap, and works on a layer that is not mounted,
    /// so a handler can use one to leave out a part of its work.
    pub fn is_degraded(&self) -> bool {
        let State { common, feature, .. } = &*self.state;
        common.mode() == Some(Mode::Enforce) && feature.off_because(&common.name).is_some()
    }

    /// How the manual switch is set.
    pub fn switch(&self) -> Switch {
        self.state.feature.switch.get()
    }

    /// Switches the feature on or off by hand, or leaves it to the pressure again.
    pub fn set_switch(&self, switch: Switch) {
        self.state.feature.switch.set(switch);
        tracing::info!(target: "tower_weir::degrade", layer = self.name(), ?switch, "feature switched by hand");
    }
}

impl<P: Protocol> Watches for DegradeLayer<P> {
    type Watcher = Box<Recorder>;
}

impl<S, P, ReqBody, ResBody> Service<Request<ReqBody>> for Degrade<S, P>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
    P: Http<S::Error>,
    ResBody: Body,
{
    type Response = Response<ResponseBody<DegradeLayer<P>, ResBody>>;
    type Error = P::Error;
    type Future = DegradeFuture<S, Request<ReqBody>, P>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        DegradeFuture::start(self.layer.state(), &mut self.inner, request)
    }
}
