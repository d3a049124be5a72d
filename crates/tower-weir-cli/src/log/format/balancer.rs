//! The access logs of AWS's Application and Classic Load Balancers.

use super::tokens::{CUT_SHORT, Tokens, split_request};
use crate::log::row::Row;

/// AWS's own names, and then the parts of `request`. A Classic Load Balancer writes from `time` to `ssl_protocol`.
#[rustfmt::skip]
pub(in crate::log) const COLUMNS: [&str; 33] = [
    "type", "time", "elb", "client:port", "target:port", "request_processing_time", "target_processing_time",
    "response_processing_time", "elb_status_code", "target_status_code", "received_bytes", "sent_bytes", "request",
    "user_agent", "ssl_cipher", "ssl_protocol", "target_group_arn", "trace_id", "domain_name", "chosen_cert_arn",
    "matched_rule_priority", "request_creation_time", "actions_executed", "redirect_url", "error_reason",
    "target:port_list", "target_status_code_list", "classification", "classification_reason", "conn_trace_id",
    "method", "host", "path",
];
const REQUEST: usize = 12;
const METHOD: usize = 30;
const TYPES: [&[u8]; 6] = [b"http", b"https", b"h2", b"grpcs", b"ws", b"wss"];

/// The column that the line starts with, if it has this format's look.
pub(in crate::log) fn first_column(line: &[u8]) -> Option<usize> {
    let is_time = |word: &[u8]| word.len() == 27 && word[10] == b'T' && word.ends_with(b"Z");
    let mut words = line.split(|byte| *byte == b' ');
    match words.next()? {
        first if is_time(first) => Some(1),
        first => (TYPES.contains(&first) && words.next()?.get(10) == Some(&b'T')).then_some(0),
    }
}

pub(in crate::log) fn split(line: &[u8], row: &mut Row) -> Result<(), &'static str> {
    row.start(line);
    let mut tokens = Tokens { line, at: 0 };
    // AWS adds fields at the end from time to time.
    for column in first_column(line).ok_or(CUT_SHORT)?..METHOD {
        let Some(token) = tokens.next()? else { return if column > REQUEST { Ok(()) } else { Err(CUT_SHORT) } };
        if column == REQUEST {
            (METHOD..).zip(split_request(line, token.value.clone())).for_each(|(column, cell)| row.set(column, cell));
        }
        row.set(column, token.value);
    }
    Ok(())
}
