//! A stack as one layer, whose services follow reloads.

mod chain;
mod erased;
mod maybe;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tower_layer::Layer;
use tower_weir::{HttpClient, HttpServer};

use chain::Sides;
pub use erased::{StackBody, StackFuture};

use crate::document::{Described, Member};

/// Where all the services of one stack find its layers.
pub(crate) struct Mount {
    name: String,
    sides: ArcSwap<Sides>,
    /// Earlier generations. Each lives for as long as a request is under way through it.
    retired: Mutex<Vec<Weak<Sides>>>,
    /// Keeps the file watched.
    _policy: Arc<dyn Send + Sync>,
}

impl Mount {
    pub(crate) fn new(name: &str, layers: &[Described], policy: Arc<dyn Send + Sync>) -> Self {
        let sides = ArcSwap::from_pointee(Sides::of(layers));
        Self { name: name.to_owned(), sides, retired: Mutex::default(), _policy: policy }
    }

    pub(crate) fn replace(&self, layers: &[Described]) {
        let mut retired = self.retired.lock();
        retired.push(Arc::downgrade(&self.sides.swap(Arc::new(Sides::of(layers)))));
        retired.retain(|sides| sides.strong_count() > 0);
    }

    /// The layers of the earlier generations that requests are still under way through.
    pub(crate) fn retired(&self) -> Vec<Member> {
        self.retired.lock().iter().filter_map(Weak::upgrade).flat_map(|sides| sides.all.clone()).collect()
    }
}

/// All the layers of one stack of a [`Policy`](crate::Policy), as one. Every clone draws on the same budgets, and follows reloads.
///
/// It refuses as its layers do: with a response for a server, whose error type is unchanged, and with an error for a
/// client. Beyond its layers' own cost, a request pays two allocations and a clone of the inner service, and as much
/// again for each rate limit after the first.
pub struct Stack<P = HttpServer> {
    mount: Arc<Mount>,
    protocol: PhantomData<fn() -> P>,
}

/// The service that a [`Stack`] makes. It is always ready, and decides in `call`.
pub struct StackService<S, P = HttpServer> {
    stack: Stack<P>,
    inner: S,
}

impl<P> Stack<P> {
    pub(crate) fn new(mount: Arc<Mount>) -> Self {
        Self { mount, protocol: PhantomData }
    }
}

impl Stack {
    /// The same stack, with the same state, for a client. See [`HttpClient`].
    pub fn for_client(&self) -> Stack<HttpClient> {
        Stack::new(self.mount.clone())
    }
}

impl<S, P> Layer<S> for Stack<P> {
    type Service = StackService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        StackService { stack: self.clone(), inner }
    }
}

impl<P> Clone for Stack<P> {
    fn clone(&self) -> Self {
        Self::new(self.mount.clone())
    }
}

impl<S: Clone, P> Clone for StackService<S, P> {
    fn clone(&self) -> Self {
        self.stack.layer(self.inner.clone())
    }
}

impl<P> fmt::Debug for Stack<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stack").field(&self.mount.name).finish()
    }
}

impl<S: fmt::Debug, P> fmt::Debug for StackService<S, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StackService").field(&self.stack).field(&self.inner).finish()
    }
}

/// So that one tonic service can be wrapped and then added to a server.
#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for StackService<S> {
    const NAME: &'static str = S::NAME;
}
