//! Counters that each thread writes without a locked instruction, and the numbers that keep threads apart.

use std::sync::Arc;

use crate::base::sync::model::{check, counters, crowd};

/// Some executions end one thread before the next starts, which then takes over its number and its stripe.
#[test]
fn no_count_is_lost_when_threads_come_and_go() {
    check(|| {
        let counters = Arc::new(counters());
        let shared = counters.clone();
        crowd(3, move |_| shared.admitted());
        assert_eq!(counters.snapshot().admitted, 3);
    });
}
