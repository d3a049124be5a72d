//! The count of open connections, which is read without the lock that it is written under.

use std::net::IpAddr;

use super::ConnectionLimit;
use crate::base::sync::model::{check, race};

#[test]
fn connections_that_open_and_close_at_once_keep_the_count() {
    check(|| {
        let limit = ConnectionLimit::builder().limit(2).build().unwrap();
        let from = |host| IpAddr::from([192, 0, 2, host]);
        let (closing, other) = (limit.admit(from(1)).unwrap(), limit.clone());
        let (one, (two, ())) = race(
            move || other.admit(from(2)),
            || {
                race(
                    {
                        let limit = limit.clone();
                        move || limit.admit(from(3))
                    },
                    || drop(closing),
                )
            },
        );
        let attempts = [one, two, limit.admit(from(4)), limit.admit(from(5))];
        assert_eq!(attempts.iter().flatten().count(), 2);
    });
}
