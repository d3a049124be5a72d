//! The input is the lines of `X-Forwarded-For`, and then of `Forwarded`.

#![no_main]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use http::{HeaderValue, Request};
use tower_weir::key::{self, ClientAddress};
use weir_fuzz::{digits, lines, members, parameter, split_list};

const PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 1));
const MOST_HOPS: usize = 32;

/// What trusted proxies append, how many they are, and the client that they mean.
const APPENDED: &[(&str, &str, usize, &str)] = &[
    ("x-forwarded-for", "192.0.2.7", 1, "192.0.2.7"),
    ("x-forwarded-for", "[2001:db8::7]:443, 10.0.0.2", 2, "2001:db8::7"),
    ("forwarded", "for=192.0.2.7;proto=https", 1, "192.0.2.7"),
    ("forwarded", r#"for="[2001:db8::7]:443";host="a,b\"", for=10.0.0.2"#, 2, "2001:db8::7"),
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(written) = lines(input).map(HeaderValue::from_bytes).collect::<Result<Vec<_>, _>>() else { return };
    for &(header, appended, hops, client) in APPENDED {
        let (last, earlier) = written.split_last().unwrap();
        let joined = HeaderValue::from_bytes(&[last.as_bytes(), b", ", appended.as_bytes()].concat()).unwrap();
        let own_line = HeaderValue::from_static(appended);
        for lines in [[earlier, &[joined]].concat(), [&written[..], &[own_line]].concat()] {
            for source in [by_range(header), key::address().proxy_header(header).trusted_hops(hops)] {
                let found = source.of(&request(PROXY, header, &lines));
                assert_eq!(found, client.parse().ok(), "the left of {lines:?} changed the key");
            }
        }
    }
    for header in ["x-forwarded-for", "forwarded"] {
        let stranger = IpAddr::from([203, 0, 113, 9]);
        assert_eq!(by_range(header).of(&request(stranger, header, &written)), Some(stranger));
        let request = request(PROXY, header, &written);
        let found = by_range(header).of(&request).expect("there is a peer");
        if let Some(hops) = well_formed_hops(&request, header) {
            assert_eq!(found, client_behind(hops), "{header}: {written:?}");
        }
    }
});

fn by_range(header: &str) -> ClientAddress {
    key::address().proxy_header(header).trusted_proxies(["10.0.0.0/8"])
}

fn request(peer: IpAddr, header: &str, lines: &[HeaderValue]) -> Request<()> {
    let request = Request::builder().extension(SocketAddr::new(peer, 40_000));
    lines.iter().fold(request, |request, line| request.header(header, line)).body(()).unwrap()
}

fn client_behind(hops: Vec<Option<IpAddr>>) -> IpAddr {
    let is_proxy = |address: &IpAddr| matches!(address, IpAddr::V4(address) if address.octets()[0] == 10);
    let named: Vec<_> = hops.into_iter().rev().take(MOST_HOPS).map_while(|hop| Some(hop?.to_canonical())).collect();
    named.iter().find(|address| !is_proxy(address)).or(named.last()).copied().unwrap_or(PROXY)
}

/// Each hop's address, if it names one. `None` unless the whole field is well formed.
fn well_formed_hops(request: &Request<()>, header: &str) -> Option<Vec<Option<IpAddr>>> {
    let hop = |member: &str| {
        if header != "forwarded" {
            return member.parse().ok().map(Some).or_else(|| node(member));
        }
        let pairs = split_list(member, ';')?.into_iter().map(parameter).collect::<Option<Vec<_>>>()?;
        match pairs.iter().filter(|(name, _)| name == "for").collect::<Vec<_>>()[..] {
            [] => Some(None),
            [(_, value)] => node((*value)?),
            _ => None,
        }
    };
    members(request.headers(), header)?.into_iter().map(hop).collect()
}

/// A node of RFC 7239, section 6.
fn node(text: &str) -> Option<Option<IpAddr>> {
    let is_hidden = |text: &str| text.strip_prefix('_').is_some_and(|rest| rest.chars().all(char::is_alphanumeric));
    let name = match text.rsplit_once(':') {
        Some((name, port)) if digits(port).is_some() || is_hidden(port) => name,
        _ => text,
    };
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(wide) => Some(Some(wide.parse::<Ipv6Addr>().ok()?.into())),
        None if name == "unknown" || is_hidden(name) => Some(None),
        None => Some(Some(name.parse::<Ipv4Addr>().ok()?.into())),
    }
}
