//! Where a shed or a feature takes its pressure from.

use tower::Layer;
use weir_tests::{Backend, Dial, MILLISECOND, get, send};

use crate::rig::{api, describe, layer, names, passes, serve, serve_with};

#[tokio::test(start_paused = true)]
async fn shed_follows_its_own_stacks_queues_as_they_come_and_go() {
    let (policy, service) = serve("priority_shed = {}\nconcurrency_limit.limit = 4");
    let level = || layer(&policy, "api.priority_shed").pressure().level();
    let _running = send(&service, get(&[("x-takes-ms", "1000")]));
    assert_eq!(level(), 0.25);

    policy.reload(&api("priority_shed = {}\nconcurrency_limit.limit = 2")).unwrap();
    assert_eq!(level(), 0.5);

    policy
        .reload(&api("priority_shed = {}\nleaky_queue = { rate = { count = 1, per = '1s' }, capacity = 2 }"))
        .unwrap();
    let _waiting = [(); 2].map(|()| send(&service, get(&[])));
    assert_eq!(level(), 1.5);
}

#[tokio::test(start_paused = true)]
async fn stacks_use_each_others_pressure_in_any_order() {
    for source in ["checkout", "checkout.concurrency_limit", "tills"] {
        let (policy, _service) = serve(&format!(
            "degrade.pressure = '{source}'
             concurrency_limit.limit = 8
             [stacks.checkout]
             degrade.pressure = 'api'
             concurrency_limit = {{ name = 'tills', limit = 2 }}"
        ));
        let checkout = policy.stack("checkout").unwrap().layer(Backend::default());
        let _running = send(&checkout, get(&[("x-takes-ms", "1000")]));
        let levels = ["api.degrade", "checkout.degrade"].map(|name| layer(&policy, name).pressure().level());
        assert_eq!(levels, [0.5, 0.0], "{source}");
    }
}

#[tokio::test(start_paused = true)]
async fn registered_pressure_sheds_all_but_the_important() {
    let dial = Dial::default();
    let names = names().pressure("dial", dial.pressure());
    let (_, service) = serve_with(names, "priority_shed = { pressure = 'dial', classify = 'vip' }");
    assert_eq!(passes(&service, &[]).await, 10);
    dial.set(5.0);
    for _ in 0..50 {
        tokio::time::advance(100 * MILLISECOND).await;
        passes(&service, &[]).await;
    }
    assert_eq!((passes(&service, &[]).await, passes(&service, &[("x-vip", "")]).await), (0, 10));
}

#[test]
fn pressure_that_is_unknown_ambiguous_or_circular_is_refused() {
    for (lines, cause) in [
        ("degrade.pressure = 'dail'", r#"nearest is "dial""#),
        ("degrade.pressure = 'api.breaker'\ncircuit_breaker = {}", r#"nearest is "api.circuit_breaker""#),
        ("degrade.pressure = 'api'", "without a leaky_queue or a concurrency_limit"),
        ("degrade.pressure = 'dial'\n[stacks.dial]", "rename one"),
        ("degrade.pressure = 'api.degrade'", "cycle"),
        ("degrade.pressure = 'api.priority_shed'\npriority_shed.pressure = 'api.degrade'", "cycle"),
        ("priority_shed = {}", "no pressure to act on"),
    ] {
        let error = describe(api(lines)).unwrap_err();
        assert!(error.to_string().contains(cause) && error.line() == Some(3), "{error}");
    }
}
