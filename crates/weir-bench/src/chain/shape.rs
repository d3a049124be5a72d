//! The sizes of a chain of three services.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// Of each service. Each has workers of its own.
    pub(super) instances: usize,
    /// In each instance of the first two services, and of the last.
    pub(super) upstream_workers: usize,
    pub(super) narrow_workers: usize,
    pub(super) service_time: Duration,
    /// Whether the second service also calls another last one, which is half as wide again.
    pub(super) fans_out: bool,
    pub(super) cooperates: bool,
}

impl Shape {
    pub(super) const USUAL: Self = Self::sized(40, 10, 20);

    pub(super) const fn sized(upstream_workers: usize, narrow_workers: usize, millis: u64) -> Self {
        let service_time = Duration::from_millis(millis);
        Self { instances: 1, upstream_workers, narrow_workers, service_time, fans_out: false, cooperates: true }
    }

    pub(super) fn last_workers(&self) -> impl Iterator<Item = usize> {
        [self.narrow_workers].into_iter().chain(self.fans_out.then_some(self.narrow_workers * 3 / 2))
    }

    /// The requests a second that the narrowest service can serve.
    pub(super) fn capacity(&self) -> f64 {
        (self.instances * self.narrow_workers) as f64 / self.service_time.as_secs_f64()
    }
}
