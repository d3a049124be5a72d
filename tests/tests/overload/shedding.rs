use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use http::{Request, Response};
use tokio::time::sleep;
use tower::{Layer, service_fn};
use tower_weir::priority_shed::PriorityShedBuilder;
use tower_weir::{CircuitBreakerLayer, ConcurrencyLimitLayer, Enforcement, Priority, PriorityShedLayer, key};
use weir_tests::{Backend, Dial, MILLISECOND, SECOND, get, send, text};

use crate::crowd::{Fate, Served, all, from, ranked, share_served, taking, traffic, with};

const PRIORITIES: [Priority; 5] =
    [Priority::BACKGROUND, Priority::LOW, Priority::NORMAL, Priority::HIGH, Priority::CRITICAL];

fn shedder_on(dial: &Dial) -> PriorityShedBuilder {
    PriorityShedLayer::builder().pressure(dial.pressure())
}

async fn hold(dial: &Dial, level: f64, time: Duration) {
    dial.set(level);
    sleep(time).await;
}

/// The percentage of each priority that is served now.
async fn percent_served(service: &impl Served) -> Vec<u32> {
    let mut percents = Vec::new();
    for priority in PRIORITIES {
        let fates = all((0..200).map(|_| service.fate(with(get(&[]), priority)))).await;
        percents.push((share_served(&fates) * 20.0).round() as u32 * 5);
    }
    percents
}

/// 20 workers of 50 ms, which serve 400 a second, behind a shedder.
fn shop(shedder: PriorityShedBuilder) -> (impl Served, ConcurrencyLimitLayer) {
    let workers = ConcurrencyLimitLayer::builder().limit(20).queue(1000, 200 * MILLISECOND).build().unwrap();
    (shedder.pressure(workers.pressure()).build().unwrap().layer(workers.layer(Backend::default())), workers)
}

fn served_a_second<T>(fates: &[(T, Fate)], seconds: u32, which: impl Fn(&T) -> bool) -> f64 {
    fates.iter().filter(|(label, (reason, _))| which(label) && reason.is_none()).count() as f64 / f64::from(seconds)
}

#[tokio::test(start_paused = true)]
async fn the_lowest_priority_goes_first_as_pressure_rises_and_returns_last() {
    let dial = Dial::default();
    let service = shedder_on(&dial).build().unwrap().layer(Backend::default());
    for (level, expected) in [
        (0.82, [100, 100, 100, 100, 100]),
        (0.86, [0, 50, 100, 100, 100]),
        (0.94, [0, 0, 25, 100, 100]),
        (1.0, [0, 0, 0, 100, 100]),
        (f64::INFINITY, [0, 0, 0, 0, 100]),
        // The same pressure as at first, but shedding has not stopped yet.
        (0.82, [50, 100, 100, 100, 100]),
        (f64::NAN, [100, 100, 100, 100, 100]),
    ] {
        hold(&dial, level, 10 * SECOND).await;
        assert_eq!(percent_served(&service).await, expected, "at {level}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_priority_is_written_for_inner_layers_and_never_read_from_a_header() {
    let layer = shedder_on(&Dial::default()).classify(|head| match head.uri().path() {
        "/checkout" => Priority::HIGH,
        _ => Priority::NORMAL,
    });
    let service = layer.build().unwrap().layer(service_fn(|request: Request<()>| async move {
        Ok::<_, Infallible>(Response::new(format!("{:?}", request.extensions().get::<Priority>())))
    }));
    let seen = async |request| text(send(&service, request).await.unwrap()).await;
    assert_eq!(seen(Request::get("/checkout").body(()).unwrap()).await, "Some(HIGH)");
    assert_eq!(seen(get(&[("priority", "critical"), ("x-priority", "critical")])).await, "None");
    assert_eq!(seen(with(get(&[]), Priority::LOW)).await, "None");
}

#[tokio::test(start_paused = true)]
async fn a_shadow_counts_what_it_would_shed_and_still_ranks_the_queue() {
    let (dial, workers) =
        (Dial::default(), ConcurrencyLimitLayer::builder().limit(1).queue(9, SECOND).build().unwrap());
    let classify = |head: &tower_weir::Head<'_>| {
        if head.headers().contains_key("x-user") { Priority::LOW } else { Priority::NORMAL }
    };
    let shedder = shedder_on(&dial).classify(classify).enforcement(Enforcement::Shadow).build().unwrap();
    let service = shedder.layer(workers.layer(Backend::default()));
    hold(&dial, 2.0, SECOND).await;
    let fates = all([taking(10), from("a", taking(10)), taking(10)].map(|request| service.fate(request))).await;
    assert_eq!(fates, [10, 30, 20].map(crate::crowd::served));
    assert_eq!((shedder.stats().would_refuse, shedder.stats().refused), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_healthy_load_that_often_fills_every_slot_is_not_shed() {
    let (service, workers) = shop(PriorityShedLayer::builder());
    let fates = traffic(&service, 280.0, 30 * SECOND, |_, _| ((), ranked(Priority::BACKGROUND, 50))).await;
    assert!(workers.stats().waited > 300);
    assert!(share_served(fates.iter().map(|(_, fate)| fate)) > 0.995);
}

#[tokio::test(start_paused = true)]
async fn overload_wastes_no_capacity_serves_every_vip_and_does_not_swing() {
    let (service, workers) = shop(PriorityShedLayer::builder());
    let fates = traffic(&service, 1200.0, 12 * SECOND, |at, random| {
        let priority = if random.u8(..10) == 0 { Priority::HIGH } else { Priority::NORMAL };
        ((at.as_millis() / 500, priority), ranked(priority, 50))
    })
    .await;
    let vips = fates.iter().filter(|((_, priority), _)| *priority == Priority::HIGH);
    assert_eq!(share_served(vips.map(|(_, fate)| fate)), 1.0);
    for half_second in 2..24 {
        let served = served_a_second(&fates, 1, |(when, _)| *when == half_second);
        assert!((180.0..=220.0).contains(&served), "{served} of 200 in half-second {half_second}");
    }
    assert!(served_a_second(&fates, 12, |_| true) > 398.0);
    let refused = fates.iter().filter(|(_, (reason, _))| reason.is_some()).count() as u64;
    assert!(workers.stats().refused < refused / 20, "the shedder does nearly all the refusing, and at once");
}

#[tokio::test(start_paused = true)]
async fn with_a_user_key_far_more_users_finish_all_their_steps() {
    let finishers = async |shedder| {
        let (service, _) = shop(shedder);
        let mut sent = 0;
        // Each user takes five steps, a second apart.
        let fates = traffic(&service, 1000.0, 20 * SECOND, |_, _| {
            let user = sent / 5000 * 1000 + sent % 1000;
            sent += 1;
            (user, from(user, taking(50)))
        });
        let mut steps_served: HashMap<u32, u32> = HashMap::new();
        for (user, (reason, _)) in fates.await.into_iter().filter(|(user, _)| (1000..3000).contains(user)) {
            *steps_served.entry(user).or_default() += u32::from(reason.is_none());
        }
        steps_served.values().filter(|steps| **steps == 5).count()
    };
    // Of 2,000 users, there is room for 800. At random, 1% of them would finish.
    let keyed = finishers(PriorityShedLayer::builder().key(key::header("x-user"))).await;
    assert!(keyed > 300, "{keyed}");
    assert!(finishers(PriorityShedLayer::builder()).await < 100);
}

#[tokio::test(start_paused = true)]
async fn the_served_users_change_slowly_and_each_has_a_turn() {
    let dial = Dial::default();
    let shedder = shedder_on(&dial).key(key::header("x-user")).rotation(100 * SECOND);
    let service = shedder.build().unwrap().layer(Backend::default());
    hold(&dial, 0.94, 10 * SECOND).await;
    let mut rounds: Vec<HashSet<usize>> = Vec::new();
    for _ in 0..20 {
        let fates = all((0..1000).map(|user| service.fate(from(user, get(&[]))))).await;
        rounds.push((0..1000).filter(|&user| fates[user].0.is_none()).collect());
        sleep(5 * SECOND).await;
    }
    assert!(rounds.iter().all(|served| (190..=310).contains(&served.len())));
    assert!(rounds.windows(2).all(|pair| pair[0].intersection(&pair[1]).count() * 10 > pair[0].len() * 6));
    assert_eq!(rounds.into_iter().flatten().collect::<HashSet<_>>().len(), 1000);
}

#[tokio::test(start_paused = true)]
async fn a_guaranteed_share_keeps_a_low_priority_from_starving() {
    let low_served = async |shedder, flood| {
        let fates = traffic(&shop(shedder).0, 1200.0, 10 * SECOND, |at, random| {
            let priority = if random.u8(..4) == 0 { Priority::LOW } else { flood };
            ((at >= 2 * SECOND, priority), ranked(priority, 50))
        })
        .await;
        served_a_second(&fates, 8, |label| *label == (true, Priority::LOW))
    };
    for flood in [Priority::NORMAL, Priority::HIGH] {
        assert!(low_served(PriorityShedLayer::builder(), flood).await < 8.0);
        let guaranteed = low_served(PriorityShedLayer::builder().guarantee(Priority::LOW, 0.1), flood).await;
        assert!((38.0..=48.0).contains(&guaranteed), "{guaranteed} of 400 a second beside {flood:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_does_not_get_its_own_probes_shed() {
    let breaker = CircuitBreakerLayer::builder().minimum_calls(5).open_for(5 * SECOND).build().unwrap();
    let shedder = PriorityShedLayer::builder().pressure(breaker.pressure()).build().unwrap();
    let service = shedder.layer(breaker.layer(Backend::default()));
    all([(); 5].map(|()| service.fate(get(&[("x-status", "500")])))).await;
    let fates = traffic(&service, 50.0, 7 * SECOND, |at, _| (at.as_secs(), taking(1))).await;
    let served_in = |second| share_served(fates.iter().filter(|(at, _)| *at == second).map(|(_, fate)| fate));
    assert!(shedder.stats().refused > 100);
    assert_eq!((served_in(4), served_in(6)), (0.0, 1.0));
}

#[test]
fn wrong_settings_name_the_mend() {
    let shedder = || shedder_on(&Dial::default());
    let errors = [
        PriorityShedLayer::builder().build(),
        shedder().rotation(Duration::ZERO).build(),
        shedder().guarantee(Priority::LOW, f64::NAN).build(),
        shedder().guarantee(Priority::LOW, 0.5).guarantee(Priority::NORMAL, 0.5).build(),
    ];
    assert_eq!(errors.map(|error| error.unwrap_err().setting()), ["pressure", "rotation", "guarantee", "guarantee"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_shed_is_counted_by_priority_and_apart_from_shadow() {
    let dial = Dial::default();
    let shedder = shedder_on(&dial).build().unwrap();
    let service = shedder.layer(Backend::default());
    hold(&dial, 1.0, 10 * SECOND).await;
    percent_served(&service).await;
    shedder.set_enforcement(Enforcement::Shadow);
    service.fate(with(get(&[]), Priority::LOW)).await.unwrap();
    assert_eq!(PRIORITIES.map(|priority| shedder.stats().shed_at(priority)), [200, 200, 200, 0, 0]);
    assert_eq!(PRIORITIES.map(|priority| shedder.stats().would_shed_at(priority)), [0, 1, 0, 0, 0]);
}

#[test]
fn combined_pressure_tells_its_parts() {
    let [dial, other] = [Dial::default().pressure(), Dial::default().pressure()];
    let both =
        dial.clone().max(tower_weir::connections::ConnectionLimit::builder().limit(4).build().unwrap().pressure());
    let parts = Vec::from_iter(both.parts());
    assert_eq!([both.name(), parts[0].name(), parts[1].name()], [None, None, Some("connections")]);
    assert_eq!([both.includes(&dial), both.includes(&other), dial.includes(&both)], [true, false, false]);
}
