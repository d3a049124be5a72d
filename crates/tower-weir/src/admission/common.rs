//! The settings and state that every layer has.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response};

use crate::base::atomic::{Shared, Word};
use crate::base::clock::Nanos;
use crate::base::config::{ConfigError, Subject};
use crate::base::name::Name;
use crate::request::protocol::{Flavor, Head, Protocol, Refusal, Style};
use crate::request::rejection::Rejection;
use crate::stats::{Counters, Gauges, RefusedKeys};

/// The mode of a layer: whether it acts on its decisions, only counts them, or makes none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enforcement {
    /// The layer refuses, delays and degrades requests. This is the default.
    #[default]
    Enforce,
    /// A dry run. The layer decides as usual and counts the requests that it would have refused, but lets them all
    /// through. A limit with a store still waits for the store's answer.
    Shadow,
    /// The layer lets every request through without deciding. Usage that it counted earlier is kept.
    Off,
}

impl Word for Enforcement {
    fn pack(self) -> u64 {
        self as u64
    }

    #[inline]
    fn unpack(bits: u64) -> Self {
        match bits {
            0 => Self::Enforce,
            1 => Self::Shadow,
            _ => Self::Off,
        }
    }
}

/// Whether a decision counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Enforce,
    Shadow,
}

type RefusalHook = Box<dyn Fn(&Rejection, &Head<'_>, Enforcement) + Send + Sync>;

pub(crate) struct CommonSettings {
    kind: &'static str,
    pub(crate) name: String,
    pub(crate) enforcement: Enforcement,
    pub(crate) ready_timeout: Duration,
    pub(crate) style: Style,
    pub(crate) hook: Option<RefusalHook>,
}

impl CommonSettings {
    /// `kind` is the layer in words, such as "rate limit".
    pub(crate) fn new(kind: &'static str) -> Self {
        Self {
            kind,
            name: kind.replace(' ', "_"),
            enforcement: Enforcement::Enforce,
            ready_timeout: Duration::from_secs(10),
            style: Style::default(),
            hook: None,
        }
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject { kind: self.kind, name: &self.name }
    }

    pub(crate) fn checked_name(&self) -> Result<Name, ConfigError> {
        Name::new(&self.name).map_err(|problem| self.subject().error("name", problem))
    }

    /// It goes on with the counts of `previous`, if there is one. That renames its gauges, so check all else first.
    pub(crate) fn build_after(self, previous: Option<&Common>) -> Result<Common, ConfigError> {
        let name = self.checked_name()?;
        Ok(Common {
            name,
            kind: self.kind,
            enforcement: Shared::new(self.enforcement),
            ready_timeout: self.ready_timeout.into(),
            style: self.style,
            hook: self.hook,
            counters: Counters::new(self.kind, name, previous.map(|previous| &previous.counters)),
            refused_keys: previous.map_or_else(Arc::default, |previous| previous.refused_keys.clone()),
        })
    }
}

pub struct Common {
    kind: &'static str,
    pub(crate) name: Name,
    enforcement: Shared<Enforcement>,
    pub(crate) ready_timeout: Nanos,
    style: Style,
    hook: Option<RefusalHook>,
    pub(crate) counters: Counters,
    pub(crate) refused_keys: Arc<RefusedKeys>,
}

impl Common {
    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject { kind: self.kind, name: self.name.as_str() }
    }

    pub(crate) fn gauges(&self) -> &Gauges {
        self.counters.meter.gauges()
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        self.enforcement.get()
    }

    pub(crate) fn set_enforcement(&self, enforcement: Enforcement) {
        self.enforcement.set(enforcement);
        tracing::info!(target: "tower_weir::admission", layer = self.name.as_str(), ?enforcement, "enforcement set");
    }

    /// `None` when the layer is off.
    #[inline]
    pub(crate) fn mode(&self) -> Option<Mode> {
        match self.enforcement.get() {
            Enforcement::Enforce => Some(Mode::Enforce),
            Enforcement::Shadow => Some(Mode::Shadow),
            Enforcement::Off => None,
        }
    }

    pub(crate) fn has_hook(&self) -> bool {
        self.hook.is_some()
    }

    /// Counts a refusal, and puts it in the caller's protocol.
    pub(super) fn refuse<P: Protocol>(
        &self,
        mut refusal: Refusal,
        flavor: Flavor,
        head: Option<Head<'_>>,
    ) -> Result<Response<Bytes>, Rejection> {
        let rejection = self.reject(&mut refusal, head);
        if P::responds(flavor) { Ok(self.respond(rejection, refusal.headers, flavor)) } else { Err(rejection) }
    }

    /// Counts and announces a refusal.
    #[inline]
    pub(crate) fn reject(&self, refusal: &mut Refusal, head: Option<Head<'_>>) -> Rejection {
        self.counters.refused(refusal.reason);
        let rejection = refusal.take_rejection(self.name);
        self.announce(&rejection, head, Enforcement::Enforce);
        rejection
    }

    #[inline]
    pub(crate) fn respond(
        &self,
        rejection: Rejection,
        headers: Vec<(HeaderName, HeaderValue)>,
        flavor: Flavor,
    ) -> Response<Bytes> {
        self.style.respond(rejection, headers, flavor)
    }

    /// Counts a request that passes only because the layer is in shadow.
    pub(crate) fn would_refuse(&self, mut refusal: Refusal, head: Option<Head<'_>>) {
        self.counters.would_refuse();
        self.announce(&refusal.take_rejection(self.name), head, Enforcement::Shadow);
    }

    fn announce(&self, rejection: &Rejection, head: Option<Head<'_>>, enforcement: Enforcement) {
        let (reason, shadow) = (rejection.label(), enforcement == Enforcement::Shadow);
        let span = tracing::Span::current();
        if !span.is_disabled() {
            span.record("weir.layer", rejection.layer()).record("weir.reason", reason).record("weir.shadow", shadow);
        }
        tracing::debug!(target: "tower_weir::refusal", layer = rejection.layer(), reason, shadow, "request refused");
        if let Some((hook, head)) = self.hook.as_ref().zip(head) {
            hook(rejection, &head, enforcement);
        }
    }
}
