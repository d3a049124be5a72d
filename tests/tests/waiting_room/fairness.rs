//! Who gets in, and how fast.

use std::time::{Duration, SystemTime};

use tokio::runtime::Builder;
use tokio::time::sleep;
use tower_weir::{Enforcement, Priority};
use weir_tests::room::{Visitor, arrive, room};
use weir_tests::{Dial, MILLISECOND, SECOND};

use crate::crowd::{self, Habit, fleet};

#[tokio::test(start_paused = true)]
async fn places_are_given_in_order_across_instances() {
    for instances in [1, 3] {
        let visitors = arrive(&fleet(instances, || room(1)), 200).await;
        assert!(visitors[0].1.is_in());
        assert_eq!(visitors[1..].iter().map(|(_, heard)| heard.position()).collect::<Vec<_>>(), Vec::from_iter(1..200));
    }
}

/// Half of the line leaves, in one of five patterns, and a few of the rest hammer.
#[tokio::test(start_paused = true)]
async fn line_keeps_its_rate_and_order_whoever_leaves() {
    for seed in 0..15 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (rate, instances) =
            ([random.usize(2..10), random.usize(10..64), random.usize(65..130)][seed as usize % 3], random.usize(1..5));
        let (seconds, spread) = (random.usize(15..25), random.u32(0..2000) * MILLISECOND);
        let count = 2 * rate * (seconds + 5);
        let members: Vec<_> = (0..count)
            .map(|who| {
                let leaves = match seed % 5 {
                    0 => who < count / 2,
                    1 => who % 2 == 0,
                    2 => (count / 8..count * 5 / 8).contains(&who),
                    3 => who / (3 * rate) % 2 == 0,
                    _ => random.bool(),
                };
                let stays = if random.u8(..20) == 0 { Habit::Impatient } else { Habit::Patient };
                (spread * who as u32 / count as u32, if leaves { Habit::Leaves } else { stays })
            })
            .collect();
        let rooms = fleet(instances, || room(rate as u64));
        let entered = crowd::run(&rooms, &members, seconds as u32 * SECOND, &mut random).await;

        let case = format!("seed {seed}: {} in {seconds} s at {rate}, on {instances}", entered.len());
        // Those who stay may take two seconds to arrive.
        assert!(entered.len() * 10 >= rate * (seconds - 2) * 9, "{case}");
        for (before, (_, when)) in entered.iter().enumerate() {
            let burst = rate + instances * rate.div_ceil(10);
            assert!(before as f64 <= burst as f64 + rate as f64 * when.as_secs_f64(), "{case}: {before} by {when:?}");
        }
        // Those who come within one step reach their instances in any order.
        let slack =
            2 * rate + if instances == 1 { 0 } else { count.min(count * 20 / (spread.as_millis() as usize + 1)) };
        let stayers: Vec<_> = (0..count).filter(|who| members[*who].1 != Habit::Leaves).collect();
        let turns = entered.iter().filter_map(|(who, _)| stayers.binary_search(who).ok());
        let lead = turns.enumerate().map(|(entry, turn)| turn.saturating_sub(entry)).max().unwrap();
        assert!(lead <= slack, "{case}: someone overtook {lead}");
    }
}

/// Threads, like instances, can bring the line their readings of the time out of order.
#[test]
fn clocks_that_differ_do_not_raise_the_rate() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (rate, instances, lead) = (random.u64(20..60), random.usize(2..5), random.u32(30..60) * MILLISECOND);
        // A room starts from the real time, so one that is built later stays ahead while tokio's time is paused.
        let later_room = || {
            std::thread::sleep(lead);
            room(rate)
        };
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let entered = runtime.block_on(async {
            let members = vec![(Duration::ZERO, Habit::Patient); 25 * rate as usize];
            crowd::run(&fleet(instances, later_room), &members, 20 * SECOND, &mut random).await.len() as u64
        });
        assert!((18 * rate..=22 * rate).contains(&entered), "{entered} in 20 s at {rate}, on {instances}");
    }
}

/// The line waits for each bot's first poll, so the people fall up to 30 s behind. From then on it has its whole rate.
#[tokio::test(start_paused = true)]
async fn flood_of_bots_without_cookies_does_not_stall_the_people_among_them() {
    for (instances, bots_each) in [(1, 30), (3, 10)] {
        let (rate, every) = (5, bots_each + 1);
        let habit = |who: u32| if who.is_multiple_of(every) { Habit::Patient } else { Habit::Leaves };
        let members: Vec<_> =
            (0..90 * 2 * rate * every).map(|who| (SECOND * who / (2 * rate * every), habit(who))).collect();
        let rooms = fleet(instances, || room(rate.into()));
        let entered = crowd::run(&rooms, &members, 90 * SECOND, &mut fastrand::Rng::with_seed(1)).await;
        let people = entered.iter().filter(|(who, when)| members[*who].1 == Habit::Patient && *when >= 60 * SECOND);
        assert!(people.clone().count() as u32 >= 30 * rate * 9 / 10, "{} on {instances}", people.count());
    }
}

#[tokio::test(start_paused = true)]
async fn line_ends_when_the_crowd_does_though_visitors_keep_coming() {
    for (instances, rate) in [(1, 20), (4, 20), (4, 150)] {
        let trickle = (0..30 * rate * 7 / 10).map(|who| SECOND * who * 10 / (rate * 7));
        let members: Vec<_> =
            (0..4 * rate).map(|_| Duration::ZERO).chain(trickle).map(|when| (when, Habit::Patient)).collect();
        let rooms = fleet(instances, || room(rate.into()));
        let entered = crowd::run(&rooms, &members, 40 * SECOND, &mut fastrand::Rng::with_seed(2)).await;
        assert_eq!(entered.len(), members.len());
        let delayed =
            entered.iter().filter(|(who, when)| members[*who].0 > 20 * SECOND && *when > members[*who].0 + SECOND / 2);
        assert_eq!((delayed.count(), rooms[0].room_stats().waiting), (0, 0), "{rate} on {instances}");
    }
}

#[tokio::test(start_paused = true)]
async fn visitors_under_the_rate_pass_without_waiting_for_the_store() {
    let rooms = fleet(2, || room(1000));
    arrive(&rooms, 2).await;
    for number in 0..2000 {
        sleep(2 * MILLISECOND).await;
        assert!(Visitor::new(number).ask(&rooms[number % 2]).await.is_in());
    }
    let (stats, calls) = (rooms[0].stats(), rooms[0].room_stats().store_calls);
    assert!(stats.waited == 1 && calls <= 45, "{} waited, and there were {calls} calls", stats.waited);
}

#[tokio::test(start_paused = true)]
async fn those_who_come_back_late_keep_their_places_and_the_rate_holds() {
    let rooms = fleet(1, || room(5));
    let mut visitors = arrive(&rooms, 100).await.split_off(5);
    sleep(120 * SECOND).await;
    let mut entered = Vec::new();
    for _ in 0..3 {
        for (number, (visitor, _)) in visitors.iter_mut().enumerate().skip(entered.len()) {
            entered.extend(visitor.ask(&rooms[0]).await.is_in().then_some(number));
        }
        sleep(SECOND).await;
    }
    assert_eq!(entered, Vec::from_iter(0..15));
}

#[tokio::test(start_paused = true)]
async fn early_visitors_are_shuffled_and_go_ahead_of_all_who_come_later() {
    for instances in [1, 3] {
        let opening = SystemTime::now()
            + tokio::time::Instant::now().into_std().saturating_duration_since(std::time::Instant::now())
            + 30 * SECOND;
        let rooms = fleet(instances, || room(20).opens_at(opening));
        let arrival = |who: u32| if who < 300 { 50 * MILLISECOND * who } else { 30 * SECOND + MILLISECOND * who };
        let members: Vec<_> = (0..400).map(|who| (arrival(who), Habit::Patient)).collect();
        let entered = crowd::run(&rooms, &members, 60 * SECOND, &mut fastrand::Rng::with_seed(3)).await;

        assert_eq!(entered.len(), 400);
        assert!(entered[0].1 >= 29 * SECOND + 900 * MILLISECOND);
        assert!(entered[..260].iter().all(|(who, _)| *who < 300) && entered[340..].iter().all(|(who, _)| *who >= 300));
        let from_second_half = entered[..150].iter().filter(|(who, _)| *who >= 150).count();
        assert!((45..=105).contains(&from_second_half), "{from_second_half}");
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_cookie_does_not_draw_again() {
    let rooms = fleet(1, || room(20).opens_at(SystemTime::now() + 3600 * SECOND));
    arrive(&rooms, 1000).await;
    sleep(SECOND).await;
    let first = Visitor::new("lucky").ask(&rooms[0]).await.position();
    for _ in 0..10 {
        assert_eq!(Visitor::new("lucky").ask(&rooms[0]).await.position(), first);
    }
}

#[tokio::test(start_paused = true)]
async fn pressure_slows_the_room_until_it_passes() {
    for (instances, level, share) in [(1, 0.7, 1.0), (1, 1.025, 0.55), (3, 1.025, 0.55), (3, 2.0, 0.1)] {
        let dial = Dial::default();
        dial.set(level);
        let rooms = fleet(instances, || room(20).pressure(dial.pressure()));
        let (members, mut random) = (vec![(Duration::ZERO, Habit::Patient); 1000], fastrand::Rng::with_seed(4));
        let relieve = async {
            sleep(20 * SECOND).await;
            let rate = rooms[0].room_stats().rate;
            dial.set(0.0);
            rate
        };
        let (entered, rate) = tokio::join!(crowd::run(&rooms, &members, 43 * SECOND, &mut random), relieve);
        let within = |from: u32| {
            entered.iter().filter(|(_, when)| (from * SECOND..(from + 18) * SECOND).contains(when)).count() as f64
        };
        assert!((rate - 20.0 * share).abs() < 0.01, "{rate}");
        assert!((within(2) / (360.0 * share) - 1.0).abs() <= 0.1, "{} at {level}", within(2));
        assert!((within(25) / 360.0 - 1.0).abs() <= 0.1, "{} after {level}", within(25));
    }
}

#[tokio::test(start_paused = true)]
async fn chosen_priorities_skip_the_line() {
    let classify = |head: &tower_weir::Head<'_>| {
        if head.headers().contains_key("x-vip") { Priority::HIGH } else { Priority::NORMAL }
    };
    let rooms = fleet(1, || room(1).priority(classify).skip_from(Priority::HIGH));
    arrive(&rooms, 50).await;
    assert!(Visitor::new("vip").ask_with(&rooms[0], &[("x-vip", "")]).await.is_in());
    assert_eq!(Visitor::new("ordinary").ask(&rooms[0]).await.position(), 50);
}

#[tokio::test(start_paused = true)]
async fn shadow_counts_those_over_the_rate_and_forms_no_line() {
    for instances in [1, 2] {
        let rooms = fleet(instances, || room(10).enforcement(Enforcement::Shadow));
        assert!(arrive(&rooms, 30).await.iter().all(|(_, heard)| heard.is_in()));
        assert_eq!(rooms.iter().map(|room| room.stats().would_refuse).sum::<u64>(), 20);
        assert_eq!((rooms[0].room_stats().waiting, rooms[0].stats().refused), (0, 0));
    }
}
