use std::{sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, FutureExt, Shared};
use parking_lot::Mutex;

use super::Error;

const FETCH_TIMEOUT: Duration = Duration::from_secs(3);

type Fetch<T> = Shared<BoxFuture<'static, Result<Arc<T>, Error>>>;

/// A value that comes from the network and goes bad: a connection, or a Cluster's slots.
///
/// One fetch runs at a time, in a task of its own, so it finishes even if every caller's deadline is shorter.
pub(super) struct Latest<T>(Mutex<Option<Fetch<T>>>);

impl<T: Send + Sync + 'static> Latest<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// The value at hand if it `is_good`, or else the outcome of the running fetch or of a new one.
    pub(super) async fn get<F>(&self, is_good: impl Fn(&T) -> bool, fetch: impl FnOnce() -> F) -> Result<Arc<T>, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let running = {
            let mut latest = self.0.lock();
            // Polled, not only peeked at: a fetch may have ended after its last caller left.
            let outcome = latest.as_ref().map(|last| last.peek().cloned().or_else(|| last.clone().now_or_never()));
            match (outcome, &*latest) {
                (Some(Some(Ok(value))), _) if is_good(&value) => return Ok(value),
                (Some(None), Some(running)) => running.clone(),
                _ => latest.insert(start(fetch())?).clone(),
            }
        };
        running.await
    }
}

fn start<T: Send + Sync + 'static>(
    fetch: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<Fetch<T>, Error> {
    let runtime = tokio::runtime::Handle::try_current().map_err(Error::unreachable)?;
    let task = runtime.spawn(tokio::time::timeout(FETCH_TIMEOUT, fetch));
    let outcome = task.map(|ended| match ended {
        Ok(Ok(fetched)) => fetched.map(Arc::new),
        Ok(Err(_)) => Err(Error::unanswered(FETCH_TIMEOUT)),
        Err(stopped) => Err(Error::unreachable(stopped)),
    });
    Ok(outcome.boxed().shared())
}
