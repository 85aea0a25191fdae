//! URLs: the part of the web that a grant covers, and the one place that a request goes to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use percent_encoding::percent_decode;
use url::{Host, Url};

/// A normalised request URL. What is authorised is exactly what is sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target(Url);

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut url = Url::parse(text)
            .map_err(|cause| format!("it is not a URL such as https://api.example.com/v1: {cause}"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it must start with http:// or https://".into());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it holds a user name or a password".into());
        }
        if loose_segments(url.path()).iter().any(|segment| segment == b"..") {
            return Err("its path hides a `..`".into());
        }
        url.set_fragment(None);
        Ok(Self(url))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    /// The host, without the brackets of an IPv6 address or a name's final dot.
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.')
    }

    /// Origin and path: where a request goes, whatever it says.
    pub fn destination(&self) -> &str {
        &self.0[..url::Position::AfterPath]
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self.0.host()? {
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(IpAddr::from(address).to_canonical()),
            Host::Domain(_) => None,
        }
    }

    pub fn is_localhost(&self) -> bool {
        self.host() == "localhost"
    }

    fn is_this_machine(&self) -> bool {
        self.is_localhost()
            || self.address().is_some_and(|address| address.is_loopback() || address.is_unspecified())
    }

    fn segments(&self) -> Vec<Vec<u8>> {
        let path = self.0.path();
        let segments = path.strip_suffix('/').unwrap_or(path).split('/').skip(1);
        segments.map(|segment| percent_decode(segment.as_bytes()).collect()).collect()
    }
}

/// A path as the most lenient server would read it: decoded again and again, in any case, without `;parameters`.
fn loose_segments(path: &str) -> Vec<Vec<u8>> {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..4 {
        path = percent_decode(&path).collect();
    }
    (path.split(|byte| matches!(byte, b'/' | b'\\')))
        .filter_map(|segment| segment.split(|byte| matches!(byte, b';' | 0)).next())
        .map(|segment| segment.trim_ascii().to_ascii_lowercase())
        .filter(|segment| !matches!(segment.as_slice(), b"" | b"."))
        .collect()
}

/// An origin and everything under a path. A host of `*.example.com` stands for every subdomain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UrlScope(Target);

impl UrlScope {
    /// Whether everything that `inner` stands for lies in this scope.
    pub fn covers(&self, inner: &Target) -> bool {
        self.0.is_tls() == inner.is_tls()
            && self.0.port() == inner.port()
            && self.covers_host(inner)
            && inner.segments().starts_with(&self.0.segments())
    }

    /// Whether any request could be read as lying in both. In doubt, it is.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.0, &other.0);
        let same_port =
            ours.port() == theirs.port() || (ours.0.port().is_none() && theirs.0.port().is_none());
        let same_host = self.covers_host(theirs)
            || other.covers_host(ours)
            || (ours.is_this_machine() && theirs.is_this_machine());
        let (our_path, their_path) = (loose_segments(ours.0.path()), loose_segments(theirs.0.path()));
        same_port && same_host && (our_path.starts_with(&their_path) || their_path.starts_with(&our_path))
    }

    pub fn covers_host(&self, inner: &Target) -> bool {
        match (self.0.host().strip_prefix('*'), self.0.address()) {
            (Some(suffix), _) => inner.address().is_none() && inner.host().ends_with(suffix),
            (None, Some(address)) => inner.address() == Some(address),
            (None, None) => self.0.host() == inner.host(),
        }
    }

    pub fn root(&self) -> &Target {
        &self.0
    }

    /// Of two scopes that cover a request, the greater says more about it.
    pub fn precision(&self) -> (usize, bool) {
        (self.0.segments().len(), !self.0.host().starts_with('*'))
    }
}

impl FromStr for UrlScope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| format!("`{text}` cannot be granted: {cause}");
        if text.contains("${{") {
            return Err(refuse("expressions work in data, never in `grants`"));
        }
        let target = Target::parse(text).map_err(|cause| refuse(&cause))?;
        // Decoding can make `${{` of other text, and the stored form must be accepted again.
        if target.host().contains(['{', '}']) {
            return Err(refuse("a host's name has no braces"));
        }
        if text.contains(['?', '#']) {
            return Err(refuse("a grant covers an origin and a path, with any query; leave the query out"));
        }
        if target.0.path().contains('*') {
            return Err(refuse("a grant already covers everything under its path; leave the `*` out"));
        }
        let named =
            target.host().strip_prefix("*.").filter(|rest| rest.contains('.')).unwrap_or(target.host());
        if named.contains('*') {
            return Err(refuse(
                "`*` can stand only for the subdomains of a domain, as in https://*.example.com",
            ));
        }
        Ok(Self(target))
    }
}

impl fmt::Display for UrlScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.0.fmt(f)
    }
}

super::serde_as_string!(UrlScope);

/// Whether an address is anything but an ordinary one on the public internet.
pub fn is_private(address: IpAddr) -> bool {
    let v6 = match address.to_canonical() {
        IpAddr::V4(v4) => return is_private_v4(v4),
        IpAddr::V6(v6) => v6,
    };
    let embedded =
        |high: u16, low: u16| is_private_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match v6.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] => embedded(high, low), // NAT64
        [0x2002, high, low, ..] => embedded(high, low),               // 6to4
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => true, // Teredo, protocols, documentation
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    let reserved = matches!(
        address.octets(),
        [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
    );
    reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(scope: &str, url: &str) -> bool {
        Target::parse(url).is_ok_and(|target| scope.parse::<UrlScope>().unwrap().covers(&target))
    }

    #[test]
    fn a_path_is_covered_by_whole_segments() {
        for path in ["/v1", "/v1/", "/v1/a/b?q=../x", "/v%31/a", "/v1/a/../b", "/v1/group%2Fproject"] {
            assert!(covers("https://a.test/v1", &format!("https://a.test{path}")), "{path}");
        }
        let escapes = [
            "/v10",
            "/",
            "/V1",
            "/v1%2fa",
            "//v1",
            "/v1/../admin",
            "/v1/%2e%2e/",
            "/v1/..%2fadmin",
            "/v1/..%5cadmin",
            "/v1/%252e%252e/admin",
            "/v1/..;/admin",
            "/v1\\..\\admin",
            "/v1/..%00/admin",
        ];
        for path in escapes {
            assert!(!covers("https://a.test/v1", &format!("https://a.test{path}")), "{path}");
        }
    }

    #[test]
    fn an_origin_is_scheme_host_and_port() {
        assert!(covers("https://A.test:443", "https://a.test./x"));
        assert!(covers("https://*.a.test", "https://x.y.a.test/"));
        for url in
            ["http://a.test/", "https://a.test:444/", "https://a.test.b.test/", "https://a.test@b.test/"]
        {
            assert!(!covers("https://a.test", url), "{url}");
        }
        assert!(!covers("https://*.a.test", "https://a.test/"));
        assert!(!covers("https://*.a.test", "https://xa.test/"));
        assert!("https://*.test".parse::<UrlScope>().is_err());
    }

    #[test]
    fn no_spelling_avoids_an_overlap() {
        let overlap = |a: &str, b: &str| a.parse::<UrlScope>().unwrap().overlaps(&b.parse().unwrap());
        for other in [
            "https://a.test",
            "http://a.test/Admin/x",
            "https://a.test//admin;v=1",
            "https://a.test./%61dmin",
        ] {
            assert!(overlap("https://a.test/admin", other), "{other}");
        }
        assert!(overlap("http://127.0.0.1:9/", "http://localhost:9/"));
        assert!(overlap("https://x.a.test/", "https://*.a.test/"));
        assert!(!overlap("https://a.test/admin", "https://a.test/administration"));
    }

    #[test]
    fn a_private_address_is_private_in_every_spelling() {
        let private =
            |host: &str| is_private(Target::parse(&format!("http://{host}/")).unwrap().address().unwrap());
        let hosts = [
            "127.0.0.1",
            "0177.0.0.1",
            "2130706433",
            "0x7f.1",
            "0",
            "10.1.2.3",
            "169.254.0.1",
            "100.64.0.1",
            "[::1]",
            "[::]",
            "[::ffff:10.0.0.1]",
            "[::10.0.0.1]",
            "[64:ff9b::a00:1]",
            "[64:ff9b:1::1]",
            "[2002:a00:1::]",
            "[fe80::1]",
            "[fd00::1]",
            "[2001::1]",
        ];
        for host in hosts {
            assert!(private(host), "{host}");
        }
        for host in ["11.0.0.1", "[::ffff:11.0.0.1]", "[64:ff9b::b00:1]", "[2a00::1]"] {
            assert!(!private(host), "{host}");
        }
    }
}
