//! The page that a browser shows.

use std::time::Duration;

use crate::line::Standing;
use crate::notice::Notice;

/// What a [page of your own](crate::WaitingRoomBuilder::page) can show.
#[derive(Debug)]
pub struct Page<'a> {
    pub(super) standing: Standing,
    pub(super) notice: Option<&'a Notice>,
    pub(super) can_repost: bool,
}

impl Page<'_> {
    /// The visitor's position, from 1. It counts people ahead who have left, until the front has passed their places.
    pub fn position(&self) -> u64 {
        self.standing.position
    }

    /// How long the visitor is likely to wait, in whole seconds.
    pub fn estimated_wait(&self) -> Duration {
        self.standing.wait
    }

    /// Why the room is closed, if it is. Show this in place of the position. Its text is not escaped for HTML.
    pub fn notice(&self) -> Option<&Notice> {
        self.notice
    }

    /// When the browser will ask again. It is `None` when the room has closed with a final answer, such as a 410.
    pub fn refresh_in(&self) -> Option<Duration> {
        self.notice.is_none_or(Notice::is_temporary).then_some(self.standing.next_poll)
    }

    pub(super) fn built_in(&self) -> String {
        let (title, content) = match self.notice {
            Some(notice) => ("Closed", format!("<h1>{}</h1>", escaped(notice.message()))),
            None => {
                let (position, wait) = (grouped(self.position()), in_words(self.estimated_wait()));
                ("You are in line", format!(include_str!("waiting.html"), position = position, wait = wait))
            }
        };
        let (meta, form) = match self.refresh_in().map(|wait| wait.as_secs()) {
            None => Default::default(),
            // A refresh would turn the POST into a GET.
            Some(seconds) if self.can_repost => {
                (String::new(), format!(include_str!("repost.html"), seconds = seconds))
            }
            Some(seconds) => (format!(r#"<meta http-equiv="refresh" content="{seconds}">"#), String::new()),
        };
        let style = include_str!("page.css");
        format!(include_str!("page.html"), meta = meta, title = title, style = style, content = content, form = form)
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

fn in_words(wait: Duration) -> String {
    let (count, unit) = match wait.as_secs() {
        seconds @ ..90 => (seconds, "second"),
        seconds @ ..5400 => (seconds.div_ceil(60), "minute"),
        seconds => (seconds.div_ceil(3600), "hour"),
    };
    format!("{} {unit}{}", grouped(count), if count == 1 { "" } else { "s" })
}
