//! One seed's run: a stack, some hundreds of actions, and then the oracles.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, advance, sleep, timeout};
use tower::limit::ConcurrencyLimit;
use tower_weir::AnyLayer;
use weir_tests::Dial;

use crate::backend::{Backend, Outage};
use crate::caller::Script;
use crate::chance::Chance;
use crate::history::{Event, Recorder};
use crate::layers::{self, Surroundings};
use crate::settings::{Kind, Settings};
use crate::tap::{self, Stack, Tap};
use crate::{control, oracles};

const ACTIONS: usize = 200;
/// Far longer than all the waits of one request together.
const PATIENCE: Duration = Duration::from_secs(600);

struct Level {
    layer: AnyLayer,
    /// All that it has had, the present ones last.
    settings: Vec<Settings>,
    surroundings: Surroundings,
    inner: Stack,
    mounted: Arc<Mutex<Stack>>,
}

impl Level {
    fn new(settings: Settings, surroundings: Surroundings, inner: Stack) -> Self {
        let layer = layers::build(&settings, &surroundings, None);
        let mounted = Arc::new(Mutex::new(tap::mount(&layer, inner.clone())));
        let mut level = Self { layer, settings: Vec::new(), surroundings, inner, mounted };
        level.note(settings);
        level
    }

    fn settings(&self) -> &Settings {
        self.settings.last().expect("the first settings")
    }

    fn note(&mut self, settings: Settings) {
        let Surroundings { level, recorder, .. } = &self.surroundings;
        recorder.note(Event::Set { level: *level, settings: Box::new(settings.clone()) });
        self.settings.push(settings);
    }

    fn call_setter(&mut self, chance: &mut Chance) {
        let mut settings = self.settings().clone();
        control::call_setter(chance, &self.layer, &mut settings);
        self.note(settings);
    }

    fn rebuild(&mut self, chance: &mut Chance) {
        let settings = self.settings().successor(chance);
        self.layer = layers::build(&settings, &self.surroundings, Some(&self.layer));
        *self.mounted.lock().unwrap() = tap::mount(&self.layer, self.inner.clone());
        self.note(settings);
    }
}

struct World {
    chance: Chance,
    recorder: Recorder,
    dial: Dial,
    backend: Backend,
    levels: Vec<Level>,
    stack: Stack,
    callers: JoinSet<()>,
    /// Whether the backend is ever not ready.
    is_unsteady: bool,
    faults_one_in: u32,
}

pub(crate) async fn run(seed: u64, recorder: &Recorder) {
    // The layers draw their jitter from this thread's generator.
    fastrand::seed(seed);
    let mut chance = Chance(fastrand::Rng::with_seed(seed));
    let backend_slots = chance.sometimes(3, |chance| chance.0.usize(1..8));
    let all_slots = backend_slots.unwrap_or(Semaphore::MAX_PERMITS);
    let slots = Arc::new(Semaphore::new(all_slots));
    let mut world = World::new(chance, recorder, slots.clone(), backend_slots.is_some());
    for _ in 0..ACTIONS {
        world.act().await;
        for level in &world.levels {
            oracles::check_gauges(&level.layer.stats(), &level.settings);
        }
    }
    timeout(PATIENCE, world.callers.join_all()).await.expect("a request was never answered");
    assert_eq!(slots.available_permits(), all_slots, "some of the backend's capacity is still held");
    for (index, level) in world.levels.iter().enumerate() {
        let may_be_kept_waiting = world.is_unsteady && index + 1 == world.levels.len();
        oracles::check_history(&recorder.history(), index, &level.layer.stats(), may_be_kept_waiting);
    }
    world.dial.set(0.0);
    for level in &world.levels {
        oracles::check_recovery(&level.layer, level.settings()).await;
    }
}

impl World {
    fn new(mut chance: Chance, recorder: &Recorder, slots: Arc<Semaphore>, is_unsteady: bool) -> Self {
        let (dial, backend, depth) = (Dial::default(), Backend::default(), chance.pick(&[1, 1, 2, 2, 3, 4, 6]));
        let tapped = |level, inner| Stack::new(Tap { level, recorder: recorder.clone(), inner });
        let mut stack = tapped(depth, Stack::new(ConcurrencyLimit::with_semaphore(backend.clone(), slots)));
        let (mut pressure, mut levels) = (dial.pressure(), Vec::new());
        for level in (0..depth).rev() {
            let surroundings = Surroundings { level, pressure: pressure.clone(), recorder: recorder.clone() };
            let made = Level::new(Settings::random(&mut chance), surroundings, stack);
            if matches!(made.settings().kind, Kind::Queue(_) | Kind::Concurrency(_)) {
                pressure = pressure.max(made.layer.pressure());
            }
            stack = tapped(level, tap::through(made.mounted.clone()));
            levels.insert(0, made);
        }
        let (faults_one_in, recorder) = (chance.pick(&[2, 6, 30]), recorder.clone());
        Self { chance, recorder, dial, backend, levels, stack, callers: JoinSet::new(), is_unsteady, faults_one_in }
    }

    async fn act(&mut self) {
        let chance = &mut self.chance;
        match chance.0.u8(..100) {
            0..40 => self.send(),
            40..46 => (0..chance.0.u8(2..12)).for_each(|_| self.send()),
            46..58 => yield_now().await,
            58..84 => sleep(chance.time().min(chance.time()).min(chance.time())).await,
            84..88 => {
                // Every timer on the way fires late, and all at once.
                let time = chance.time() * chance.pick(&[1, 1, 1, 1, 1000]) / chance.pick(&[1, 1, 7]);
                advance(time).await;
                self.recorder.note(Event::Jumped(time));
            }
            88..90 => self.dial.set(chance.pick(&[0.0, 0.0, 0.9, 1.2, 2.0])),
            90..92 if self.is_unsteady => {
                self.backend.suffer(Outage { until: Instant::now() + chance.time(), fails: chance.one_in(4) });
            }
            _ => {
                let index = chance.0.usize(..self.levels.len());
                let change = chance.pick(&[Level::call_setter, Level::call_setter, Level::rebuild]);
                change(&mut self.levels[index], chance);
            }
        }
    }

    fn send(&mut self) {
        let requests = &mut self.recorder.history().requests;
        let script = Script::random(&mut self.chance, requests.len(), self.faults_one_in);
        requests.push(script);
        self.callers.spawn(script.play(self.stack.clone()));
    }
}
