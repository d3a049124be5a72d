//! The table `waiting_room`.

use std::time::{Duration, SystemTime};

use tower_weir_policy::Policy;
use tower_weir_waiting_room::{LineStore, WaitingRoomLayer};
use weir_tests::room::{Visitor, arrive};

use crate::rig::{api, daily, describe, layer, layer_names, names, passes, serve, serve_with, status};

fn table(count: u64) -> String {
    format!("waiting_room.key = \"user\"\nwaiting_room.rate = {{ count = {count}, per = \"1s\" }}\n")
}

fn room_of(policy: &Policy) -> WaitingRoomLayer {
    WaitingRoomLayer::from_any(&layer(policy, "api.waiting_room")).expect("a room")
}

#[tokio::test(start_paused = true)]
async fn room_stands_outside_the_rate_limit_so_that_waiting_spends_no_quota() {
    let (policy, service) = serve(&format!("rate_limit = {{ {} }}\n{}", daily(5), table(1)));
    assert_eq!(layer_names(&policy), ["api.waiting_room", "api.rate_limit"]);

    assert_eq!(status(&service, &[("x-user", "ada")]).await, 200);
    assert_eq!(status(&service, &[("x-user", "bob")]).await, 503);
    assert_eq!(passes(&service, &[("x-user", "eve")]).await, 0);
    assert_eq!(layer(&policy, "api.rate_limit").stats().admitted, 1);
}

#[tokio::test(start_paused = true)]
async fn reload_changes_the_rate_and_keeps_the_line_and_the_passes() {
    let (policy, _) = serve(&table(1));
    let mut visitors = arrive(&[room_of(&policy)], 40).await;
    let place = visitors[39].1.position();

    policy.reload(&api(&table(2))).unwrap();
    let room = room_of(&policy);
    assert_eq!(room.room_stats().rate, 2.0);
    assert!(visitors[0].0.ask(&room).await.is_in());
    assert_eq!(visitors[39].0.ask(&room).await.position(), place);
}

#[tokio::test(start_paused = true)]
async fn setup_gives_two_instances_one_secret_and_one_line() {
    let store = LineStore::in_memory();
    let names = names().room_setup("fleet", move |room| room.secret("a secret that tests share").store(store.clone()));
    let lines = format!("{}waiting_room.setup = \"fleet\"", table(1));
    let [(one, _), (other, _)] = [(); 2].map(|()| serve_with(names.clone(), &lines));

    let mut ada = Visitor::new("ada");
    assert!(ada.ask(&room_of(&one)).await.is_in());
    assert!(!Visitor::new("bob").ask(&room_of(&other)).await.is_in());
    assert!(ada.ask(&room_of(&other)).await.is_in());
}

#[tokio::test(start_paused = true)]
async fn opening_time_may_be_given_in_any_zone() {
    let opening = SystemTime::now() + Duration::from_secs(600);
    for (east, zone) in [(0, "Z"), (330, "+05:30"), (-480, "-08:00")] {
        let shift = Duration::from_secs(60 * i64::unsigned_abs(east));
        let local = humantime::format_rfc3339_seconds(if east < 0 { opening - shift } else { opening + shift });
        let date = local.to_string().replace('Z', zone);
        let (policy, _) = serve(&format!("{}waiting_room.opens_at = {date}", table(1000)));

        let wait = Visitor::new("ada").ask(&room_of(&policy)).await.json()["estimated_wait_seconds"].as_u64().unwrap();
        assert!((540..=602).contains(&wait), "{date}: {wait} s");
    }
}

#[test]
fn description_names_the_room_and_each_setting() {
    let lines = "pressure = \"dial\"\npass_time = \"2m\"\nskip_from = \"high\"\nopens_at = 2030-01-31 09:00+01:00";
    let lines: String = lines.lines().map(|line| format!("waiting_room.{line}\n")).collect();
    let description = describe(api(&(table(200) + &lines))).unwrap();
    for phrase in [
        "waiting room \"api.waiting_room\"",
        "lets in 200 per 1 second",
        "under pressure from \"dial\"",
        "a pass for 2 minutes",
        "high priority and above skip",
        "opens at 2030-01-31T09:00+01:00",
    ] {
        assert!(description.contains(phrase), "{phrase} is not in {description}");
    }
}

#[test]
fn faults_name_their_line_and_cause_and_never_a_secret() {
    for (line, cause) in [
        ("secret = \"hunter2\"", "PolicyBuilder::room_setup"),
        ("store = \"shelf\"", "PolicyBuilder::room_setup"),
        ("setup = \"fleet\"", "which code has not registered"),
        ("place_time = \"5s\"", "at least 60s"),
        ("opens_at = 2030-01-31T09:00:00", "with its zone"),
        ("count = 5", "it belongs in \"rate\""),
    ] {
        let error = describe(api(&format!("{}waiting_room.{line}", table(1)))).unwrap_err();
        assert_eq!(error.line(), Some(5), "{error}");
        assert!(error.to_string().contains(cause) && !error.to_string().contains("hunter2"), "{error}");
    }
    let keyless = describe(api("waiting_room.rate = { count = 1, per = \"1s\" }")).unwrap_err();
    assert!(keyless.to_string().contains("say who a visitor is"), "{keyless}");
}
