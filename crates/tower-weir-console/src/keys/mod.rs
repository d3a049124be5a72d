//! Looking at one key of a rate limit, and forgetting what it has spent.

mod naming;
mod standing;

use serde::Serialize;
use tower_weir::{Key, RateLimiter};

pub(crate) use self::naming::Which;
use self::standing::PlanStanding;
use crate::layers::Layers;
use crate::problem::Problem;
use crate::rates::OverrideStatus;
use crate::shown::Shown;

/// The answer to a look-up.
#[derive(Serialize)]
pub(crate) struct Found {
    #[serde(serialize_with = "as_words")]
    key: Key,
    /// It has spent something, has an override, or was refused lately.
    is_known: bool,
    #[serde(rename = "override")]
    own: Option<OverrideStatus>,
    plans: Vec<PlanStanding>,
}

fn as_words<S: serde::Serializer>(key: &Key, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(key)
}

impl Found {
    fn has_spent(&self) -> bool {
        self.plans.iter().any(|plan| plan.has_spent)
    }
}

/// A rate limit with keys.
pub(crate) struct Keys<'a> {
    limiter: &'a RateLimiter,
    /// The keys that the status lists, each with its id.
    listed: Vec<(String, Key)>,
}

impl<'a> Keys<'a> {
    pub(crate) fn of(shown: &'a Shown, layers: &Layers) -> Option<Self> {
        let listed = shown.layer().filter(|_| layers.listed_keys > 0).into_iter().flat_map(|layer| {
            let lately = layer.refused_keys().into_iter().map(|refused| refused.key());
            lately.chain(layer.most_refused_keys().into_iter().map(|(key, _)| key))
        });
        Some(Self { limiter: shown.keyed_limiter()?, listed: listed.map(|key| (layers.id_of(key), key)).collect() })
    }

    pub(crate) async fn look_up(&self, which: Which) -> Result<Found, Problem> {
        let (first, others) = which.meanings(self.limiter, &self.listed)?;
        self.likeliest(first, others).await.ok_or_else(|| Problem::store_down("what the key has spent is unknown"))
    }

    /// Gives the key, and why nothing has changed, if nothing has.
    pub(crate) async fn reset(&self, which: Which) -> Result<(Key, Option<&'static str>), Problem> {
        let (first, others) = which.meanings(self.limiter, &self.listed)?;
        let found = self.likeliest(first, others).await;
        let key = found.as_ref().map_or(first, |found| found.key);
        // Even if the store is down, this forgets what the key has spent of the limit that stands in for it.
        let (Ok(()), Some(found)) = (self.limiter.reset_async(key).await, found) else {
            tracing::warn!(layer = self.limiter.name(), key = ?key.to_string(), "the store did not confirm the reset of a key");
            return Err(Problem::store_down("the key may not be reset there"));
        };
        Ok((key, (!found.has_spent()).then_some(if found.is_known { "nothing spent" } else { "no such key" })))
    }

    /// The first key that has spent something, or else the first that is known. `None` if the store fails.
    async fn likeliest(&self, first: Key, others: Vec<Key>) -> Option<Found> {
        let mut best = self.find(first).await?;
        for key in others {
            if best.has_spent() {
                break;
            }
            let found = self.find(key).await?;
            if found.has_spent() || (found.is_known && !best.is_known) {
                best = found;
            }
        }
        Some(best)
    }

    async fn find(&self, key: Key) -> Option<Found> {
        let plans = standing::on_each_plan(self.limiter, key).await?;
        let own = self.limiter.override_for(key).map(|own| OverrideStatus::of(&own, true));
        let is_listed = self.listed.iter().any(|(_, listed)| *listed == key);
        Some(Found { key, is_known: is_listed || own.is_some() || plans.iter().any(|plan| plan.has_spent), own, plans })
    }
}
