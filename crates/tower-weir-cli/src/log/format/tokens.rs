//! The parts of a line that spaces separate and quotes hold together.

use std::ops::Range;

use memchr::{memchr, memchr2, memchr3};

pub(super) const CUT_SHORT: &str = "it is cut short";

pub(super) struct Token {
    /// The `name` of `name=value`.
    pub(super) label: Option<Range<usize>>,
    pub(super) value: Range<usize>,
    pub(super) is_quoted: bool,
}

pub(super) struct Tokens<'a> {
    pub(super) line: &'a [u8],
    pub(super) at: usize,
}

impl Tokens<'_> {
    pub(super) fn next(&mut self) -> Result<Option<Token>, &'static str> {
        self.read(false)
    }

    /// After a retry, nginx lists a value for each upstream, as in `0.5, 0.2` or `0.5 : 0.2`. That is one token.
    pub(super) fn next_extra(&mut self) -> Result<Option<Token>, &'static str> {
        let Some(mut token) = self.read(true)? else { return Ok(None) };
        while !token.is_quoted
            && (matches!(self.line[token.value.clone()], [.., b',' | b':']) || self.line[self.at..].starts_with(b" : "))
        {
            let Some(more) = self.read(false)? else { break };
            token.value.end = more.value.end;
        }
        Ok(Some(token))
    }

    #[inline(always)]
    fn read(&mut self, may_have_label: bool) -> Result<Option<Token>, &'static str> {
        let line = self.line;
        let Some(spaces) = line[self.at..].iter().position(|byte| !byte.is_ascii_whitespace()) else { return Ok(None) };
        let (mut start, mut label) = (self.at + spaces, None);
        if may_have_label && line[start].is_ascii_alphabetic() {
            let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
            let end = start + line[start..].iter().take_while(is_in_name).count();
            if line.get(end) == Some(&b'=') {
                (label, start) = (Some(start..end), end + 1);
            }
        }
        let is_quoted = line.get(start) == Some(&b'"');
        let value = match is_quoted {
            true => start + 1..closing_quote(line, start + 1).ok_or(CUT_SHORT)?,
            false => start..start + line[start..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count(),
        };
        self.at = value.end + usize::from(is_quoted);
        Ok(Some(Token { label, value, is_quoted }))
    }
}

/// Servers escape the quotes that clients send, but not all do, so only a quote before a space or the end closes.
fn closing_quote(line: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr2(b'"', b'\\', line.get(at..)?)?;
        match line[at] {
            b'\\' => at += 2,
            _ if line.get(at + 1).is_none_or(u8::is_ascii_whitespace) => return Some(at),
            _ => at += 1,
        }
    }
}

/// The method, the host and the path in a request such as `GET /search?q=1 HTTP/1.1`. Those that it lacks are empty.
pub(super) fn split_request(line: &[u8], request: Range<usize>) -> [Range<usize>; 3] {
    let Some(space) = memchr(b' ', &line[request.clone()]).map(|length| request.start + length) else {
        return [0..0, 0..0, 0..0];
    };
    let end = memchr3(b' ', b'?', b'#', &line[space + 1..request.end]).map_or(request.end, |length| space + 1 + length);
    let target = &line[space + 1..end];
    let scheme = memchr(b'/', target).filter(|slash| *slash > 0 && target[slash - 1..].starts_with(b"://"));
    let host = scheme.map_or(0..0, |slash| {
        let start = space + slash + 3;
        start..memchr(b'/', &line[start..end]).map_or(end, |length| start + length)
    });
    [request.start..space, host.clone(), host.end.max(space + 1)..end]
}
