//! A stack's present layers, which a reload swaps all at once.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tower_weir::{HttpClient, WeirLayer};

use crate::document::{Described, Member};

/// The layers of one version of the file, for servers and for clients.
pub(super) struct Generation {
    members: Vec<Member>,
    pub(super) server: WeirLayer,
    pub(super) client: WeirLayer<HttpClient>,
}

impl Generation {
    fn of(layers: &[Described]) -> Self {
        let server: WeirLayer = layers.iter().map(|described| described.layer.clone()).collect();
        Self { members: layers.iter().map(Described::member).collect(), client: server.for_client(), server }
    }
}

/// Where all the services of one stack find its layers.
pub(crate) struct Mount {
    pub(super) name: String,
    pub(super) current: ArcSwap<Generation>,
    /// Earlier generations. Each lives for as long as a request is under way through it.
    retired: Mutex<Vec<Weak<Generation>>>,
    /// Keeps the file watched.
    _policy: Arc<dyn Send + Sync>,
}

impl Mount {
    pub(crate) fn new(name: &str, layers: &[Described], policy: Arc<dyn Send + Sync>) -> Self {
        let current = ArcSwap::from_pointee(Generation::of(layers));
        Self { name: name.to_owned(), current, retired: Mutex::default(), _policy: policy }
    }

    pub(crate) fn replace(&self, layers: &[Described]) {
        let mut retired = self.retired.lock();
        retired.push(Arc::downgrade(&self.current.swap(Arc::new(Generation::of(layers)))));
        retired.retain(|it| it.strong_count() > 0);
    }

    /// The layers of the earlier generations that requests are still under way through.
    pub(crate) fn retired(&self) -> Vec<Member> {
        self.retired.lock().iter().filter_map(Weak::upgrade).flat_map(|it| it.members.clone()).collect()
    }
}
