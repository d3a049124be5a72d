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

/// A limit on open connections. The [module](crate::connections) has an example.
///
/// All clones and listeners share one count. Keep a clone to read its stats or change it while the server runs.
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
        Self {
            state,
            pressure: Pressure::named(Some("connections"), move || {
                Reading::occupancy(watched.open.get(), watched.limit.get())
            }),
        }
    }

    /// Admits or refuses one connection from `peer`, for use in your own listener. Keep the permit for as long as the
    /// connection is open.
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

    /// Returns the name that appears in logs and rejections.
    pub fn name(&self) -> &str {
        self.state.common.name.as_str()
    }

    /// Returns the connection counters. `in_flight` is the number of open connections, and `keys` is the number of
    /// addresses that have one.
    ///
    /// A refusal at the total limit counts as [`Reason::OverConcurrency`], and one at an address's limit as
    /// [`Reason::KeyConcurrencyExceeded`]. Connections that passed only because the limit was off or in shadow mode are
    /// not included in `in_flight`.
    pub fn stats(&self) -> Stats {
        let State { common, limit, open, by_address, .. } = &*self.state;
        let keys = by_address.lock().len();
        Stats { in_flight: open.get(), limit: Some(limit.get()), keys, ..common.counters.snapshot() }
    }

    /// Returns how often the operating system has failed to accept a connection, such as when the process has run out
    /// of file descriptors.
    pub fn accept_errors(&self) -> u64 {
        self.state.accept_errors.load(Relaxed)
    }

    pub(super) fn count_accept_error(&self) {
        self.state.accept_errors.fetch_add(1, Relaxed);
    }

    /// Returns a live measure of the share of the total limit in use.
    pub fn pressure(&self) -> Pressure {
        self.pressure.clone()
    }

    /// Changes the total limit. Lowering it does not close connections that are already open.
    pub fn set_limit(&self, connections: usize) {
        self.state.limit.set(connections);
    }

    /// Changes the limit per address. Connections that are already open count towards the new limit.
    pub fn set_limit_per_address(&self, connections: usize) {
        self.state.limit_per_address.set(connections);
    }

    /// Returns whether the limit is enforcing, in shadow mode or off.
    pub fn enforcement(&self) -> Enforcement {
        self.state.common.enforcement()
    }

    /// Switches the limit between enforcing, shadow mode and off. Only an enforcing limit closes connections.
    pub fn set_enforcement(&self, enforcement: Enforcement) {
        self.state.common.set_enforcement(enforcement);
    }
}

impl fmt::Debug for ConnectionLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionLimit").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// Counts one connection against a [`ConnectionLimit`] until it is dropped.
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
