//! Where a ticket travels: in a cookie, or in a header for clients that keep none.

use std::fmt::Write;
use std::time::Duration;

use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use tower_weir::custom::Decision;

static TICKET: HeaderName = HeaderName::from_static("weir-ticket");
/// Each costs a signature check.
const MAX_TICKETS: usize = 4;

pub(crate) struct Carrier {
    /// With its `=`.
    cookie_name: String,
    is_secure: bool,
}

impl Carrier {
    pub(crate) fn new(room: &str, is_secure: bool) -> Self {
        let mut cookie_name = "weir-".to_owned();
        for byte in room.bytes() {
            match byte.is_ascii_alphanumeric() || b"._-".contains(&byte) {
                true => cookie_name.push(byte.into()),
                false => _ = write!(cookie_name, "%{byte:02X}"),
            }
        }
        Self { cookie_name: cookie_name + "=", is_secure }
    }

    pub(crate) fn tickets<'a>(&'a self, headers: &'a HeaderMap) -> impl Iterator<Item = &'a [u8]> {
        let items = |name: &HeaderName, separator: u8| {
            let lists = headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
            lists.flat_map(move |list| list.split(move |byte| *byte == separator)).map(<[u8]>::trim_ascii)
        };
        let cookies = items(&COOKIE, b';').filter_map(|cookie| cookie.strip_prefix(self.cookie_name.as_bytes()));
        cookies.chain(items(&TICKET, b',')).take(MAX_TICKETS)
    }

    pub(crate) fn hand_over(&self, decision: Decision, ticket: String, life: Duration) -> Decision {
        let (name, seconds) = (&self.cookie_name, life.as_secs().saturating_add(1));
        let secure = if self.is_secure { "; Secure" } else { "" };
        let cookie = format!("{name}{ticket}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}");
        let (Ok(mut cookie), Ok(mut ticket)) = (HeaderValue::try_from(cookie), HeaderValue::try_from(ticket)) else {
            return decision;
        };
        cookie.set_sensitive(true);
        ticket.set_sensitive(true);
        decision.with_header(SET_COOKIE, cookie).with_header(TICKET.clone(), ticket)
    }
}
