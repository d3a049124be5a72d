//! The moving average, which whoever reads it feeds.

use std::sync::Arc;

use super::Reading;
use super::smoother::Smoother;
use crate::base::sync::model::{SECOND, advance, check, crowd};

#[test]
fn readers_in_one_instant_move_the_average_one_step() {
    check(|| {
        let (alone, shared) = (Smoother::new(), Arc::new(Smoother::new()));
        advance(SECOND / 4);
        let reader = shared.clone();
        crowd(3, move |_| reader.observe(Reading::steady(1.0)));
        assert_eq!(shared.observe(Reading::steady(1.0)), alone.observe(Reading::steady(1.0)));
    });
}
