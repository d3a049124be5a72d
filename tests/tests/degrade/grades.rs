//! Features step aside in order of grade, and return in reverse.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::Layer;
use tower_weir::{ConcurrencyLimitLayer, DegradeLayer, Pressure, Priority};
use weir_tests::{Backend, Dial, MILLISECOND, SECOND, get, send};

fn feature(name: &str, grade: Priority, pressure: Pressure) -> DegradeLayer {
    DegradeLayer::builder().name(name).grade(grade).pressure(pressure).build().unwrap()
}

/// Features, and each change in them that their callers have seen.
struct Watch {
    features: Vec<(DegradeLayer, bool)>,
    changes: Vec<String>,
}

impl Watch {
    fn new(features: impl IntoIterator<Item = DegradeLayer>) -> Self {
        Self { features: features.into_iter().map(|feature| (feature, false)).collect(), changes: Vec::new() }
    }

    /// Every 10 ms, runs `meanwhile` and calls each feature.
    async fn run(&mut self, time: Duration, mut meanwhile: impl FnMut()) {
        for _ in 0..time.as_millis() / 10 {
            meanwhile();
            sleep(10 * MILLISECOND).await;
            for (feature, was_off) in &mut self.features {
                let backend = Backend::default();
                let is_off = send(&feature.layer(backend.clone()), get(&[])).await.unwrap().status() == 503;
                assert_eq!(backend.calls(), usize::from(!is_off));
                if std::mem::replace(was_off, is_off) != is_off {
                    self.changes.push(format!("{} {}", feature.name(), if is_off { "off" } else { "on" }));
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn checkout_surge_switches_off_points_then_reviews_and_both_return_without_flapping() {
    // 32 workers at 50 ms serve 640 a second. The loads are shares of that, arriving at random.
    let sudden = [(10, 0.6), (8, 3.0), (12, 0.5)].as_slice();
    let gradual = [(4, 0.6), (3, 0.8), (3, 0.9), (6, 1.2), (6, 0.9), (8, 0.8), (12, 0.4)].as_slice();
    for (seed, loads) in [(1, sudden), (3, gradual)] {
        let workers = ConcurrencyLimitLayer::builder().limit(32).queue(128, 200 * MILLISECOND).build().unwrap();
        let checkout = workers.layer(Backend::default());
        // Reviews are called first, so a tie would show as the wrong order.
        let grades = [("reviews", Priority::NORMAL), ("points", Priority::BACKGROUND)];
        let mut watch = Watch::new(grades.map(|(name, grade)| feature(name, grade, workers.pressure())));
        let mut random = fastrand::Rng::with_seed(seed);
        for (phase, &(seconds, load)) in loads.iter().enumerate() {
            let arrivals = || {
                for _ in (0..100).filter(|_| random.f64() < load * 0.064) {
                    send(&checkout, get(&[("x-takes-ms", "50")]));
                }
            };
            watch.run(seconds * SECOND, arrivals).await;
            assert!(phase > 0 || watch.changes.is_empty(), "a healthy load switched {:?}", watch.changes);
        }
        assert_eq!(watch.changes, ["points off", "reviews off", "reviews on", "points on"], "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn all_grades_keep_their_order_when_the_pressure_comes_and_goes_at_once() {
    let dial = Dial::default();
    let grades = [Priority::CRITICAL, Priority::HIGH, Priority::NORMAL, Priority::LOW, Priority::BACKGROUND];
    let mut watch = Watch::new((1..).zip(grades).map(|(n, grade)| feature(&n.to_string(), grade, dial.pressure())));
    watch.run(5 * SECOND, || dial.set(1.5)).await;
    watch.run(10 * SECOND, || dial.set(0.0)).await;
    assert_eq!(watch.changes, ["5 off", "4 off", "3 off", "2 off", "2 on", "3 on", "4 on", "5 on"]);
}

#[tokio::test(start_paused = true)]
async fn pressure_between_the_thresholds_or_a_short_lull_changes_nothing() {
    let dial = Dial::default();
    let mut watch = Watch::new([feature("reviews", Priority::NORMAL, dial.pressure())]);
    for (seconds, level, changes) in [(20, 0.85, 0), (5, 1.0, 1), (20, 0.85, 1), (4, 0.0, 1), (3, 1.0, 1), (7, 0.0, 2)]
    {
        watch.run(seconds * SECOND, || dial.set(level)).await;
        assert_eq!(watch.changes.len(), changes, "at {level}");
    }
}

#[tokio::test(start_paused = true)]
async fn handler_can_ask_and_the_feature_stays_off_for_the_minimum_stay() {
    for stay in [Duration::ZERO, 30 * SECOND] {
        let dial = Dial::default();
        let points = DegradeLayer::builder().grade(Priority::HIGH).min_stay(stay).pressure(dial.pressure());
        let points = points.build().unwrap();
        dial.set(2.0);
        sleep(5 * SECOND).await;
        assert!(points.is_degraded(), "{stay:?}");
        dial.set(0.0);
        let calm = Instant::now();
        while points.is_degraded() {
            sleep(10 * MILLISECOND).await;
        }
        assert!((stay..stay + SECOND).contains(&calm.elapsed()));
    }
}
