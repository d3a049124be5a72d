//! The spellings of a URI that mean the same (RFC 3986, sections 5.2 and 6.2).

/// An authority in lower case, without a port that is empty or the scheme's default.
pub(super) fn normal_authority(authority: &[u8], scheme: &str) -> Vec<u8> {
    let default_port: &[u8] = if scheme.eq_ignore_ascii_case("https") { b":443" } else { b":80" };
    authority.strip_suffix(default_port).or(authority.strip_suffix(b":")).unwrap_or(authority).to_ascii_lowercase()
}

/// The host and port that an authority names, for when the scheme is not known: HTTP/1 does not send it.
pub(super) fn site(authority: &[u8]) -> Vec<u8> {
    let host = authority.rsplit(|&byte| byte == b'@').next().unwrap_or_default();
    let mut site = normal_authority(host, if host.ends_with(b":443") { "https" } else { "http" });
    site.pop_if(|last| *last == b'.');
    site
}

/// A path and query with no dot segments, and with one spelling of each escape.
pub(super) fn normal_path(path: &[u8], query: Option<&[u8]>) -> Vec<u8> {
    let mut normal = Vec::with_capacity(path.len() + query.map_or(0, <[u8]>::len) + 2);
    let mut segments = path.strip_prefix(b"/").unwrap_or(path).split(|&byte| byte == b'/').peekable();
    while let Some(segment) = segments.next() {
        let start = normal.len();
        normal.push(b'/');
        push_normal(&mut normal, segment);
        let end = match &normal[start..] {
            b"/." => start,
            b"/.." => normal[..start].iter().rposition(|&byte| byte == b'/').unwrap_or(0),
            _ => continue,
        };
        normal.truncate(end);
        if segments.peek().is_none() {
            normal.push(b'/');
        }
    }
    if let Some(query) = query {
        normal.push(b'?');
        push_normal(&mut normal, query);
    }
    normal
}

fn push_normal(normal: &mut Vec<u8>, mut text: &[u8]) {
    let hex = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    while let Some(&first) = text.split_off_first() {
        let escaped = match *text {
            [high, low, ..] if first == b'%' => hex(high).zip(hex(low)).map(|(high, low)| high * 16 + low),
            _ => None,
        };
        let Some(byte) = escaped else {
            normal.push(first);
            continue;
        };
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || !byte.is_ascii() {
            normal.push(byte);
        } else {
            normal.extend([b'%', text[0].to_ascii_uppercase(), text[1].to_ascii_uppercase()]);
        }
        text = &text[2..];
    }
}

/// A URI that may be relative, as in `Location`.
pub(super) struct Reference<'a> {
    pub(super) scheme: Option<&'a str>,
    pub(super) authority: Option<&'a str>,
    path: &'a str,
    query: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let text = text.split_once('#').map_or(text, |(text, _)| text).trim();
        let (text, query) = text.split_once('?').map_or((text, None), |(text, query)| (text, Some(query)));
        let (scheme, text) = match text.split_once(':') {
            Some((scheme, rest)) if !scheme.contains('/') => (Some(scheme), rest),
            _ => (None, text),
        };
        let Some(text) = text.strip_prefix("//") else { return Self { scheme, authority: None, path: text, query } };
        let (authority, path) = text.find('/').map_or((text, "/"), |slash| text.split_at(slash));
        Self { scheme, authority: Some(authority), path, query }
    }

    /// The [`normal_path`] that it means in a reply to a request for `base`.
    pub(super) fn resolve(&self, base: &http::Uri) -> Vec<u8> {
        let (path, query) = match self.path {
            "" => (base.path().to_owned(), self.query.or(base.query())),
            path if path.starts_with('/') => (path.to_owned(), self.query),
            path => (format!("{}/{path}", base.path().rsplit_once('/').unwrap_or_default().0), self.query),
        };
        normal_path(path.as_bytes(), query.map(str::as_bytes))
    }
}
