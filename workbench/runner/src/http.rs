//! How `laas` makes HTTP requests, and where it will not send a secret.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

/// Why an address was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadAddress {
    /// It is not an http or https address.
    NotHttp,
    /// It has a password or a query in it.
    HoldsSecret,
    /// A secret would leave this machine unencrypted.
    Unencrypted,
}

/// Checks an address, and says whether it is on this machine.
pub fn is_loopback(address: &str, with_secret: bool) -> Result<bool, BadAddress> {
    let uri = address
        .parse::<Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    let (uri, host) =
        uri.as_ref().and_then(|uri| Some((uri, uri.host()?))).ok_or(BadAddress::NotHttp)?;
    let loopback = host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    if uri.query().is_some()
        || uri.authority().is_some_and(|authority| authority.as_str().contains('@'))
    {
        return Err(BadAddress::HoldsSecret);
    }
    if with_secret && !loopback && uri.scheme_str() == Some("http") {
        return Err(BadAddress::Unencrypted);
    }
    Ok(loopback)
}

/// A client that gives every status as an answer.
pub fn agent(loopback: bool, timeout: Duration, connections: usize) -> Agent {
    #[expect(deprecated, reason = "the other provider adds minutes of C to every cold build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    // The system's roots, since a bank's endpoints are often signed by its own authority.
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        // A redirect would send the request somewhere that nobody named.
        .max_redirects(0)
        .max_idle_connections(connections)
        .max_idle_connections_per_host(connections);
    (if loopback { config.proxy(None) } else { config }).build().into()
}
