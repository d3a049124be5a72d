//! A request's priority, cohort and time left reach the calls that are made for it, and no others.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;
use tower::Layer;
use tower_weir::chain::{Context, InboundLayer};
use tower_weir::{ConcurrencyLimitLayer, Enforcement, Pressure, Priority, PriorityShedLayer, Reason, key};
use weir_tests::{MILLISECOND, SECOND};

use super::rig::{Node, Witness, call, calling, client, get, handler, header, node, outbound, serve, to, trusting};

const HIGH: (&str, &str) = ("baggage", "weir-priority=high,weir-cohort=42");

fn slowly(inner: Node) -> Node {
    handler(move |request| {
        let inner = inner.clone();
        async move {
            sleep(100 * MILLISECOND).await;
            call(&inner, request).await
        }
    })
}

#[tokio::test(start_paused = true)]
async fn class_and_cohort_given_at_the_front_reach_the_third_hop() {
    let shed = |priority| {
        let builder = PriorityShedLayer::builder().pressure(Pressure::default()).key(key::header("x-user"));
        builder.classify(move |_| priority).build().unwrap().into()
    };
    let last = Witness::default();
    let middle = serve(&[trusting().into(), shed(Priority::LOW)], calling(client(&outbound(), last.server())));
    let edge = InboundLayer::builder().build().unwrap();
    let front = serve(&[edge.into(), shed(Priority::CRITICAL)], calling(client(&outbound(), middle)));
    for user in ["ada", "ada", "bo", "cy", "di"] {
        call(&front, get(&[("x-user", user)])).await.unwrap();
    }
    assert_eq!(last.members("weir-priority"), ["critical"; 5]);
    let cohorts = last.members("weir-cohort");
    assert!(cohorts[0] == cohorts[1] && cohorts.iter().any(|cohort| *cohort != cohorts[0]), "{cohorts:?}");
}

#[tokio::test(start_paused = true)]
async fn each_request_keeps_its_own_context_through_a_queue_on_one_thread() {
    for is_nested in [true, false] {
        let (last, queue) = (Witness::default(), ConcurrencyLimitLayer::builder().limit(2).queue(8, SECOND));
        let (queue, work) = (queue.build().unwrap(), slowly(calling(client(&outbound(), last.server()))));
        let server = match is_nested {
            true => node((trusting(), &queue).layer(work)),
            false => serve(&[trusting().into(), (&queue).into()], work),
        };
        let cohorts = ["1", "2", "3", "4", "5", "6"];
        join_all(cohorts.map(|cohort| call(&server, get(&[("baggage", &format!("weir-cohort={cohort}"))])))).await;
        let mut seen = last.members("weir-cohort");
        seen.sort();
        assert_eq!(seen, cohorts);
        assert_eq!(queue.stats().waited, 4);
    }
}

#[tokio::test(start_paused = true)]
async fn context_is_gone_while_its_request_waits_and_after_a_panic() {
    let in_call = handler(|_| -> std::future::Ready<_> { panic!("in call") });
    let in_poll = slowly(in_call.clone());
    for broken in [in_call, in_poll] {
        let server = serve(&[trusting().into()], broken);
        let request = AssertUnwindSafe(async { call(&server, get(&[HIGH])).await }).catch_unwind();
        let (outcome, meanwhile) = tokio::join!(biased; request, async { Context::current().priority() });
        assert!(outcome.is_err());
        assert_eq!([meanwhile, Context::current().priority()], [Priority::NORMAL; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn spawned_task_has_the_context_only_in_a_scope() {
    let last = Witness::default();
    let work = slowly(calling(client(&outbound(), last.server())));
    let spawning = handler(move |_| {
        let (scoped, bare) = (call(&work, get(&[])), call(&work, get(&[])));
        async move {
            tokio::spawn(Context::current().scope(scoped)).await.unwrap()?;
            tokio::spawn(bare).await.unwrap()
        }
    });
    call(&serve(&[trusting().into()], spawning), get(&[HIGH])).await.unwrap();
    assert_eq!(last.members("weir-priority"), ["high", ""]);
}

#[tokio::test(start_paused = true)]
async fn time_left_is_the_least_allowed_less_what_was_spent() {
    let (last, to_last) = (Witness::default(), outbound());
    let inbound = InboundLayer::builder().trust_all().time_limit(SECOND).build().unwrap();
    let server = serve(&[inbound.into()], slowly(calling(client(&to_last, last.server()))));
    for (given, left) in [("300m", "200000u"), ("5S", "900000u"), ("soon", "900000u")] {
        call(&server, get(&[("grpc-timeout", given)])).await.unwrap();
        assert_eq!(header(&last.last(), "grpc-timeout"), Some(left));
    }
    call(&server, get(&[("grpc-timeout", "100m")])).await.unwrap();
    assert_eq!((last.calls(), to_last.stats().refused_for(Reason::DeadlinePassed)), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn inbound_in_shadow_sets_no_deadline() {
    let inbound = InboundLayer::builder().trust_all().time_limit(MILLISECOND).enforcement(Enforcement::Shadow);
    let last = Witness::default();
    let server = serve(&[inbound.build().unwrap().into()], slowly(calling(client(&outbound(), last.server()))));
    assert_eq!(call(&server, get(&[("grpc-timeout", "1m")])).await.unwrap().status(), 200);
    assert_eq!(header(&last.last(), "grpc-timeout"), None);
}

#[tokio::test(start_paused = true)]
async fn proxy_keeps_the_baggage_of_others() {
    let last = Witness::default();
    let proxy = serve(&[trusting().into()], client(&outbound(), last.server()));
    call(&proxy, get(&[("baggage", "tenant=a%20b;ttl=1"), HIGH, ("baggage", " weird=1 ")])).await.unwrap();
    let expected = "weir-priority=high,weir-cohort=42,tenant=a%20b;ttl=1,weird=1";
    assert_eq!(header(&last.last(), "baggage"), Some(expected));
}

#[tokio::test(start_paused = true)]
async fn priority_on_a_call_comes_before_that_of_the_request() {
    let last = Witness::default();
    let next = client(&outbound(), last.server());
    let server = serve(&[trusting().into()], handler(move |_| call(&next, to("/", Priority::BACKGROUND))));
    call(&server, get(&[HIGH])).await.unwrap();
    assert_eq!(header(&last.last(), "baggage"), Some("weir-priority=background,weir-cohort=42"));
}

#[tokio::test(start_paused = true)]
async fn headers_carry_the_context_for_a_client_without_layers() {
    let last = Witness::default();
    let next = last.server();
    let by_hand = handler(move |mut request| {
        *request.headers_mut() = Context::current().headers();
        call(&next, request)
    });
    call(&serve(&[trusting().into()], slowly(by_hand)), get(&[HIGH, ("grpc-timeout", "1S")])).await.unwrap();
    assert_eq!(last.last(), *get(&[HIGH, ("grpc-timeout", "900000u")]).headers());
    assert!(Context::current().headers().is_empty());
}

#[tokio::test(start_paused = true)]
async fn queue_goes_by_a_trusted_callers_priority_before_its_own_closure() {
    let queue = ConcurrencyLimitLayer::builder().limit(1).queue(8, SECOND).priority(|_| Priority::NORMAL);
    let last = Witness::default();
    let work = slowly(calling(client(&outbound(), last.server())));
    let server = serve(&[trusting().into(), queue.build().unwrap().into()], work);
    join_all([get(&[]), get(&[]), get(&[HIGH])].map(|request| call(&server, request))).await;
    assert_eq!(last.members("weir-priority"), ["", "high", ""]);
}
