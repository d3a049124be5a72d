//! What a reader must know to trust the figures.

use super::needs::{METERED, Needs};
use super::roster::MAX_CALLERS;
use crate::field::{FieldId, Meaning};
use crate::log::Summary;
use crate::report::LayerReport;
use crate::words::{counted, number, printable};

pub(super) fn notes(needs: &Needs, log: &Summary, layers: &[LayerReport], has_left_callers_out: bool) -> Vec<String> {
    let mut notes = vec![
        "A replay cannot know how refused clients would retry. Each line is sent once, at its own time.".to_owned(),
        "All the requests reach one instance. In a fleet, each instance has its own limits, unless they are in a store.".to_owned(),
    ];
    let mut note = |applies: bool, text: String| notes.extend(applies.then_some(text));
    let lacks_durations = |layer: &&LayerReport| layer.caveat.as_ref().is_some_and(|it| it.contains("no durations"));
    let names: Vec<_> = layers.iter().filter(lacks_durations).map(|layer| layer.name.as_str()).collect();
    note(
        !names.is_empty(),
        format!(
            "Without durations, the replay could not rehearse {} in full. If a column has them, add --field \
         duration=COLUMN. The columns are: {}.",
            names.join(", "),
            log.column_list
        ),
    );
    let timed = log.with_value[FieldId::DURATION.0];
    note(
        timed > 0,
        format!(
            "The durations in the column {} average {:.3} ms.{}",
            log.columns_read[FieldId::DURATION.0].as_deref().unwrap_or_default(),
            1000.0 * log.busy_seconds / timed.max(1) as f64,
            if log.moved_back > 0 { " Each request arrives one duration before the time on its line." } else { "" }
        ),
    );
    note(
        log.has_whole_seconds(),
        "The log has whole seconds, so each caller's requests are spread over their second.".into(),
    );
    note(log.zoneless_times > 0, "Times without a zone are taken to be in UTC.".into());
    note(
        has_left_callers_out,
        format!("Only the first {} callers are counted one by one.", number(MAX_CALLERS as u64)),
    );
    notes.extend(needs.with_ids().filter_map(|(id, _)| about_field(id, needs, log)));
    notes.extend(needs.unused.iter().map(|name| format!("The stack has no use for --field {name}.")));
    notes.iter().map(|note| printable(note)).collect()
}

fn about_field(id: FieldId, needs: &Needs, log: &Summary) -> Option<String> {
    let (field, lacking) = (&needs.fields[id.0], log.requests - log.with_value[id.0]);
    let name = &field.name;
    let is_absent = log.columns_read[id.0].is_none();
    let effect = match &field.meaning {
        Meaning::Route if log.columns_read[id.0].as_deref() != Some("route") && field.column.is_none() => {
            return Some(
                "Each path counts as a route of its own. A server counts by template, such as /users/{id}.".into(),
            );
        }
        _ if lacking == 0 => return None,
        Meaning::Duration if !is_absent => "they take no time",
        Meaning::Cost if name == METERED => "they cost their estimate",
        Meaning::Cost => "they cost 1, or their estimate",
        Meaning::Priority => "they have normal priority",
        Meaning::Plan => "they are on the default plan",
        Meaning::Deadline => "they have no deadline",
        Meaning::Condition if is_absent => "it is false for all",
        Meaning::Header(_) | Meaning::Bearer | Meaning::Key => "they are sent without it",
        _ => return None,
    };
    let mend = if is_absent && field.column.is_none() {
        format!(" If a column has it, add --field {name}=COLUMN.")
    } else {
        String::new()
    };
    Some(format!("The log has no {name:?} for {}, so {effect}.{mend}", counted(lacking, "request")))
}
