//! Keeps requests away from private networks and cloud metadata services.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};

use companion_core::error::{ApiError, Code, Result, build_argument_error};
use companion_core::text::quote_text;
use companion_platform::web::is_loopback;
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

const MAX_URL_BYTES: usize = 8192;

/// IANA's special-purpose ranges, and Azure's metadata address. IPv6 outside 2000::/3 is refused separately.
static RESERVED_RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
     192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split(' ')
        .map(|range| range.parse().expect("the ranges are constants"))
        .collect()
});

/// The kinds of address that may be connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressScope {
    /// The internet.
    Public,
    /// This machine.
    Loopback,
}

/// Resolves names for a client, which then connects to exactly the addresses that were checked.
pub struct GuardedResolver {
    /// The addresses that the client may connect to.
    pub address_scope: AddressScope,
    /// The real resolver.
    pub inner: Arc<dyn Resolve>,
}

/// The operating system's resolver.
pub struct SystemResolver;

/// The error for a name that resolved to an address outside the allowed scope.
#[derive(Debug, thiserror::Error)]
#[error("it resolves to {0}, a private or reserved address")]
pub struct ForbiddenAddress(IpAddr);

/// Reads a URL that may be fetched.
pub fn parse_url(text: &str) -> Result<Url> {
    let hint = "Give a full URL, such as https://example.com/path.";
    let parsed = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed
        .ok_or_else(|| build_argument_error(format!("{} is not an http or https URL.", quote_text(text)), hint))?;
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(build_argument_error(
            format!("The URL is longer than {MAX_URL_BYTES} bytes."),
            "Send long input as a body.",
        ));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(build_argument_error("The URL has a user name or password.", "Send credentials as a header."));
    }
    url.set_fragment(None);
    Ok(url)
}

/// Returns the address scope of `url`, judging by its text only. `GuardedResolver` checks the resolved addresses.
pub fn get_address_scope(url: &Url, allows_loopback: bool) -> Result<AddressScope> {
    let host = url.host_str().unwrap_or_default();
    let address = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
        Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
        _ => None,
    };
    if allows_loopback && is_loopback(url) {
        Ok(AddressScope::Loopback)
    } else if is_loopback(url) || address.is_some_and(|address| classify_address(address) != Some(AddressScope::Public))
    {
        Err(build_scope_error(&format!("{host} is a local, private or reserved address")))
    } else if url.scheme() != "https" {
        Err(Code::Guardrail.with_message(format!("{host} would be contacted without HTTPS."), "Use an https:// URL."))
    } else {
        Ok(AddressScope::Public)
    }
}

/// Builds the error for an address that no guardrail can allow.
pub fn build_scope_error(cause: &str) -> ApiError {
    Code::Guardrail.with_message(format!("{cause}, which is never contacted."), "Only public hosts can be fetched.")
}

/// Returns the scope of `address`, or `None` if it is never connected to.
fn classify_address(address: IpAddr) -> Option<AddressScope> {
    match address.to_canonical() {
        address if address.is_loopback() => Some(AddressScope::Loopback),
        // NAT64 carries an IPv4 address in the last 32 bits.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            classify_address(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
                .filter(|address_scope| *address_scope == AddressScope::Public)
        }
        IpAddr::V6(v6) if v6.segments()[0] >> 13 != 1 => None,
        address => (!RESERVED_RANGES.iter().any(|range| range.contains(&address))).then_some(AddressScope::Public),
    }
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (lookup, address_scope) = (self.inner.resolve(name), self.address_scope);
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = lookup.await?.collect();
            match addresses.iter().find(|address| classify_address(address.ip()) != Some(address_scope)) {
                Some(address) => Err(ForbiddenAddress(address.ip()).into()),
                None => Ok(Box::new(addresses.into_iter()) as Addrs),
            }
        })
    }
}

impl Resolve for SystemResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct StaticResolver(&'static [&'static str]);

    impl Resolve for StaticResolver {
        fn resolve(&self, _: Name) -> Resolving {
            let addresses = self.0.iter().map(|text| SocketAddr::new(text.parse().unwrap(), 0));
            Box::pin(async move { Ok(Box::new(addresses) as Addrs) })
        }
    }

    #[test]
    fn only_public_addresses_are_public() {
        let refused = "0.0.0.0 10.1.2.3 100.100.100.200 168.63.129.16 169.254.169.254 172.31.255.255 192.168.0.1 \
                       198.19.0.1 224.0.0.1 255.255.255.255 :: ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe \
                       64:ff9b::7f00:1 2002:a00:1:: 2001::1 fd00:ec2::254 fe80::1 ff02::1";
        for (addresses, expected) in [
            (refused, None),
            ("127.0.0.1 127.8.9.1 ::1 ::ffff:127.0.0.1", Some(AddressScope::Loopback)),
            ("1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1111 64:ff9b::101:101", Some(AddressScope::Public)),
        ] {
            for address in addresses.split(' ') {
                assert_eq!(classify_address(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn every_notation_of_a_local_address_is_rejected() {
        for text in [
            "https://localhost./",
            "https://2130706433/",
            "https://0x7f.1/",
            "https://[::ffff:a9fe:a9fe]/",
            "https://0251.0376.0251.0376/",
            "http://example.com/",
        ] {
            assert_eq!(
                get_address_scope(&parse_url(text).unwrap(), false).unwrap_err().code,
                Code::Guardrail,
                "{text}"
            );
        }
        assert!(get_address_scope(&parse_url("http://192.168.0.1/").unwrap(), true).is_err());
        assert_eq!(get_address_scope(&parse_url("http://127.0.0.1:1/").unwrap(), true), Ok(AddressScope::Loopback));
    }

    #[tokio::test]
    async fn one_private_address_fails_a_lookup() {
        for (address_scope, answers, is_allowed) in [
            (AddressScope::Public, &["1.1.1.1"][..], true),
            (AddressScope::Public, &["1.1.1.1", "10.0.0.1"], false),
            (AddressScope::Public, &["127.0.0.1"], false),
            (AddressScope::Loopback, &["127.0.0.1", "::1"], true),
            (AddressScope::Loopback, &["1.1.1.1"], false),
        ] {
            let resolver = GuardedResolver { address_scope, inner: Arc::new(StaticResolver(answers)) };
            assert_eq!(resolver.resolve("seller.test".parse().unwrap()).await.is_ok(), is_allowed, "{answers:?}");
        }
    }
}
