//! Counts open connections, and decides on a new one.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::admission::{Common, Enforcement};
use crate::base::atomic::Shared;
use crate::base::sync::{AtomicU64, Mutex};
use crate::pressure::{Pressure, Reading};
use crate::request::key::{ClientAddress, Key};
use crate::request::rejection::{Reason, Rejection};
use crate::stats::Stats;

/// A table this small is not worth shrinking.
const SMALL_TABLE: usize = 1024;

struct State {
    common: Common,
    grouping: ClientAddress,
    accept_errors: AtomicU64,
    limit: Shared<usize>,
    limit_per_address: Shared<usize>,
    /// Written only under the lock of `by_address`.
    open: Shared<usize>,
    /// An address leaves with its last connection, so the total bounds the table. One lock is enough: each visit
    /// follows a system call that costs far more.
    by_address: Mutex<HashMap<Key, usize>>,
}

impl State {
    fn enter(&self, address: Key) -> Result<(), Reason> {
        let mut by_address = self.by_address.lock();
        let held = by_address.get(&address).copied().unwrap_or(0);
        if held >= self.limit_per_address.get() {
            return Err(Reason::KeyConcurrencyExceeded);
        }
        if self.open.get() >= self.limit.get() {
            return Err(Reason::OverConcurrency);
        }
        by_address.insert(address, held + 1);
        self.open.set(self.open.get() + 1);
        Ok(())
    }

    fn leave(&self, address: &Key) {
        let mut by_address = self.by_address.lock();
        self.open.set(self.open.get() - 1);
        match by_address.get_mut(address) {
            Some(held) if *held > 1 => *held -= 1,
            _ => _ = by_address.remove(address),
        }
        let addresses = by_address.len();
        if by_address.capacity() > SMALL_TABLE.max(addresses * 8) {
            by_address.shrink_to(addresses * 2);
        }
    }
}

/// A cap on open connections, and its own handle. Every clone and every listener draws on one budget.
#[derive(Clone)]
pub struct ConnectionLimit {
    state: Arc<State>,
    pressure: Pressure,
}

impl ConnectionLimit {
    pub(super) fn new(common: Common, grouping: ClientAddress, limit: usize, limit_per_address: usize) -> Self {
        let state = Arc::new(State {
            common,
            grouping,
            accept_errors: AtomicU64::new(0),
            limit: Shared::new(limit),
            limit_per_address: Shared::new(limit_per_address),
            open: Shared::default(),
            by_address: Mutex::default(),
        });
        let watched = state.clone();
        Self { state, pressure: Pressure::new(move || Reading::occupancy(watched.open.get(), watched.limit.get())) }
    }

    /// Decides on one connection from `peer`, for a listener of your own. Keep the permit while it is open.
    pub fn admit(&self, peer: IpAddr) -> Result<ConnectionPermit, Rejection> {
        let State { common, grouping, .. } = &*self.state;
        let (address, enforcement) = (grouping.key(peer), common.enforcement());
        let place = match (enforcement != Enforcement::Off).then(|| self.state.enter(address)) {
            None => None,
            Some(Ok(())) => Some((self.state.clone(), address)),
            Some(Err(_)) if enforcement == Enforcement::Shadow => {
                common.counters.would_refuse();
                None
            }
            Some(Err(reason)) => {
                common.counters.refused(reason);
                return Err(Rejection::by_layer(reason, common.name, None));
            }
        };
        common.counters.admitted();
        Ok(ConnectionPermit(place))
    }

    /// The name in logs and rejections.
    pub fn name(&self) -> &str {
        self.state.common.name.as_str()
    }

    /// Counts of connections. `in_flight` is those open now, and `keys` the addresses that hold them.
    ///
    /// A refusal is for [`Reason::OverConcurrency`] at the total cap, and [`Reason::KeyConcurrencyExceeded`] at an
    /// address's. A connection that passed only because the limit was off or in shadow holds no place.
    pub fn stats(&self) -> Stats {
        let State { common, limit, open, by_address, .. } = &*self.state;
        let keys = by_address.lock().len();
        Stats { in_flight: open.get(), limit: Some(limit.get()), keys, ..common.counters.snapshot() }
    }

    /// How often the operating system has failed to accept a connection, as when the process is out of files.
    pub fn accept_errors(&self) -> u64 {
        self.state.accept_errors.load(Relaxed)
    }

    pub(super) fn count_accept_error(&self) {
        self.state.accept_errors.fetch_add(1, Relaxed);
    }

    /// The share of the total cap that is in use.
    pub fn pressure(&self) -> Pressure {
        self.pressure.clone()
    }

    /// Changes the total cap. Lowering it closes nothing that is open.
    pub fn set_limit(&self, connections: usize) {
        self.state.limit.set(connections);
    }

    /// Changes the cap for each address. Connections that are open count towards it.
    pub fn set_limit_per_address(&self, connections: usize) {
        self.state.limit_per_address.set(connections);
    }

    /// Whether connections over a cap are closed.
    pub fn enforcement(&self) -> Enforcement {
        self.state.common.enforcement()
    }

    /// Changes whether connections over a cap are closed.
    pub fn set_enforcement(&self, enforcement: Enforcement) {
        self.state.common.set_enforcement(enforcement);
    }
}

impl fmt::Debug for ConnectionLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionLimit").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// One connection's place under a [`ConnectionLimit`]. Dropping it frees the place.
#[must_use]
pub struct ConnectionPermit(Option<(Arc<State>, Key)>);

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        if let Some((state, address)) = &self.0 {
            state.leave(address);
        }
    }
}

impl fmt::Debug for ConnectionPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionPermit").finish_non_exhaustive()
    }
}
