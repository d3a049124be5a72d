//! A `WeirLayer` and the same layers nested get the same traffic, and must leave the same record.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, advance, sleep};
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};
use tower_weir::custom::{Admit, Arrival, CustomLayer, Decision};
use tower_weir::degrade::Degraded;
use tower_weir::{AnyLayer, Priority, Reason, Rejection, Stats, WeirLayer};
use weir_tests::Dial;

use crate::backend::{Backend, Outage};
use crate::caller::{Fault, Script};
use crate::chance::Chance;
use crate::history::{Event, History, Recorder};
use crate::layers::{self, Surroundings};
use crate::settings::{self, Kind, Settings};
use crate::tap::{Stack, Tap};
use crate::{LINES_SHOWN, USUAL_SEEDS, chosen_seeds, control};

const ACTIONS: usize = 200;

/// Mounts the layers, which come outermost first, for a server or for a client.
type Mount = fn(&[AnyLayer], bool, Stack) -> Stack;

macro_rules! mount {
    ($layer:expr, $is_client:expr, $inner:expr) => {
        if $is_client { mount!($layer.for_client(), $inner) } else { mount!($layer, $inner) }
    };
    ($layer:expr, $inner:expr) => {
        Stack::new(ServiceBuilder::new().layer($layer).service($inner).map_response(|reply| reply.map(Body::new)))
    };
}

fn nested(layers: &[AnyLayer], is_client: bool, backend: Stack) -> Stack {
    layers.iter().rev().fold(backend, |inner, layer| match layer {
        AnyLayer::Degrade(layer) => mount!(layer, is_client, inner),
        AnyLayer::Custom(layer) => mount!(layer, is_client, inner),
        AnyLayer::RateLimit(layer) => mount!(layer, is_client, inner),
        AnyLayer::PriorityShed(layer) => mount!(layer, is_client, inner),
        AnyLayer::CircuitBreaker(layer) => mount!(layer, is_client, inner),
        AnyLayer::LeakyQueue(layer) => mount!(layer, is_client, inner),
        AnyLayer::ConcurrencyLimit(layer) => mount!(layer, is_client, inner),
        _ => unreachable!("there are seven kinds"),
    })
}

fn fused(layers: &[AnyLayer], is_client: bool, backend: Stack) -> Stack {
    let kinds_backwards = layers.chunk_by(|a, b| a.kind() == b.kind()).rev().flatten();
    let stack: WeirLayer = kinds_backwards.cloned().collect();
    mount!(stack, is_client, backend)
}

struct Picky;

impl Admit for Picky {
    fn admit(&self, arrival: &Arrival<'_>) -> Decision {
        let script: &Script = arrival.head().extensions().get().expect("a script");
        match script.cost {
            2 => _ = script.panic_at(Fault::PanicsInClosure),
            3 => return Decision::refuse(Rejection::new(Reason::SwitchedOff).with_problem("picky", "not this one")),
            4 => return Decision::refuse(Rejection::new(Reason::Denied)),
            _ => {}
        }
        Decision::admit()
    }
}

/// The documented order.
fn place(settings: &Settings) -> u8 {
    match settings.kind {
        Kind::Degrade(_) => 0,
        Kind::Rate(_) => 1,
        Kind::Shed(_) => 2,
        Kind::Breaker(_) => 3,
        Kind::Queue(_) => 4,
        Kind::Concurrency(_) => 5,
    }
}

/// Any number of each kind, outermost first. A custom layer has no settings.
fn random_layers(chance: &mut Chance, dial: &Dial, recorder: &Recorder) -> (Vec<AnyLayer>, Vec<Option<Settings>>) {
    let mut all: Vec<_> = (0..chance.pick(&[1, 2, 3, 4, 6, 9])).map(|_| Settings::random(chance)).collect();
    // These two can end a request that is further in, which is where the two forms differ most.
    for _ in 0..chance.pick(&[0, 1, 2, 3]) {
        all.extend(std::iter::repeat_with(|| Settings::random(chance)).find(|it| matches!(place(it), 0 | 3)));
    }
    // No keys: the seed does not fix the key table's hash, so two runs with keys differ even in the same form.
    all.iter_mut().for_each(|settings| settings.max_keys = None);
    all.sort_by_key(place);
    let degrades = all.partition_point(|settings| place(settings) == 0);
    let mut all: Vec<_> = all.into_iter().map(Some).collect();
    if chance.one_in(3) {
        all.insert(degrades, None);
    }
    let (mut pressure, mut built) = (dial.pressure(), Vec::new());
    for (level, settings) in all.iter().enumerate().rev() {
        let surroundings = Surroundings { level, pressure: pressure.clone(), recorder: recorder.clone() };
        let layer = match settings {
            Some(settings) => layers::build(settings, &surroundings, None),
            None => CustomLayer::builder("picky").name(level.to_string()).build(Picky).expect("a valid name").into(),
        };
        if matches!(layer, AnyLayer::LeakyQueue(_) | AnyLayer::ConcurrencyLimit(_)) {
            pressure = pressure.max(layer.pressure());
        }
        built.insert(0, layer);
    }
    (built, all)
}

/// Notes all that comes out of `inner`, which is always ready.
fn watched(inner: Stack, recorder: &Recorder) -> Stack {
    let recorder = recorder.clone();
    Stack::new(service_fn(move |request: Request<()>| {
        let (recorder, id) = (recorder.clone(), request.extensions().get::<Script>().expect("a script").id);
        let note = move |what: String| recorder.note(Event::Seen(format!("{id} {what}")));
        let reply = tower::Service::call(&mut inner.clone(), request);
        async move {
            let response = reply.await.inspect_err(|error: &BoxError| note(format!("fails: {error}")))?;
            note(describe(&response));
            let note_frame = move |frame: Frame<Bytes>| {
                note(format!("reads {frame:?}"));
                frame
            };
            Ok(response.map(|body| Body::new(body.map_frame(note_frame))))
        }
    }))
}

fn describe(response: &Response<Body>) -> String {
    let (status, headers, marks) = (response.status(), response.headers(), response.extensions());
    let (rejection, degraded) = (marks.get::<Rejection>(), marks.get::<Degraded>());
    format!("gets {status} {headers:?} {rejection:?} {degraded:?} {:?}", response.body().size_hint())
}

/// Gives every layer's stats after each action, and at the end.
async fn run(seed: u64, mount: Mount, recorder: &Recorder) -> Vec<Vec<Stats>> {
    // The layers draw their jitter from this thread's generator.
    fastrand::seed(seed);
    let (chance, dial, backend) = (&mut Chance(fastrand::Rng::with_seed(seed)), Dial::default(), Backend::default());
    let (layers, mut settings) = random_layers(chance, &dial, recorder);
    let slots = chance.sometimes(3, |chance| chance.0.usize(1..8));
    let inner = ConcurrencyLimit::with_semaphore(backend.clone(), Arc::new(Semaphore::new(slots.unwrap_or(10_000))));
    let notes = recorder.clone();
    let inner = Stack::new(inner.map_request(move |request: Request<()>| {
        notes.note(Event::Seen(format!("the backend sees {:?}", request.extensions().get::<Priority>())));
        request
    }));
    let tapped = |level, inner| Stack::new(Tap { level, recorder: recorder.clone(), inner });
    let stack = tapped(0, watched(mount(&layers, chance.one_in(3), tapped(layers.len(), inner)), recorder));

    let (mut callers, mut stats, faults_one_in) = (JoinSet::new(), Vec::new(), chance.pick(&[2, 6, 30]));
    for _ in 0..ACTIONS {
        match chance.0.u8(..100) {
            roll @ 0..46 => {
                for _ in 0..if roll < 40 { 1 } else { chance.0.usize(2..12) } {
                    let requests = &mut recorder.history().requests;
                    let script = Script::random(chance, requests.len(), faults_one_in);
                    requests.push(script);
                    callers.spawn(script.play(stack.clone()));
                }
            }
            46..58 => yield_now().await,
            58..86 => sleep(chance.time().min(chance.time()).min(chance.time())).await,
            86..90 => advance(chance.time()).await,
            90..93 => dial.set(chance.pick(&[0.0, 0.0, 0.9, 1.2, 2.0])),
            93..95 if slots.is_some() => {
                backend.suffer(Outage { until: Instant::now() + chance.time(), fails: chance.one_in(4) });
            }
            _ => {
                let index = chance.0.usize(..layers.len());
                match &mut settings[index] {
                    Some(settings) => control::call_setter(chance, &layers[index], settings),
                    None => layers[index].set_enforcement(settings::enforcement(chance)),
                }
            }
        }
        stats.push(layers.iter().map(AnyLayer::stats).collect());
    }
    callers.join_all().await;
    let at_rest: Vec<_> = layers.iter().map(AnyLayer::stats).collect();
    assert!(at_rest.iter().all(|stats| stats.in_flight + stats.waiting == 0), "WEIR_SEEDS={seed}: {at_rest:#?}");
    stats.push(at_rest);
    stats
}

fn record(seed: u64, mount: Mount) -> (History, Vec<Vec<Stats>>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let recorder = Recorder::new();
        let stats = run(seed, mount, &recorder).await;
        (recorder.take(), stats)
    })
}

#[test]
fn one_layer_gives_the_answers_times_and_stats_of_the_same_layers_nested() {
    let mut unseen: BTreeSet<_> = [
        "heard of in Shadow",
        "heard of in Enforce",
        "fails: refused by",
        "fails: cannot get ready",
        "kind: Trailers",
        "is_stale: true",
        "cause: Slow",
        "picky",
        "RateExceeded",
        "QueueFull",
        "WaitTooLong",
        "Shed",
        "CircuitOpen",
        "TimedOut",
        "NotReady",
    ]
    .into();
    for seed in chosen_seeds().unwrap_or(USUAL_SEEDS) {
        let ((mut expected, expected_stats), (history, stats)) = (record(seed, nested), record(seed, fused));
        let line = |history: &History, index: usize| history.events.get(index).map(|event| format!("{event:?}"));
        let mut lines = 0..expected.events.len().max(history.events.len());
        if let Some(index) = lines.find(|&index| line(&expected, index) != line(&history, index)) {
            let (nested, fused) = (line(&expected, index), line(&history, index));
            expected.events.truncate(index);
            panic!("{}\nnested: {nested:?}\n fused: {fused:?}\nWEIR_SEEDS={seed}", expected.tail(LINES_SHOWN));
        }
        for (action, (nested, fused)) in expected_stats.iter().zip(&stats).enumerate() {
            assert_eq!(nested, fused, "after action {action} of WEIR_SEEDS={seed}");
        }
        for (_, event) in &history.events {
            if let Event::Seen(what) = event {
                unseen.retain(|case| !what.contains(case));
            }
        }
    }
    assert!(chosen_seeds().is_some() || unseen.is_empty(), "no seed led to {unseen:?}");
}
