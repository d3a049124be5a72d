//! The credit of guaranteed shares.

use std::sync::Arc;

use super::shares::Shares;
use crate::Priority;
use crate::base::sync::model::{check, crowd};

#[test]
fn credit_that_is_earned_and_spent_at_once_is_neither_lost_nor_spent_twice() {
    check(|| {
        let shares = Arc::new(Shares::default());
        shares.set([0.5, 0.0, 0.0, 0.0, 0.0]);
        shares.earn();
        let shared = shares.clone();
        let spent = crowd(3, move |_| {
            shared.earn();
            shared.try_spend(Priority::BACKGROUND)
        });
        let left = (0..3).filter(|_| shares.try_spend(Priority::BACKGROUND)).count();
        assert_eq!(spent.into_iter().filter(|&spent| spent).count() + left, 2);
    });
}
