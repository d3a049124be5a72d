//! What a limiter tells of its settings.

use std::net::IpAddr;

use tower_weir::rate_limit::OverrideSource::{Builder, Local};
use tower_weir::{Quota, RateLimiter, key};
use weir_tests::SECOND;

#[test]
fn limiter_tells_its_name_plans_and_lockout() {
    let builder = RateLimiter::builder().name("mail").quota(Quota::exact(1, SECOND)).plan("pro", []);
    let limiter = builder.lockout(9 * SECOND).build().unwrap();
    assert_eq!((limiter.name(), limiter.lockout(), limiter.has_store()), ("mail", Some(9 * SECOND), false));
    assert_eq!(Vec::from_iter(limiter.plan_names()), ["default", "pro"]);
}

#[test]
fn overrides_that_apply_are_listed_and_hidden_or_cleared_ones_are_not() {
    let quota = Quota::exact(1, SECOND);
    let builder = RateLimiter::builder().quota(quota).quotas_for("ann", []).quotas_for("bo", []).quotas_for("cy", []);
    let limiter = builder.build().unwrap();
    limiter.set_quotas_for("ann", [quota]).unwrap();
    limiter.clear_override("cy");
    limiter.deny(key::range("10.0.0.0/8").unwrap()).unwrap();

    let listed = limiter.overrides(9);
    let told = |key: &str| {
        let its = listed.iter().find(|its| its.key().to_string() == key)?;
        Some((its.source(), its.value().quotas().map(<[_]>::len)))
    };
    let expected = [Some((Local, Some(1))), Some((Builder, Some(0))), None, Some((Local, None))];
    assert_eq!((["ann", "bo", "cy", "10.0.0.0/8"].map(told), listed.len()), (expected, 3));
    assert_eq!(Vec::from_iter(limiter.overrides(2).iter().map(|its| its.source())), [Local, Local]);

    let range_of = |address: &str| Some(limiter.override_for(address.parse::<IpAddr>().unwrap())?.key().to_string());
    assert_eq!(["10.1.2.3", "11.1.2.3"].map(range_of), [Some("10.0.0.0/8".into()), None]);
}
