//! What stands in front of the backend. Every fixed limit is the backend's true number of workers.

use std::io;
use std::time::Duration;

use tokio::task::unconstrained;
use tower::{Layer, ServiceBuilder};
use tower_resilience::bulkhead::BulkheadLayer;
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Priority, PriorityShedLayer, key};

use super::simulation::{Figures, Scenario, Tenant, VIP_PATH, simulate};
use crate::Outcome;
use crate::report::{Report, Unit};

/// In service times.
const QUEUE_WAIT: u32 = 4;
/// The same for every backend, as a user who tunes nothing would set it.
const QUEUE_CAPACITY: usize = 1000;

/// Our concurrency limit with its queue, still without its size.
pub(crate) fn queued_limit(service_time: Duration) -> ConcurrencyLimitBuilder {
    ConcurrencyLimitLayer::builder().queue(QUEUE_CAPACITY, service_time * QUEUE_WAIT)
}

/// The shedder that stands before `limit`, and knows the VIPs.
pub(crate) fn shed_for(limit: &ConcurrencyLimitLayer) -> Outcome<PriorityShedLayer> {
    let shed = PriorityShedLayer::builder()
        .pressure(limit.pressure())
        .classify(|head| if head.uri().path() == VIP_PATH { Priority::HIGH } else { Priority::NORMAL });
    Ok(shed.build()?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stack {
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

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Fixed => "fixed",
            Self::Adaptive => "adaptive",
            Self::Aimd => "aimd",
            Self::Unprotected => "none",
            Self::TowerShed => "tower",
            Self::Bulkhead => "bulkhead",
        }
    }

    /// In JSON, prints a row for each of our stacks, beside the best figure of any peer.
    pub(crate) fn report_json(report: &mut Report, case: &str, unit: Unit, figures: &[(Self, f64)]) -> io::Result<()> {
        if !report.is_json() {
            return Ok(());
        }
        let (peers, ours): (Vec<_>, Vec<_>) =
            figures.iter().copied().partition(|(stack, _)| Self::PEERS.contains(stack));
        let better = if unit.higher_is_better { f64::max } else { f64::min };
        let best_peer = peers.into_iter().map(|(_, figure)| figure).fold(f64::NAN, better);
        ours.into_iter()
            .try_for_each(|(stack, figure)| report.row(&format!("{case}/{}", stack.name()), unit, figure, best_peer))
    }

    /// One set of figures for each of the scenario's measured spans.
    pub(super) fn run(self, scenario: &Scenario) -> Outcome<Vec<Figures>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        // The simulation polls every call itself, and must not be cut short by tokio's fairness budget.
        runtime.block_on(unconstrained(self.simulate(scenario)))
    }

    async fn simulate(self, scenario: &Scenario) -> Outcome<Vec<Figures>> {
        let (workers, service_time) = (scenario.capacity.workers, scenario.capacity.service_time);
        let (limit, max_wait) = (queued_limit(service_time), service_time * QUEUE_WAIT);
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
        let shed = shed_for(&limit)?;
        Ok(simulate(scenario, |backend| shed.layer(limit.layer(backend))).await)
    }
}
