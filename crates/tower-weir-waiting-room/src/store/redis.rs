//! The line on Redis. `line.lua` describes the arguments and the reply.

use std::sync::LazyLock;

use http::StatusCode;
use tower_weir::store::StoreError;
use tower_weir_redis::{Redis, Script};

use crate::clock::Moment;
use crate::line::{Grant, Order, Place, Reply, Report, Survey, View};
use crate::notice::Notice;

/// The `1` is the version of both the name and what it holds.
const PREFIX: &str = "weir:room:1:";

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("line.lua")));

/// A call whose reply is lost is not sent again, since it would give out its places twice.
pub(super) async fn exchange(redis: &Redis, room: &str, report: &Report) -> Result<Reply, StoreError> {
    let Report { rate, issued, called, newcomers, lease, .. } = *report;
    let opening = report.opening.map_or(0, |opening| opening.0);
    let counts = [opening, issued, called, newcomers, report.gives_places.into(), lease];
    let order = match &report.order {
        None => String::new(),
        Some(Order::Open) => "open".to_owned(),
        Some(Order::Close(notice)) => {
            serde_json::to_string(&(notice.status().as_u16(), notice.reason(), notice.message()))?
        }
    };
    let survey = report.survey.as_ref().map_or_else(Vec::new, |survey| numbers(survey, report.now));
    let (numbers, notice): (Vec<u64>, Option<String>) =
        redis.eval(&SCRIPT, &[format!("{PREFIX}{room}")], (rate, &counts[..], order, survey)).await?;

    let ([entered, passed, first_number, leased, is_crowded, issued], view) =
        numbers.split_first_chunk().map(|(counts, view)| (*counts, view)).ok_or("Redis gave too short a reply")?;
    let view = match *view {
        [front, cutoff, last_known, known, early_from, early_to] => Some(View {
            front: Place(front),
            cutoff: Place(cutoff),
            last_known: Place(last_known),
            known,
            issued,
            early: early_from..early_to,
            notice: notice.as_deref().map(read_notice).transpose()?,
        }),
        _ => None,
    };
    let grant = Grant { entered, passed, first_number: report.gives_places.then_some(first_number) };
    Ok(Reply { grant, leased, is_crowded: is_crowded == 1, issued, view })
}

fn numbers(Survey { weight, seen }: &Survey, now: Moment) -> Vec<u64> {
    let due_in = |due: &Moment| due.0.saturating_sub(now.0);
    let mut numbers = vec![*weight, seen.entered.len() as u64, seen.listed.len() as u64];
    numbers.extend(seen.entered.keys().map(|place| place.0));
    numbers.extend(seen.listed.iter().flat_map(|(place, due)| [place.0, due_in(due)]));
    numbers.extend(seen.unlisted.iter().flat_map(|(due, place)| [place.0, due_in(due)]));
    numbers
}

fn read_notice(text: &str) -> Result<Notice, StoreError> {
    let (status, reason, message): (u16, String, String) = serde_json::from_str(text)?;
    Ok(Notice::new(StatusCode::from_u16(status)?, reason, message))
}
