//! The table `waiting_room`.

use tower_weir_waiting_room::{WaitingRoomBuilder as B, WaitingRoomLayer};

use super::common::{PRIORITIES, Site, WHEN_KEY_MISSING};
use super::queues::rate;
use super::shapes::RATE;
use crate::document::Described;
use crate::error::Problem;
use crate::registry::registered;
use crate::syntax::{choice, date, duration};

/// Settings that a file must not hold, or cannot.
const ONLY_IN_CODE: [&str; 4] = ["secret", "also_accept", "store", "page"];

pub(super) fn make(site: &Site<'_>) -> Result<Described, Problem> {
    if let Some(stray) = ONLY_IN_CODE.into_iter().find_map(|key| site.field(key).value) {
        let mend = "set it in a closure that you give to PolicyBuilder::room_setup, and name that in \"setup\"";
        return Err(stray.problem(format_args!("a room's {} is not set in the file; {mend}", stray.key)));
    }
    let setup = site.field("setup").optional(registered(&site.registry.room_setups, "room_setup"))?;
    // It goes first, so that what the file says wins.
    let builder = setup.iter().fold(WaitingRoomLayer::builder(), |builder, (setup, _)| setup(builder));
    let mut settings = site.settings(builder, "gives a place to each {}").allow("setup");
    if let Some((_, name)) = setup {
        settings = settings.note(&format!("takes its secret, store and page from {name}"));
    }
    let settings = settings
        .require(site.field("rate").needed(RATE).map(drop))
        .set("rate", rate, |builder, (count, period)| builder.rate(count, period), "lets in {}")
        .each("pressure", |value| site.pressures.read(value), B::pressure, "lets fewer in under pressure from {}")
        .set("opens_at", date, B::opens_at, "opens at {}, with those who came early in random order")
        .set("pass_time", duration, B::pass_time, "gives a pass for {}")
        .set("place_time", duration, B::place_time, "keeps an absent visitor's place for {}")
        .set("skip_from", choice(PRIORITIES), B::skip_from, "lets {} priority and above skip the line")
        .set(
            "priority",
            registered(&site.registry.priorities, "priority"),
            |builder, priority| builder.priority(move |head| priority(head)),
            "takes priorities from {}",
        )
        .flag("secure_cookie", B::secure_cookie, "sends its cookie only over HTTPS")
        .set("when_key_missing", choice(WHEN_KEY_MISSING), B::when_key_missing, "{}")
        .set(
            "rate_when_store_down",
            rate,
            |builder, (count, period)| builder.rate_when_store_down(count, period),
            "lets in {} at each instance while its store is down",
        );
    site.make(settings, "lets visitors in first come, first served")
}
