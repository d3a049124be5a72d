//! The timed cases.

use std::hash::{BuildHasher, Hash, RandomState};
use std::hint::black_box;
use std::num::NonZero;
use std::sync::Barrier;
use std::thread;

use tower_weir::{Quota, RateLimiter};

use super::{BURST, DAY, TOKEN_EVERY, our_limiter, peer_quota};
use crate::Outcome;
use crate::cases::Cases;
use crate::report::Unit;
use crate::rounds::{interleave, nanos_each};

const ROUNDS: usize = 15;
const CALLS: usize = 60_000;

pub(super) trait PeerHasher: BuildHasher + Clone + Default + Send + Sync {}

impl<S: BuildHasher + Clone + Default + Send + Sync> PeerHasher for S {}

/// One way to set up our limiter. governor's is the same in every case.
#[derive(Clone, Copy)]
pub(super) struct Entrant {
    /// Ends the name of each case.
    pub(super) suffix: &'static str,
    pub(super) cpu_clock: bool,
    /// Admits every call of a case.
    pub(super) roomy: Quota,
    /// Admits one call a day.
    pub(super) tight: Quota,
}

impl Entrant {
    pub(super) fn unkeyed(self, cases: &mut Cases<'_>) -> Outcome {
        self.case(cases, "unkeyed", || self.one_budget())
    }

    fn one_budget(self) -> Outcome<[f64; 2]> {
        let ours = our_limiter(self.roomy, self.cpu_clock)?;
        let peer = governor::RateLimiter::direct(peer_quota(TOKEN_EVERY, BURST));
        let times = interleave(
            ROUNDS,
            [&mut || time(0..CALLS, true, |_| ours.try_acquire((), 1).is_ok()), &mut || {
                time(0..CALLS, true, |_| peer.check().is_ok())
            }],
        );
        Ok(times)
    }

    /// The cases with keys. `admits` asks our limiter about one of the million `keys`.
    pub(super) fn keyed<K: Clone + Eq + Hash + Send + Sync>(
        self,
        cases: &mut Cases<'_>,
        keys: &[K],
        admits: impl Fn(&RateLimiter, &K) -> bool + Sync,
    ) -> Outcome {
        self.keyed_beside(cases, keys, admits, RandomState::new())
    }

    /// The same, with a choice of governor's hasher in place of its default.
    pub(super) fn keyed_beside<K: Clone + Eq + Hash + Send + Sync>(
        self,
        cases: &mut Cases<'_>,
        keys: &[K],
        admits: impl Fn(&RateLimiter, &K) -> bool + Sync,
        hasher: impl PeerHasher,
    ) -> Outcome {
        self.case(cases, "keyed_10k", || self.known_keys(&keys[..10_000], &admits, hasher.clone()))?;
        self.case(cases, "keyed_1m", || self.known_keys(keys, &admits, hasher.clone()))?;
        self.case(cases, "hot_key_refused_2t", || self.hot_key(&keys[1], &admits, hasher))
    }

    fn known_keys<K: Clone + Eq + Hash>(
        self,
        keys: &[K],
        admits: impl Fn(&RateLimiter, &K) -> bool,
        hasher: impl PeerHasher,
    ) -> Outcome<[f64; 2]> {
        let ours = our_limiter(self.roomy, self.cpu_clock)?;
        let peer = governor::RateLimiter::dashmap_with_hasher(peer_quota(TOKEN_EVERY, BURST), hasher);
        // Filled in another order than they are asked in, or what a table allocates would be read in sequence.
        let mut shuffled: Vec<_> = keys.iter().collect();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        assert!(shuffled.iter().all(|&key| peer.check_key(key).is_ok()));
        assert!(shuffled.iter().all(|key| admits(&ours, key)));

        let (mut our_turns, mut peer_turns) = (keys.iter().cycle(), keys.iter().cycle());
        let times = interleave(
            ROUNDS,
            [&mut || time(&mut our_turns, true, |key| admits(&ours, key)), &mut || {
                time(&mut peer_turns, true, |key| peer.check_key(key).is_ok())
            }],
        );
        assert_eq!([ours.stats().keys, peer.len()], [keys.len(); 2], "both tables hold every key");
        Ok(times)
    }

    fn hot_key<K: Clone + Eq + Hash + Send + Sync>(
        self,
        key: &K,
        admits: impl Fn(&RateLimiter, &K) -> bool + Sync,
        hasher: impl PeerHasher,
    ) -> Outcome<[f64; 2]> {
        let ours = our_limiter(self.tight, self.cpu_clock)?;
        let peer = governor::RateLimiter::dashmap_with_hasher(peer_quota(DAY, NonZero::<u32>::MIN), hasher);
        assert!(admits(&ours, key) && peer.check_key(key).is_ok(), "the day's one call passes");
        let flood = || std::iter::repeat(key);
        Ok(interleave(
            ROUNDS,
            [&mut || on_two_threads(|| time(flood(), false, |key| admits(&ours, key))), &mut || {
                on_two_threads(|| time(flood(), false, |key| peer.check_key(key).is_ok()))
            }],
        ))
    }

    fn case(self, cases: &mut Cases<'_>, name: &str, measure: impl FnOnce() -> Outcome<[f64; 2]>) -> Outcome {
        cases.case(&format!("{name}{}", self.suffix), Unit::NANOS, measure)
    }
}

/// Nanoseconds for each decision of one round, all of which must come out as `expected`.
fn time<K>(keys: impl Iterator<Item = K>, expected: bool, admits: impl Fn(K) -> bool) -> f64 {
    nanos_each(CALLS, || {
        let as_expected = keys.take(CALLS).map(|key| admits(black_box(key))).filter(|&admitted| admitted == expected);
        assert_eq!(as_expected.count(), CALLS);
    })
}

/// The mean figure of two threads that start together.
fn on_two_threads(round: impl Fn() -> f64 + Sync) -> f64 {
    let start = Barrier::new(2);
    let run = || {
        start.wait();
        round()
    };
    thread::scope(|scope| {
        let other = scope.spawn(run);
        f64::midpoint(run(), other.join().expect("the other thread's round went as expected"))
    })
}
