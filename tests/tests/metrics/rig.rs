//! A recorder for one test's thread.

use http::Response;
use metrics::LocalRecorderGuard;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tower::Service;
use weir_tests::{get, send};

pub(crate) const SLOW: (&str, &str) = ("x-takes-ms", "1000");
pub(crate) const FAILS: (&str, &str) = ("x-status", "500");

pub(crate) struct Scraper {
    handle: PrometheusHandle,
    _installed: LocalRecorderGuard<'static>,
}

impl Scraper {
    pub(crate) fn install() -> Self {
        let recorder = Box::leak(Box::new(PrometheusBuilder::new().set_buckets(&[0.5, 5.0]).unwrap().build_recorder()));
        Self { handle: recorder.handle(), _installed: metrics::set_default_local_recorder(recorder) }
    }

    pub(crate) fn page(&self) -> String {
        self.handle.render()
    }

    /// The value of the one series of `weir_{name}` that has all these label values.
    #[track_caller]
    pub(crate) fn value(&self, name: &str, labels: &[&str]) -> f64 {
        let (page, start) = (self.page(), format!("weir_{name}{{"));
        let has_labels = |line: &&str| labels.iter().all(|label| line.contains(&format!("=\"{label}\"")));
        let lines: Vec<_> = page.lines().filter(|line| line.starts_with(&start)).filter(has_labels).collect();
        assert_eq!(lines.len(), 1, "{name} {labels:?} in\n{page}");
        lines[0].rsplit(' ').next().unwrap().parse().unwrap()
    }
}

/// Sends `count` requests, one after another.
pub(crate) async fn repeat<S, B: Send + 'static>(count: usize, service: &S, headers: &[(&str, &str)])
where
    S: Service<http::Request<()>, Response = Response<B>, Error: std::fmt::Debug, Future: Send + 'static> + Clone,
{
    for _ in 0..count {
        send(service, get(headers)).await.unwrap();
    }
}
