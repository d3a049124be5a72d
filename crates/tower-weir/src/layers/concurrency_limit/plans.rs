//! Named limits for each key, of which a closure chooses one.

use crate::base::atomic::Shared;
use crate::base::config::{ConfigError, Subject};
use crate::base::name::Name;
use crate::request::protocol::Protocol;

const DEFAULT_PLAN: &str = "default";
const MAX_PLANS: usize = 64;
const MAX_LOGGED_PLAN: usize = 64;

type PlanFn<P> = Box<dyn for<'a> Fn(&'a <P as Protocol>::Head<'_>) -> &'a str + Send + Sync>;

pub(super) struct Plans<P: Protocol> {
    pub(super) limits: Vec<(String, Shared<usize>)>,
    pub(super) choose: Option<PlanFn<P>>,
    logged_unknown: Shared<bool>,
}

impl<P: Protocol> Plans<P> {
    pub(super) fn new() -> Self {
        Self { limits: Vec::new(), choose: None, logged_unknown: Shared::default() }
    }

    pub(super) fn check(&self, subject: Subject<'_>, default_limit: Option<usize>) -> Result<(), ConfigError> {
        if self.limits.is_empty() {
            return Ok(());
        }
        if self.choose.is_none() {
            return Err(subject.error("plan_fn", "is missing, so no request reaches a plan; give one"));
        }
        if default_limit.is_none() {
            return Err(subject.error("limit_per_key", "is missing; give the limit of a key that is on no plan"));
        }
        if self.limits.len() > MAX_PLANS {
            return Err(subject.error("plan", format_args!("is given over {MAX_PLANS} times; merge some")));
        }
        for (index, (name, _)) in self.limits.iter().enumerate() {
            Name::new(name).map_err(|problem| subject.error("plan", problem))?;
            if name == DEFAULT_PLAN || self.limits[..index].iter().any(|(known, _)| known == name) {
                return Err(subject.error("plan", format_args!("({name:?}) exists already; give it another name")));
            }
        }
        Ok(())
    }

    /// The limit for the request's key, or `None` on the default plan.
    #[inline]
    pub(super) fn limit_of(&self, head: &P::Head<'_>, layer: &Name) -> Option<usize> {
        self.limit_named(self.choose.as_ref()?(head), layer)
    }

    fn limit_named(&self, plan: &str, layer: &Name) -> Option<usize> {
        let limit = self.limits.iter().find(|(name, _)| name == plan).map(|(_, limit)| limit.get());
        if limit.is_none() && plan != DEFAULT_PLAN && self.logged_unknown.change(false, true) {
            let (layer, plan) = (layer.as_str(), plan.chars().take(MAX_LOGGED_PLAN).collect::<String>());
            tracing::error!(target: "tower_weir::concurrency_limit", layer, ?plan, "plan_fn chose a plan that was never added, so the default plan applies");
        }
        limit
    }
}
