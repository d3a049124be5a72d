//! What code has registered for the file to name.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use tower_weir::circuit_breaker::{Outcome, StateChange};
use tower_weir::degrade::Cause;
use tower_weir::key::KeySource;
use tower_weir::store::Store;
use tower_weir::{Deadline, Enforcement, Head, Pressure, Priority, Quota, Rejection, Reply};

use crate::error::{quoted, suggest};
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

pub(crate) type Named<T> = BTreeMap<String, T>;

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
}

/// Reads the name of one of `items`, which the builder's `method` registers.
pub(crate) fn registered<T: Clone>(items: &Named<T>, method: &str) -> impl Fn(Value<'_>) -> Read<T> {
    move |value| {
        let name = value.text("a name that is registered in code")?;
        let item = items.get(name).ok_or_else(|| {
            let nearest = suggest(name, items.keys().map(String::as_str));
            value.fault(format_args!("which code has not registered with PolicyBuilder::{method}; {nearest}"))
        })?;
        Ok((item.clone(), quoted(name)))
    }
}
