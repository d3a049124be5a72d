//! A live reading of how busy something is.

#[cfg(test)]
mod loom_tests;
pub mod machine;
mod reading;
mod smoother;

use std::fmt;
use std::sync::Arc;

pub(crate) use reading::{Reading, Signal};
use smoother::Smoother;

/// The smoother lives with the source, so that all its consumers see the same history.
struct Source<F: ?Sized = dyn Fn() -> Reading + Send + Sync> {
    smoother: Smoother,
    name: Option<&'static str>,
    read: F,
}

/// A live measure of how busy a resource is, where 0.0 is idle and 1.0 is fully used. It is cheap to read.
///
/// The level rises above 1.0 when requests queue. The part above 1.0 says how full the queue is: its length as a share
/// of its capacity, or its wait as a share of the longest allowed, whichever is greater. So a full queue without keys
/// reads 2.0.
///
/// Get one from a layer's `pressure` method, from [`machine`], or from [`from_fn`](Self::from_fn). Pass it to a
/// [`PriorityShedLayer`](crate::PriorityShedLayer) or a [`DegradeLayer`](crate::DegradeLayer). Those layers smooth the
/// readings, so you need not. `Pressure::default()` always reads 0.
///
/// ```
/// use tower_weir::{ConcurrencyLimitLayer, Pressure};
///
/// # fn pool_in_use() -> f64 { 12.0 }
/// let workers = ConcurrencyLimitLayer::builder().limit(64).build()?;
/// let database = Pressure::from_fn(|| pool_in_use() / 16.0);
/// assert_eq!(workers.pressure().max(database).level(), 0.75);
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Pressure {
    sources: Vec<Arc<Source>>,
}

impl Pressure {
    /// Creates a pressure from a measurement of your own.
    ///
    /// `read` runs for every request, so keep it cheap. A negative value or NaN counts as 0, and a value over 10 counts
    /// as 10.
    pub fn from_fn(read: impl Fn() -> f64 + Send + Sync + 'static) -> Self {
        // The cap keeps one wild value from dominating the average for long.
        Self::new(move || {
            Reading::steady(Some(read()).filter(|level| *level > 0.0).map_or(0.0, |level| level.min(10.0)))
        })
    }

    pub(crate) fn new(read: impl Fn() -> Reading + Send + Sync + 'static) -> Self {
        Self::named(None, read)
    }

    pub(crate) fn named(name: Option<&'static str>, read: impl Fn() -> Reading + Send + Sync + 'static) -> Self {
        Self { sources: vec![Arc::new(Source { smoother: Smoother::new(), name, read })] }
    }

    /// Returns a pressure that always reads the greater of this one and `other`.
    #[must_use]
    pub fn max(mut self, other: Self) -> Self {
        self.sources.extend(other.sources);
        self
    }

    /// Returns the current level, from 0 to 10.
    pub fn level(&self) -> f64 {
        self.sources.iter().map(|source| (source.read)().level).fold(0.0, f64::max)
    }

    /// The single pressures that [`max`](Self::max) has combined into this one.
    pub fn parts(&self) -> impl Iterator<Item = Self> {
        self.sources.iter().map(|source| Self { sources: vec![source.clone()] })
    }

    /// Whether each part of `other` is also a part of this pressure. A clone counts as the same part.
    pub fn includes(&self, other: &Self) -> bool {
        other.sources.iter().all(|source| self.sources.iter().any(|own| Arc::ptr_eq(own, source)))
    }

    /// What a single built-in pressure that belongs to no layer measures: `cpu`, `memory`, `runtime_lag` or
    /// `connections`.
    pub fn name(&self) -> Option<&str> {
        if let [source] = &self.sources[..] { source.name } else { None }
    }

    /// Each source's reading now, with its recent average.
    #[inline]
    pub(crate) fn samples(&self) -> impl Iterator<Item = (Reading, f64)> {
        self.sources.iter().map(|source| {
            let reading = (source.read)();
            (reading, source.smoother.observe(reading))
        })
    }

    /// The greatest recent average.
    #[inline]
    pub(crate) fn smoothed(&self) -> f64 {
        self.samples().map(|(_, average)| average).fold(0.0, f64::max)
    }
}

impl fmt::Debug for Pressure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pressure").field(&self.level()).finish()
    }
}
