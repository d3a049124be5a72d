//! The ways in which logs write a date and time.

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use crate::record::Moment;

/// The start of 2070. The layers' clocks run for a century.
const LAST_SECOND: i64 = 3_155_760_000;
const ACCESS_LOG: &str = "%d/%b/%Y:%H:%M:%S%.f";
/// Dates that can be read in only one way.
const DATES: [&str; 10] = [
    "%Y/%m/%d ",
    "%Y-%m-%d ",
    "%Y.%m.%d ",
    "%d.%m.%Y ",
    "%d %b %Y ",
    "%d-%b-%Y ",
    "%d %B %Y ",
    "%b %d, %Y ",
    "%B %d, %Y ",
    "%d/%b/%Y ",
];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y ", "%m-%d-%Y "];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y ", "%d-%m-%Y "];
const CLOCKS: [&str; 2] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p"];
const ZONES: [&str; 5] = [" %z", " %:z", "", " UTC", " GMT"];
/// Between 1954 and 2119, if they count days as spreadsheets do.
const SPREADSHEET_DAYS: std::ops::Range<i64> = 20_000..80_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Logged {
    pub(super) moment: Moment,
    /// Whether it is written with no fraction of a second.
    pub(super) is_coarse: bool,
    pub(super) lacks_zone: bool,
}

pub(super) enum BadTime {
    Unreadable(&'static str),
    /// Reading on would mean guessing.
    Ambiguous(&'static str),
}

const UNKNOWN: BadTime =
    BadTime::Unreadable("is not a date with a time to the second; --time-format says how to read it");

/// Reads the times of one log.
#[derive(Default)]
pub(super) struct Times {
    given: Option<String>,
    /// The format that an earlier line has shown.
    learned: Option<String>,
    last: Option<(Vec<u8>, Logged)>,
}

impl Times {
    pub(super) fn new(format: Option<&str>) -> Self {
        Self { given: format.map(str::to_owned), ..Self::default() }
    }

    pub(super) fn read(&mut self, cell: &[u8]) -> Result<Logged, BadTime> {
        if let Some((_, logged)) = self.last.as_ref().filter(|(text, _)| text == cell) {
            return Ok(*logged);
        }
        let logged = self.parse(str::from_utf8(cell).map_err(|_| UNKNOWN)?.trim_matches(['[', ']']).trim())?;
        if !(0..LAST_SECOND).contains(&logged.moment.0.div_euclid(Moment::NANOS_PER_SECOND)) {
            return Err(BadTime::Unreadable("is not between 1970 and 2069"));
        }
        let (text, last) = self.last.get_or_insert_default();
        cell.clone_into(text);
        *last = logged;
        Ok(logged)
    }

    fn parse(&mut self, text: &str) -> Result<Logged, BadTime> {
        if let Some(format) = &self.given {
            return formatted(format, text).ok_or(BadTime::Unreadable("does not fit --time-format"));
        }
        if let Some(logged) = self.learned.as_ref().and_then(|format| formatted(format, text)) {
            return Ok(logged);
        }
        if let Some(logged) = since_epoch(text) {
            let seconds = logged.moment.0 / Moment::NANOS_PER_SECOND;
            return match self.last.is_none() && SPREADSHEET_DAYS.contains(&seconds) && !logged.is_coarse {
                true => Err(BadTime::Ambiguous(
                    "could be a spreadsheet's days, or seconds; save it as a date, or give --time-format %s%.f for seconds",
                )),
                false => Ok(logged),
            };
        }
        iso(text).or_else(|| email(text)).map_or_else(|| self.learn(text), Ok)
    }

    fn learn(&mut self, text: &str) -> Result<Logged, BadTime> {
        // This also spares a damaged log a long search on each line.
        if text.len() > 60 || text.matches(':').count() < 2 {
            return Err(UNKNOWN);
        }
        let find = |starts: Vec<String>| {
            let mut formats = starts.iter().flat_map(|start| ZONES.map(|zone| format!("{start}{zone}")));
            formats.find_map(|format| Some((formatted(&format, text)?, format)))
        };
        let with_clocks =
            |dates: &[&str]| dates.iter().flat_map(|date| CLOCKS.map(|clock| [date, clock].concat())).collect();
        let (logged, format) = match find(vec![ACCESS_LOG.to_owned()]).or_else(|| find(with_clocks(&DATES))) {
            Some(found) => found,
            None => match (find(with_clocks(&MONTH_FIRST)), find(with_clocks(&DAY_FIRST))) {
                (Some(only), None) | (None, Some(only)) if self.learned.is_none() => only,
                (Some(_), Some(_)) => {
                    return Err(BadTime::Ambiguous(
                        "could have the day or the month first; say which, as in --time-format \"%d/%m/%Y %H:%M:%S\"",
                    ));
                }
                _ => return Err(UNKNOWN),
            },
        };
        self.learned = Some(format);
        Ok(logged)
    }
}

fn logged(time: Timestamp, is_coarse: bool, lacks_zone: bool) -> Logged {
    Logged { moment: Moment(time.as_nanosecond().try_into().unwrap_or(i64::MAX)), is_coarse, lacks_zone }
}

fn at_offset(time: civil::DateTime, offset: Option<Offset>, is_coarse: bool) -> Option<Logged> {
    Some(logged(offset.unwrap_or(Offset::UTC).to_timestamp(time).ok()?, is_coarse, offset.is_none()))
}

fn formatted(format: &str, text: &str) -> Option<Logged> {
    let parts: BrokenDownTime = strtime::parse(format, text).ok()?;
    let is_coarse = parts.subsec_nanosecond().is_none();
    if let Ok(time) = parts.to_timestamp() {
        return Some(logged(time, is_coarse, false));
    }
    // `%Y` would take the 24 of 1/2/24 for the year 24.
    at_offset(parts.to_datetime().ok().filter(|time| time.year() > 999)?, None, is_coarse)
}

fn iso(text: &str) -> Option<Logged> {
    let pieces = Pieces::parse(text).ok()?;
    let clock = text.split_once(['T', 't', ' '])?.1.split(['+', '-', 'Z', 'z']).next()?;
    let has_seconds = clock.bytes().filter(u8::is_ascii_digit).count() >= 6;
    let time = pieces.date().to_datetime(pieces.time().filter(|_| has_seconds)?);
    at_offset(time, pieces.to_numeric_offset(), !clock.contains(['.', ',']))
}

/// As in `Sun, 26 May 2024 11:42:52 GMT`.
fn email(text: &str) -> Option<Logged> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok().map(|time| logged(time, true, false))
}

/// Seconds since 1970, or milli-, micro- or nanoseconds: the number of digits tells which.
fn since_epoch(text: &str) -> Option<Logged> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let places = match whole.len() {
        ..=11 => 9,
        12..=14 => 6,
        15..=17 => 3,
        _ => 0,
    };
    let digits = whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(places));
    let nanos = digits.fold(0_i64, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    Some(Logged { moment: Moment(nanos), is_coarse: places == 9 && fraction.is_empty(), lacks_zone: false })
}
