//! The client's pressure stops work at the first service.

use std::future::ready;
use std::io;

use http::Response;
use tokio::time::sleep;
use tower_weir::chain::OutboundLayer;
use tower_weir::{AnyLayer, DegradeLayer, Enforcement, Priority, PriorityShedLayer};
use weir_tests::{Dial, MILLISECOND, SECOND};

use super::rig::{
    Node, Witness, call, calling, client, get, handler, header, is_served, outbound, reply, sent, serve, to, trusting,
};

fn shed_by(layer: &OutboundLayer) -> AnyLayer {
    PriorityShedLayer::builder().pressure(layer.pressure()).build().unwrap().into()
}

fn telling(cutoff: &'static str) -> Node {
    handler(move |_| ready(reply(200, &[("weir-cutoff", cutoff)])))
}

#[tokio::test(start_paused = true)]
async fn front_does_no_work_for_what_the_third_service_would_refuse() {
    let (to_middle, to_last, work) = (outbound(), outbound(), Witness::default());
    let middle = serve(&[trusting().into(), shed_by(&to_last)], calling(client(&to_last, telling("2.5"))));
    let front = serve(&[trusting().into(), shed_by(&to_middle)], work.before(calling(client(&to_middle, middle))));
    for _ in 0..10 {
        assert!(is_served(&call(&front, to("/", Priority::HIGH)).await));
        sleep(20 * MILLISECOND).await;
    }
    for (baggage, status) in [
        ("weir-priority=low,weir-cohort=9999", 503),
        ("weir-cohort=4999", 503),
        ("weir-cohort=5000", 200),
        ("weir-priority=high,weir-cohort=0", 200),
    ] {
        let response = call(&front, get(&[("baggage", baggage)])).await.unwrap();
        assert_eq!((response.status().as_u16(), header(response.headers(), "weir-cutoff")), (status, Some("2.5")));
    }
    assert_eq!((work.calls(), to_middle.stats().refused, to_last.stats().refused), (12, 0, 0));

    sleep(3 * SECOND).await;
    assert!(is_served(&call(&front, to("/", Priority::BACKGROUND)).await));
}

#[tokio::test(start_paused = true)]
async fn feature_switches_off_once_calls_of_its_grade_are_refused() {
    let layer = outbound();
    let client = client(&layer, telling("1.5"));
    let features = [Priority::BACKGROUND, Priority::LOW, Priority::NORMAL].map(|grade| {
        let degrade = DegradeLayer::builder().pressure(layer.pressure()).grade(grade).build().unwrap();
        serve(&[degrade.into()], Witness::default().server())
    });
    for (is_overloaded, expected) in [(true, [false, false, true]), (false, [true; 3])] {
        let mut are_on = [true; 3];
        for _ in 0..150 {
            if is_overloaded {
                call(&client, to("/", Priority::HIGH)).await.unwrap();
            }
            sleep(100 * MILLISECOND).await;
            for (feature, is_on) in features.iter().zip(&mut are_on) {
                *is_on = is_served(&call(feature, get(&[])).await);
            }
        }
        assert_eq!(are_on, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn callers_keep_calling_a_route_whose_fallback_answers_what_is_shed() {
    let dial = Dial::default();
    dial.set(2.0);
    let shed = || PriorityShedLayer::builder().pressure(dial.pressure()).build().unwrap().into();
    let covering = || DegradeLayer::builder().fallback(|_, _| Response::new("[]".into()));
    let work = || Witness::default().server();
    for (degrade, expected) in
        [(covering(), 200), (covering().enforcement(Enforcement::Shadow), 1), (DegradeLayer::builder(), 1)]
    {
        let server = serve(&[trusting().into(), degrade.build().unwrap().into(), shed()], work());
        assert_eq!(sent(&client(&outbound(), server), "/", Priority::NORMAL).await, expected);
    }
    let shed_first = serve(&[trusting().into(), shed()], serve(&[covering().build().unwrap().into()], work()));
    assert_eq!(sent(&client(&outbound(), shed_first), "/", Priority::NORMAL).await, 1);
}

#[tokio::test(start_paused = true)]
async fn front_sheds_while_a_service_cannot_be_reached() {
    let (layer, work) = (outbound(), Witness::default());
    let down = handler(|_| ready(Err(io::Error::from(io::ErrorKind::ConnectionRefused).into())));
    let front = serve(&[trusting().into(), shed_by(&layer)], work.before(calling(client(&layer, down))));
    for _ in 0..1000 {
        call(&front, get(&[])).await.unwrap();
        sleep(5 * MILLISECOND).await;
    }
    assert!((10..100).contains(&work.calls()), "{}", work.calls());
}
