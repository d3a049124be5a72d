//! Where the servers are.

use crate::ConfigError;

const MAX_SERVERS: usize = 256;

/// The servers' URLs, each in one spelling, since keys are placed by it.
pub(crate) fn urls(addresses: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<String>, ConfigError> {
    let mut urls = Vec::new();
    for address in addresses {
        let address = address.as_ref();
        let wrong = |problem: &str| ConfigError::new("servers", format_args!("has {address:?}, which {problem}"));
        let url = url(address)
            .ok_or_else(|| wrong("is not usable; give name:port, an IPv4 address:port, or unix:///path"))?;
        if urls.contains(&url) {
            return Err(wrong("is listed twice; list each once"));
        }
        if urls.len() == MAX_SERVERS {
            return Err(wrong(&format!("is one too many; list at most {MAX_SERVERS}")));
        }
        urls.push(url);
    }
    if urls.is_empty() {
        return Err(ConfigError::new("servers", "is empty; give at least one, such as 127.0.0.1:11211"));
    }
    Ok(urls)
}

fn url(address: &str) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    if let Some(path) = address.strip_prefix("unix:///") {
        return (!path.is_empty() && path.bytes().all(|byte| is_plain(byte) || byte == b'/')).then(|| address.into());
    }
    let (host, port) = address.strip_prefix("tcp://").unwrap_or(address).split_once(':')?;
    let port = port.parse::<u16>().ok().filter(|&port| port > 0)?;
    (!host.is_empty() && host.bytes().all(is_plain)).then(|| format!("tcp://{}:{port}", host.to_ascii_lowercase()))
}
