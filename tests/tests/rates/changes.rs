//! Quotas that change while keys have spent some.

use tokio::time::advance;
use tower_weir::{Key, Quota, RateLimiter};
use weir_tests::SECOND;

use crate::support::{DAY, HOUR, MINUTE, limiter, passes, strict_quotas};

/// Spends `spent` of 10 an hour, changes the count step by step through every mix of algorithms, and checks what is left.
fn assert_left(spent: usize, counts: &[u64], left: usize) {
    for mix in 0..4usize.pow(counts.len() as u32 + 1) {
        let quota = |step: usize, count| strict_quotas(count, HOUR)[mix >> (2 * step) & 3];
        let (limiter, keys) = (limiter([quota(0, 10)]), [Key::from(()), "key".into()]);
        keys.iter().for_each(|key| assert_eq!(passes(&limiter, key, spent), spent));
        let steps: Vec<Quota> = counts.iter().enumerate().map(|(step, count)| quota(step + 1, *count)).collect();
        steps.iter().for_each(|quota| limiter.set_quotas([*quota]).unwrap());
        keys.iter().for_each(|key| assert_eq!(passes(&limiter, key, 99), left, "{:?} to {steps:?}", quota(0, 10)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lowered_quota_stays_exhausted() {
    assert_left(10, &[5], 0);
    assert_left(3, &[5], 2);
}

#[tokio::test(start_paused = true)]
async fn a_raised_quota_gives_only_the_difference() {
    assert_left(10, &[25], 15);
    assert_left(4, &[10], 6);
}

#[tokio::test(start_paused = true)]
async fn closing_and_reopening_keeps_what_was_spent() {
    assert_left(4, &[0], 0);
    assert_left(4, &[0, 10], 6);
    assert_left(10, &[0, 10], 0);
}

#[tokio::test(start_paused = true)]
async fn lowering_and_raising_again_keeps_what_was_spent() {
    assert_left(8, &[5, 10], 2);
}

#[tokio::test(start_paused = true)]
async fn a_raise_reaches_a_key_that_is_being_refused() {
    for (low, high) in strict_quotas(2, HOUR).into_iter().zip(strict_quotas(3, HOUR)) {
        let limiter = limiter([low]);
        assert_eq!(passes(&limiter, "key", 9), 2);
        limiter.set_quotas([high]).unwrap();
        assert_eq!(passes(&limiter, "key", 9), 1);
        assert_eq!(limiter.quotas(), [high]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deep_cut_does_not_shut_a_key_out_for_ages() {
    let limiter = limiter([Quota::token_bucket(1_000_000, MINUTE)]);
    limiter.try_acquire("key", 1_000_000).unwrap();
    limiter.set_quotas([Quota::token_bucket(1, MINUTE)]).unwrap();
    assert_eq!(limiter.try_acquire("key", 1).unwrap_err().retry_after(), Some(MINUTE * 2));
}

#[tokio::test(start_paused = true)]
async fn usage_follows_the_period_when_quotas_are_reordered_or_added() {
    let limiter = limiter([Quota::exact(5, SECOND), Quota::fixed_window(100, DAY)]);
    for _ in 0..3 {
        advance(SECOND).await;
        assert_eq!(passes(&limiter, "key", 9), 5);
    }
    limiter.set_quotas([Quota::exact(50, HOUR), Quota::fixed_window(20, DAY), Quota::exact(6, SECOND)]).unwrap();
    assert_eq!(limiter.status("key").iter().map(|status| status.remaining).collect::<Vec<_>>(), [50, 5, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_debt_survives_a_change_to_or_from_a_smooth_quota() {
    let (smooth, exact) = (Quota::smooth(10, SECOND), Quota::exact(10, SECOND));
    let limiter: RateLimiter = limiter([smooth]);
    advance(MINUTE).await;
    assert_eq!(passes(&limiter, "key", 4), 4);
    limiter.set_quotas([exact]).unwrap();
    assert_eq!(passes(&limiter, "key", 99), 6);
    limiter.set_quotas([smooth]).unwrap();
    assert_eq!(passes(&limiter, "key", 99), 1);
}

#[tokio::test(start_paused = true)]
async fn reset_forgets_one_key() {
    for quota in strict_quotas(2, HOUR) {
        let limiter = limiter([quota]);
        let all = || [Key::from(()), "a".into(), "b".into()].map(|key| passes(&limiter, key, 5));
        assert_eq!(all(), [2, 2, 2]);
        limiter.reset("a");
        assert_eq!(all(), [0, 2, 0]);
        limiter.reset(());
        assert_eq!(all(), [2, 0, 0]);
    }
}
