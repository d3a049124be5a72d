//! What stands in front of the backend. Every fixed limit is the backend's true number of workers.

use tokio::task::unconstrained;
use tower::{Layer, ServiceBuilder};
use tower_resilience::bulkhead::BulkheadLayer;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Priority, PriorityShedLayer, key};

use super::simulation::{Figures, Scenario, Tenant, VIP_PATH, simulate};
use crate::Outcome;

/// In service times.
const QUEUE_WAIT: u32 = 4;
/// The same for every backend, as a user who tunes nothing would set it.
const QUEUE_CAPACITY: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stack {
    Fixed,
    Adaptive,
    Aimd,
    Unprotected,
    TowerShed,
    Bulkhead,
}

impl Stack {
    pub(super) const OURS: [Self; 2] = [Self::Fixed, Self::Adaptive];
    pub(super) const PEERS: [Self; 3] = [Self::Unprotected, Self::TowerShed, Self::Bulkhead];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Adaptive => "adaptive",
            Self::Aimd => "aimd",
            Self::Unprotected => "none",
            Self::TowerShed => "tower",
            Self::Bulkhead => "bulkhead",
        }
    }

    /// One set of figures for each of the scenario's measured spans.
    pub(super) fn run(self, scenario: &Scenario) -> Outcome<Vec<Figures>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        // The simulation polls every call itself, and must not be cut short by tokio's fairness budget.
        runtime.block_on(unconstrained(self.simulate(scenario)))
    }

    async fn simulate(self, scenario: &Scenario) -> Outcome<Vec<Figures>> {
        let (workers, service_time) = (scenario.capacity.workers, scenario.capacity.service_time);
        let max_wait = service_time * QUEUE_WAIT;
        let limit = ConcurrencyLimitLayer::builder().queue(QUEUE_CAPACITY, max_wait);
        let limit = match self {
            Self::Fixed => limit.limit(workers),
            Self::Adaptive => limit.adaptive(Adaptive::default()),
            Self::Aimd => limit.adaptive(Adaptive::aimd(service_time * 3)),
            Self::Unprotected => return Ok(simulate(scenario, |backend| backend).await),
            Self::TowerShed => {
                let stack = ServiceBuilder::new().load_shed().concurrency_limit(workers);
                return Ok(simulate(scenario, |backend| stack.service(backend)).await);
            }
            Self::Bulkhead => {
                let bulkhead =
                    BulkheadLayer::builder().max_concurrent_calls(workers).max_wait_duration(max_wait).build()?;
                return Ok(simulate(scenario, |backend| bulkhead.layer(backend)).await);
            }
        };
        let limit =
            if scenario.has_tenants { limit.key(key::extension(|tenant: &Tenant| tenant.0)) } else { limit }.build()?;
        let shed = PriorityShedLayer::builder()
            .pressure(limit.pressure())
            .classify(|head| if head.uri().path() == VIP_PATH { Priority::HIGH } else { Priority::NORMAL })
            .build()?;
        Ok(simulate(scenario, |backend| shed.layer(limit.layer(backend))).await)
    }
}
