//! A layer of your own. You write the decision, and it gets shadow mode, stats, metrics, hooks, and refusals in both
//! HTTP and gRPC.
//!
//! ```
//! use std::sync::Arc;
//! use std::sync::atomic::{AtomicBool, Ordering};
//! use tower_weir::custom::{Admit, CustomLayer};
//! use tower_weir::{Head, Reason, Rejection};
//!
//! /// Refuses writes while the disk is full.
//! struct DiskSpace {
//!     is_full: Arc<AtomicBool>,
//! }
//!
//! impl Admit for DiskSpace {
//!     fn admit(&self, head: &Head<'_>) -> Result<(), Rejection> {
//!         if !head.method().is_safe() && self.is_full.load(Ordering::Relaxed) {
//!             return Err(Rejection::new(Reason::SwitchedOff).with_problem("disk_full", "the disk is full"));
//!         }
//!         Ok(())
//!     }
//! }
//!
//! let disk = CustomLayer::builder(DiskSpace { is_full: Arc::default() }).name("disk").build()?;
//! let app: axum::Router = axum::Router::new().route("/notes", axum::routing::post("saved")).layer(disk);
//! # Ok::<(), tower_weir::ConfigError>(())
//! ```

use std::convert::Infallible;
use std::marker::PhantomData;

use crate::admission::{Common, CommonSettings, Gate, Handle, Mode, Verdict, common_settings, layer};
use crate::base::clock::Now;
use crate::base::config::ConfigError;
use crate::request::protocol::{Head, HttpServer, Protocol};
use crate::request::rejection::Rejection;
use crate::stats::Stats;

/// The decision of a [`CustomLayer`].
pub trait Admit: Send + Sync + 'static {
    /// Lets the request go on, or refuses it. The layer puts its own name in the rejection.
    ///
    /// It runs for each request, in shadow too, so it must not block. It is not called while the layer is off.
    fn admit(&self, head: &Head<'_>) -> Result<(), Rejection>;
}

layer!(
    /// Admits the requests that your [`Admit`] does. See the [module](crate::custom).
    CustomLayer, Custom, State
);

#[doc(hidden)]
pub struct State<P> {
    common: Common,
    decision: Box<dyn Admit>,
    protocol: PhantomData<fn() -> P>,
}

impl<P: Protocol> Handle for State<P> {
    #[inline(always)]
    fn common(&self) -> &Common {
        &self.common
    }
}

impl<P: Protocol> Gate<P> for State<P> {
    type Permit = Infallible;

    fn admit(&self, head: &P::Head<'_>, _: Mode, _: &Now) -> Verdict<Infallible> {
        let decision = P::as_http(head).map_or(Ok(()), |head| self.decision.admit(&head));
        decision.map_or_else(Verdict::no, |()| Verdict::Go(None))
    }
}

impl<P: Protocol> CustomLayer<P> {
    /// The layer's counts.
    pub fn stats(&self) -> Stats {
        self.state.common.counters.snapshot()
    }
}

/// Builds a [`CustomLayer`].
#[must_use]
pub struct CustomBuilder<P: Protocol = HttpServer> {
    common: CommonSettings,
    decision: Box<dyn Admit>,
    protocol: PhantomData<fn() -> P>,
}

common_settings!(CustomBuilder);

impl CustomLayer {
    /// Starts to build a layer for an HTTP or gRPC service.
    pub fn builder(decision: impl Admit) -> CustomBuilder {
        CustomBuilder { common: CommonSettings::new("custom"), decision: Box::new(decision), protocol: PhantomData }
    }
}

impl CustomBuilder {
    /// Checks the settings and makes the layer, with the state that all its clones share.
    pub fn build(self) -> Result<CustomLayer, ConfigError> {
        let Self { common, decision, protocol } = self;
        Ok(CustomLayer::new(State { common: common.build_after(None)?, decision, protocol }))
    }
}
