//! What stands in front of the backend.

use std::io;
use std::time::Duration;

use tokio::task::unconstrained;
use tower::{Layer, ServiceBuilder};
use tower_resilience::bulkhead::BulkheadLayer;
use tower_weir::concurrency_limit::ConcurrencyLimitBuilder;
use tower_weir::{Adaptive, ConcurrencyLimitLayer, Priority, PriorityShedLayer, key};

use super::scenario::{QUEUE_WAIT, Scenario};
use super::simulation::{Tenant, VIP_PATH, simulate};
use super::tally::Figures;
use crate::Outcome;
use crate::report::{Report, Unit};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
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

    /// One set of figures for each of the scenario's measured spans. A fixed limit is an even share of the workers.
    pub(super) fn run(self, scenario: &Scenario) -> Outcome<Vec<Figures>> {
        self.run_with_limit(scenario, scenario.start.workers.div_ceil(scenario.instances.len()))
    }

    pub(super) fn run_with_limit(self, scenario: &Scenario, fixed_limit: usize) -> Outcome<Vec<Figures>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        // The simulation polls every call itself, and must not be cut short by tokio's fairness budget.
        runtime.block_on(unconstrained(self.simulate(scenario, fixed_limit)))
    }

    async fn simulate(self, scenario: &Scenario, fixed_limit: usize) -> Outcome<Vec<Figures>> {
        let queued = || ConcurrencyLimitLayer::builder().queue(QUEUE_CAPACITY, scenario.max_wait());
        let ours = |limit: ConcurrencyLimitBuilder, backend| {
            let by_tenant = key::extension(|tenant: &Tenant| tenant.0);
            let limit = if scenario.has_tenants { limit.key(by_tenant) } else { limit }.build()?;
            Ok(shed_for(&limit)?.layer(limit.layer(backend)))
        };
        match self {
            Self::Fixed => simulate(scenario, |backend, _| ours(queued().limit(fixed_limit), backend)).await,
            Self::Adaptive => {
                let adaptive = |date| queued().adaptive(Adaptive::default()).starting_at(date);
                simulate(scenario, |backend, date| ours(adaptive(date), backend)).await
            }
            Self::Aimd => {
                let aimd = Adaptive::aimd(scenario.start.service_time * 3);
                simulate(scenario, |backend, _| ours(queued().adaptive(aimd), backend)).await
            }
            Self::Unprotected => simulate(scenario, |backend, _| Ok(backend)).await,
            Self::TowerShed => {
                let stack = ServiceBuilder::new().load_shed().concurrency_limit(fixed_limit);
                simulate(scenario, |backend, _| Ok(stack.service(backend))).await
            }
            Self::Bulkhead => {
                let bulkhead = || {
                    BulkheadLayer::builder().max_concurrent_calls(fixed_limit).max_wait_duration(scenario.max_wait())
                };
                simulate(scenario, |backend, _| Ok(bulkhead().build()?.layer(backend))).await
            }
        }
    }
}
