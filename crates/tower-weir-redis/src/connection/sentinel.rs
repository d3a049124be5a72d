//! Finding the primary through Sentinel.

use futures_util::future::{FutureExt, select_ok};
use redis::{ConnectionInfo, Value};

use super::{
    Error,
    error::parse,
    node::{Line, relocate},
};

pub(super) struct Sentinels {
    /// Never empty.
    pub(super) sentinels: Vec<ConnectionInfo>,
    pub(super) service: String,
    /// The primary's credentials, database and TLS settings.
    pub(super) primary: ConnectionInfo,
}

impl Sentinels {
    /// Asks all the sentinels at once, so that a frozen one delays nobody.
    pub(super) async fn open_primary(&self) -> Result<Line, Error> {
        match select_ok(self.sentinels.iter().map(|sentinel| self.open_through(sentinel).boxed())).await {
            Ok((line, _)) => Ok(line),
            Err(error) => Err(error.before_sending()),
        }
    }

    async fn open_through(&self, sentinel: &ConnectionInfo) -> Result<Line, Error> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        let named: Option<(String, u16)> = parse(Line::open(sentinel).await?.send(&question).await?)?;
        let Some((host, port)) = named else {
            return Err(Error::unreachable(format_args!(
                "the sentinel watches no service named {:?}; use the name from its `sentinel monitor` line",
                self.service
            )));
        };
        let line = Line::open(&relocate(&self.primary, &host, port)).await?;
        // A sentinel that has not heard of a failover still names the old primary.
        let role: Vec<Value> = parse(line.send(&redis::cmd("ROLE")).await?)?;
        match role.into_iter().next().map(parse::<String>).transpose()?.as_deref() {
            Some("master") => Ok(line),
            _ => Err(Error::unreachable(format_args!("the sentinel names {host}:{port}, which is not a primary"))),
        }
    }
}
