//! The common and combined formats of nginx and Apache, with any further fields at the end.

use std::net::IpAddr;

use super::tokens::{CUT_SHORT, Tokens, split_request};
use crate::log::row::{Columns, Row};

/// Every line has these, in this order.
pub(in crate::log) const COLUMNS: [&str; 7] =
    ["remote_addr", "ident", "remote_user", "time", "request", "status", "bytes"];
const TIME: usize = 3;
const REQUEST: usize = 4;
const STATUS: usize = 5;
const BYTES: usize = 6;
const MAX_EXTRAS: usize = 64;

/// Remembers the columns that only some logs have, since looking up a name for each line would be slow.
#[derive(Default)]
pub(in crate::log) struct Splitter {
    named: [Option<usize>; NAMED.len()],
    extras: Vec<Option<usize>>,
}

const NAMED: [&str; 6] = ["referer", "user_agent", "method", "path", "host", "x_forwarded_for"];
const METHOD: usize = 2;
const PATH: usize = 3;
const HOST: usize = 4;
const FORWARDED_FOR: usize = 5;

/// Where the time starts and ends, if the line has this format's look.
pub(in crate::log) fn time_in(line: &[u8]) -> Option<(usize, usize)> {
    let open = memchr::memchr_iter(b'[', line).find(|at| *at > 0 && line[at - 1] == b' ')?;
    let close = open + memchr::memchr(b']', &line[open..])?;
    line[close..].starts_with(b"] \"").then_some((open + 1, close))
}

impl Splitter {
    pub(in crate::log) fn split(
        &mut self,
        line: &[u8],
        columns: &mut Columns,
        row: &mut Row,
    ) -> Result<(), &'static str> {
        let (start, end) = time_in(line).ok_or(CUT_SHORT)?;
        row.start(line);
        row.set(TIME, start..end);
        let host = client(&line[..start - 2], row)?;

        let mut tokens = Tokens { line, at: end + 1 };
        let request = tokens.next()?.ok_or(CUT_SHORT)?.value;
        row.set(REQUEST, request.clone());
        for column in [STATUS, BYTES] {
            row.set(column, tokens.next()?.ok_or(CUT_SHORT)?.value);
        }
        let mut set_named = |which: usize, cell, columns: &mut Columns, row: &mut Row| {
            self.named[which] = self.named[which].or_else(|| columns.place(NAMED[which].as_bytes()));
            self.named[which].into_iter().for_each(|column| row.set(column, Clone::clone(&cell)));
        };
        let (mut headers, mut extras) = (0, 0);
        while let Some(token) = tokens.next_extra()?.filter(|_| extras < MAX_EXTRAS) {
            if token.is_quoted && token.label.is_none() && extras == 0 && headers < 2 {
                set_named(headers, token.value, columns, row);
                headers += 1;
                continue;
            }
            if self.extras.len() == extras {
                self.extras.push(columns.place(format!("extra{}", extras + 1).as_bytes()));
            }
            let labelled = token.label.clone().and_then(|label| columns.place(&line[label]));
            // A label cannot replace one of the first columns.
            for column in self.extras[extras].into_iter().chain(labelled.filter(|column| *column > BYTES)) {
                row.set(column, token.value.clone());
            }
            // The format that nginx's own configuration file defines has the header here.
            if extras == 0
                && token.is_quoted
                && token.label.is_none()
                && starts_with_address(&line[token.value.clone()])
            {
                set_named(FORWARDED_FOR, token.value, columns, row);
            }
            extras += 1;
        }
        let [method, _, path] = split_request(line, request);
        set_named(METHOD, method, columns, row);
        set_named(PATH, path, columns, row);
        host.into_iter().for_each(|host| set_named(HOST, host, columns, row));
        Ok(())
    }
}

/// Sets the columns before the time. It gives the host, which Apache's `vhost_combined` puts first.
fn client(start: &[u8], row: &mut Row) -> Result<Option<std::ops::Range<usize>>, &'static str> {
    const LACKING: &str = "it lacks the client's address, or the two fields after it";
    let mut tokens = Tokens { line: start, at: 0 };
    let mut word = || Ok::<_, &str>(tokens.next()?.ok_or(LACKING)?.value);
    let (mut address, mut ident, mut host) = (word()?, word()?, None);
    if start[ident.clone()] != *b"-"
        && starts_with_address(&start[ident.clone()])
        && !start[address.clone()].ends_with(b",")
    {
        (host, address, ident) = (Some(address), ident, word()?);
    }
    // Some servers log X-Forwarded-For, with its commas and spaces, in place of the address.
    while start[address.clone()].ends_with(b",") {
        (address.end, ident) = (ident.end, word()?);
    }
    // A user's name may have spaces.
    let user = word()?.start..start.len();
    [address, ident, user].into_iter().enumerate().for_each(|(column, cell)| row.set(column, cell));
    Ok(host)
}

fn starts_with_address(list: &[u8]) -> bool {
    let first = list.split(|byte| *byte == b',').next().unwrap_or_default();
    str::from_utf8(first).is_ok_and(|first| first.parse::<IpAddr>().is_ok())
}
