//! What a rate limit's rejection tells, in memory and with a store.

use std::sync::{Arc, Mutex};

use tower_weir::rate_limit::RateLimitBuilder;
use tower_weir::{Enforcement, Key, Quota, RateLimiter, Reason, Rejection, key};
use weir_tests::SECOND;

use crate::rig::{MINUTE, Shelf, per_user, reply};

const BRIEF: Quota = Quota::token_bucket(2, SECOND);
const LONG: Quota = Quota::fixed_window(4, MINUTE);

fn told(rejection: &Rejection) -> (Option<Key>, Option<String>, Option<Quota>) {
    (rejection.key(), rejection.plan().map(String::from), rejection.quota())
}

fn here_and_in_store(builder: impl Fn() -> RateLimitBuilder) -> [RateLimitBuilder; 2] {
    [builder(), builder().store(Shelf::new())]
}

#[tokio::test(start_paused = true)]
async fn limiter_names_the_key_the_plan_and_the_quota_that_is_in_the_way() {
    for builder in [RateLimiter::builder().quota(LONG), Shelf::new().limiter(LONG)] {
        let paid = builder.plan("paid", [BRIEF, LONG]).deny("eve").build().unwrap().plan("paid").unwrap();
        let refused = async |user: &str, cost| told(&paid.try_acquire_async(user, cost).await.unwrap_err());
        let by = |user: &str, quota| (Some(user.into()), Some("paid".into()), quota);
        // Both are used up the second time, and the window takes longer.
        for quota in [BRIEF, LONG] {
            paid.try_acquire_async("ada", 2).await.unwrap();
            // Later refusals are repeated from memory.
            for _ in 0..4 {
                assert_eq!(refused("ada", 1).await, by("ada", Some(quota)));
            }
            tokio::time::advance(SECOND).await;
        }
        assert_eq!(refused("ada", 3).await, by("ada", Some(BRIEF)), "it can never hold the cost");
        assert_eq!(refused("eve", 1).await, by("eve", None));
        assert_eq!(told(&paid.acquire_within("ada", 1, SECOND).await.unwrap_err()), by("ada", Some(LONG)));
    }
}

#[tokio::test(start_paused = true)]
async fn limiter_without_keys_names_its_present_quota() {
    let limiter = RateLimiter::builder().quota(BRIEF).build().unwrap();
    limiter.try_acquire((), 2).unwrap();
    for quota in [BRIEF, Quota::token_bucket(4, 2 * SECOND).burst(2)] {
        limiter.set_quotas([quota]).unwrap();
        let refused = limiter.try_acquire((), 1).unwrap_err();
        assert_eq!(told(&refused), (Some(().into()), Some("default".into()), Some(quota)));
    }
}

#[tokio::test(start_paused = true)]
async fn hook_is_told_the_same_when_enforcing_and_in_shadow() {
    let own = Quota::exact(1, MINUTE);
    for (enforcement, status) in [(Enforcement::default(), 429), (Enforcement::Shadow, 200)] {
        for builder in here_and_in_store(|| per_user(LONG).quotas_for("ada", [own]).enforcement(enforcement)) {
            let heard = Arc::new(Mutex::new(Vec::new()));
            let log = heard.clone();
            let layer = builder.on_refusal(move |refused, _, _| log.lock().unwrap().push(told(refused)));
            let (layer, ada) = (layer.build().unwrap(), [("x-user", "ada")]);
            assert_eq!(reply(&layer, &ada).await.status(), 200);
            assert_eq!(reply(&layer, &ada).await.status(), status);
            reply(&layer, &[]).await;
            let refusal = (Some("ada".into()), Some("default".into()), Some(own));
            assert_eq!(*heard.lock().unwrap(), [refusal, (None, None, None)]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn rejection_shows_no_token_and_stays_small_and_comparable() {
    assert!(size_of::<Rejection>() < 128);
    for builder in here_and_in_store(|| per_user(Quota::exact(0, MINUTE)).key(key::bearer())) {
        let layer = builder.build().unwrap();
        let response = reply(&layer, &[("authorization", "Bearer s3cret")]).await;
        let refused = response.extensions().get::<Rejection>().unwrap();
        let direct = layer.limiter().try_acquire_async("s3cret", 1).await.unwrap_err();
        assert_eq!((refused.reason(), told(refused)), (Reason::RateExceeded, told(&direct)));
        assert_eq!(refused.key(), Some(layer.limiter().key("s3cret")));
        assert!(!format!("{refused} {refused:?} {:?}", refused.key()).contains("s3cret"));
        assert_eq!(layer.limiter().try_acquire_async("other", 1).await.unwrap_err(), direct);
    }
}
