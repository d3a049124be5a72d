//! The handle with which a handler tells what its request has cost.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::Extensions;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::tab::{Deciding, Granted, Tab};
use crate::request::protocol::Refusal;
use crate::request::rejection::{Reason, Rejection};

/// An abandoned reservation that takes longer is waiting for its turn, and dropping it cancels that.
const LATEST_ANSWER: Duration = Duration::from_secs(1);

/// A handle through which a handler reserves quota and reports what its request really cost.
///
/// A [`metered`](super::RateLimitBuilder::metered) rate limit puts one in each request's extensions.
///
/// ```
/// use std::convert::Infallible;
/// use std::time::Duration;
/// use axum::{Extension, body::Body};
/// use futures_util::{StreamExt, stream};
/// use tower_weir::{Quota, RateLimitLayer, Rejection, key, rate_limit::Meter};
///
/// async fn complete(Extension(meter): Extension<Meter>, prompt: String) -> Result<Body, Rejection> {
///     meter.reserve(500).await?;
///     let words: Vec<_> = prompt.split_inclusive(' ').take(500).map(str::to_owned).collect();
///     Ok(Body::from_stream(stream::iter(words).inspect(move |_| meter.add(1)).map(Ok::<_, Infallible>)))
/// }
///
/// let tokens = RateLimitLayer::builder()
///     .key(key::bearer())
///     .quota(Quota::token_bucket(10_000, Duration::from_secs(3600)))
///     .metered()
///     .build()?;
/// # #[cfg(feature = "axum")]
/// let app: axum::Router = axum::Router::new().route("/complete", axum::routing::post(complete)).layer(tokens);
/// # Ok::<(), tower_weir::ConfigError>(())
/// ```
///
/// The cost is settled once: when the response body ends, fails or is dropped, or when the request is cancelled. The
/// request then costs the amount that was reported, or its estimate if there was no report. Later reports are ignored.
///
/// Clones share their state. If the request passed several metered limits, the handle acts on all of them, and
/// [`of`](Self::of) selects one. A limit that is off, or that skips the request, still provides the handle but counts
/// nothing.
#[derive(Clone)]
pub struct Meter {
    /// Outermost first.
    tabs: Arc<[Arc<Tab>]>,
}

impl Meter {
    pub(super) fn join(tab: &Arc<Tab>, extensions: &mut Extensions) {
        let outer = extensions.get::<Self>().map_or(&[][..], |outer| &outer.tabs);
        let tabs = outer.iter().chain([tab]).cloned().collect();
        extensions.insert(Self { tabs });
    }

    /// Takes `amount` from the caller's quota, and adds it to the request's estimate. With several limits, it takes the
    /// amount from all of them or from none.
    ///
    /// It waits and refuses by the same rules as the layer. If you return the rejection from the handler, the caller
    /// gets the layer's usual 429, or a 400 if the amount is more than the quota could ever allow. In shadow mode a
    /// refusal is only counted.
    ///
    /// A streaming response may reserve repeatedly as it goes. Only the latest 64 reservations can be refunded. A
    /// reservation made after the request was settled is never refunded.
    pub async fn reserve(&self, amount: u64) -> Result<(), Rejection> {
        let mut granted = AllOrNone(Vec::new());
        for tab in self.tabs.iter().filter(|tab| tab.counts()) {
            let Some((caller, mode)) = tab.caller.zip(tab.issuer.parts().0.mode()) else { continue };
            match Reserving(Some(tab.issuer.decide(tab, caller, amount, mode))).await {
                Ok(grant) => granted.0.push((tab, grant)),
                Err(refusal) => {
                    if let Some(rejection) = tab.refuse(refusal, mode) {
                        self.tabs.iter().for_each(|tab| tab.note_refused());
                        return Err(rejection);
                    }
                }
            }
        }
        granted.0.drain(..).for_each(|(tab, grant)| tab.note_reserved(grant));
        Ok(())
    }

    /// Reports the request's total cost, which replaces the estimate and any earlier report.
    ///
    /// A total above the estimate is charged in full, even if that overdraws the quota.
    pub fn report(&self, total: u64) {
        self.tabs.iter().for_each(|tab| tab.report(|_| total));
    }

    /// Adds `amount` to the reported cost, which starts at 0. This does not call the store.
    pub fn add(&self, amount: u64) {
        self.tabs.iter().for_each(|tab| tab.report(|total| total.saturating_add(amount)));
    }

    /// Returns how much the caller has left of its tightest quota, or `None` if the caller has no quota or no key.
    ///
    /// The estimates of requests that are still running are already deducted.
    ///
    /// While the store is down, this reads the process's own limit. If you chose a
    /// [`WhenStoreDown`](super::WhenStoreDown) other than `LimitLocally`, it fails with [`Reason::StoreDown`] instead.
    pub async fn remaining(&self) -> Result<Option<u64>, Rejection> {
        let mut least = None;
        for tab in self.tabs.iter() {
            let (engine, Some((key, plan))) = (tab.issuer.parts().1, tab.caller) else { continue };
            let status = engine.status(&key, plan).await;
            let status = status.ok_or_else(|| Rejection::by_layer(Reason::StoreDown, engine.name, None))?;
            least = status.iter().map(|status| status.remaining).chain(least).min();
        }
        Ok(least)
    }

    /// Returns a handle for only the limit with this name, or `None` if the request passed no such metered limit.
    ///
    /// Use it when several limits count different things.
    pub fn of(&self, limit: &str) -> Option<Self> {
        let tabs: Arc<[_]> = self.tabs.iter().filter(|tab| name(tab) == limit).cloned().collect();
        (!tabs.is_empty()).then_some(Self { tabs })
    }
}

fn name(tab: &Tab) -> &str {
    tab.issuer.parts().0.name.as_str()
}

/// A store books a reservation even if its caller hangs up meanwhile. So the answer is still awaited, and refunded.
struct Reserving(Option<Deciding>);

impl Future for Reserving {
    type Output = Result<Granted, Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let decided = ready!(self.0.as_mut().map_or(Poll::Pending, |deciding| deciding.as_mut().poll(cx)));
        self.0 = None;
        Poll::Ready(decided)
    }
}

impl Drop for Reserving {
    fn drop(&mut self) {
        if let Some((deciding, runtime)) = self.0.take().zip(Handle::try_current().ok()) {
            runtime.spawn(async {
                if let Ok(Ok((Some(booking), _))) = timeout(LATEST_ANSWER, deciding).await {
                    booking.settle(0);
                }
            });
        }
    }
}

/// Refunds what some limits have granted, if another refuses or the reservation is dropped.
struct AllOrNone<'a>(Vec<(&'a Arc<Tab>, Granted)>);

impl Drop for AllOrNone<'_> {
    fn drop(&mut self) {
        self.0.drain(..).filter_map(|(_, (booking, _))| booking).for_each(|booking| booking.settle(0));
    }
}

impl fmt::Debug for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limits: Vec<_> = self.tabs.iter().map(|tab| name(tab)).collect();
        f.debug_struct("Meter").field("limits", &limits).finish_non_exhaustive()
    }
}
