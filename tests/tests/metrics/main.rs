//! The exact metrics of layers and backlogs, as Prometheus reads them.

mod backlog;
mod counts;
mod gauges;
mod rig;
