//! What code has registered for the file to name.

use std::collections::BTreeMap;
use std::future::ready;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use tower_weir::circuit_breaker::{Outcome, StateChange};
use tower_weir::degrade::Cause;
use tower_weir::key::{self, KeySource};
use tower_weir::store::Store;
use tower_weir::{Deadline, Enforcement, Head, Pressure, Priority, Quota, Rejection, Reply};
#[cfg(feature = "waiting-room")]
use tower_weir_waiting_room::WaitingRoomBuilder;

use crate::error::{quoted, suggest};
use crate::rehearsal::Rehearsal;
use crate::stand_in::{AnyStore, Unregistered};
use crate::syntax::{Read, Value};

pub(crate) type HeadFn<T> = Arc<dyn Fn(&Head<'_>) -> T + Send + Sync>;
pub(crate) type RefusalHook = Arc<dyn Fn(&Rejection, &Head<'_>, Enforcement) + Send + Sync>;
pub(crate) type RefusalFn<T> = Arc<dyn Fn(&Rejection, &mut T) + Send + Sync>;
pub(crate) type Fallback<T> =
    Arc<dyn Fn(Parts, Cause) -> Pin<Box<dyn Future<Output = Option<T>> + Send>> + Send + Sync>;
type PlanFn = Arc<dyn for<'a> Fn(&'a Head<'_>) -> &'a str + Send + Sync>;
type FinalCost = Arc<dyn Fn(&Reply<'_>, u64) -> u64 + Send + Sync>;
type Judge = Arc<dyn Fn(&Reply<'_>) -> Outcome + Send + Sync>;
type Listener = Arc<dyn Fn(&StateChange) + Send + Sync>;
#[cfg(feature = "waiting-room")]
type RoomSetup = Arc<dyn Fn(WaitingRoomBuilder) -> WaitingRoomBuilder + Send + Sync>;

/// What one method of the builder has registered.
#[derive(Clone)]
pub(crate) struct Named<T> {
    items: BTreeMap<String, T>,
    /// Only in a survey: what any other name means, and where such names are noted.
    stand_in: Option<(T, Unregistered)>,
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), stand_in: None }
    }
}

impl<T: Clone> Named<T> {
    pub(crate) fn insert(&mut self, name: String, item: T) {
        self.items.insert(name, item);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&T> {
        self.items.get(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.items.keys().map(String::as_str)
    }

    /// In a survey, notes that `method` must register the name, and gives what takes its place.
    pub(crate) fn stand_in(&self, method: &'static str, name: &str, setting: &str, like: Option<&str>) -> Option<T> {
        let (item, unregistered) = self.stand_in.as_ref()?;
        unregistered.note(method, name, setting, like);
        Some(item.clone())
    }

    fn or(self, item: T, unregistered: &Unregistered) -> Self {
        Self { stand_in: Some((item, unregistered.clone())), ..self }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub(crate) keys: Named<KeySource>,
    pub(crate) pressures: Named<Pressure>,
    pub(crate) stores: Named<Arc<dyn Store>>,
    pub(crate) default_store: Option<Arc<dyn Store>>,
    pub(crate) conditions: Named<HeadFn<bool>>,
    pub(crate) plan_fns: Named<PlanFn>,
    pub(crate) quotas_fns: Named<HeadFn<Option<Vec<Quota>>>>,
    pub(crate) costs: Named<HeadFn<u64>>,
    pub(crate) final_costs: Named<FinalCost>,
    pub(crate) priorities: Named<HeadFn<Priority>>,
    pub(crate) deadlines: Named<HeadFn<Option<Deadline>>>,
    pub(crate) outcomes: Named<Judge>,
    pub(crate) listeners: Named<Listener>,
    pub(crate) fallbacks: Named<Fallback<Response<Bytes>>>,
    pub(crate) grpc_fallbacks: Named<Fallback<Bytes>>,
    pub(crate) refusal_hooks: Named<RefusalHook>,
    pub(crate) http_refusals: Named<RefusalFn<Response<Bytes>>>,
    pub(crate) grpc_refusals: Named<RefusalFn<HeaderMap>>,
    #[cfg(feature = "waiting-room")]
    pub(crate) room_setups: Named<RoomSetup>,
    pub(crate) rehearsal: Option<Rehearsal>,
}

impl Registry {
    /// Lets every name pass, as something that has no effect. Each field is spelt out, so that none can be forgotten.
    pub(crate) fn with_stand_ins(self, notes: &Unregistered) -> Self {
        let usual_outcome = |reply: &Reply<'_>| if reply.is_failure() { Outcome::Failure } else { Outcome::Success };
        Self {
            keys: self.keys.or(key::from_fn(|_| None::<()>), notes),
            pressures: self.pressures.or(Pressure::default(), notes),
            stores: self.stores.or(Arc::new(AnyStore), notes),
            default_store: self.default_store,
            conditions: self.conditions.or(Arc::new(|_| false), notes),
            plan_fns: self.plan_fns.or(Arc::new(|_| "default"), notes),
            quotas_fns: self.quotas_fns.or(Arc::new(|_| None), notes),
            costs: self.costs.or(Arc::new(|_| 1), notes),
            final_costs: self.final_costs.or(Arc::new(|_, charged| charged), notes),
            priorities: self.priorities.or(Arc::new(|_| Priority::NORMAL), notes),
            deadlines: self.deadlines.or(Arc::new(|_| None), notes),
            outcomes: self.outcomes.or(Arc::new(usual_outcome), notes),
            listeners: self.listeners.or(Arc::new(|_| ()), notes),
            fallbacks: self.fallbacks.or(Arc::new(|_, _| Box::pin(ready(None))), notes),
            grpc_fallbacks: self.grpc_fallbacks.or(Arc::new(|_, _| Box::pin(ready(None))), notes),
            refusal_hooks: self.refusal_hooks.or(Arc::new(|_, _, _| ()), notes),
            http_refusals: self.http_refusals.or(Arc::new(|_, _| ()), notes),
            grpc_refusals: self.grpc_refusals.or(Arc::new(|_, _| ()), notes),
            #[cfg(feature = "waiting-room")]
            room_setups: self.room_setups.or(Arc::new(|room| room), notes),
            rehearsal: self.rehearsal,
        }
    }
}

/// Reads the name of one of `items`, which the builder's `method` registers.
pub(crate) fn registered<T: Clone>(items: &Named<T>, method: &'static str) -> impl Fn(Value<'_>) -> Read<T> {
    move |value| {
        let name = value.text("a name that is registered in code")?;
        let item = items.get(name).cloned().or_else(|| items.stand_in(method, name, value.key, None));
        let item = item.ok_or_else(|| {
            let nearest = suggest(name, items.names());
            value.fault(format_args!("which code has not registered with PolicyBuilder::{method}; {nearest}"))
        })?;
        Ok((item, quoted(name)))
    }
}
