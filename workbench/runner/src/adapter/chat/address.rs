//! Where an endpoint is, and what its address says about how to talk to it.

use ureq::http::HeaderName;

use crate::RunError;
use crate::http::{self, BadAddress};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    ChatCompletions,
    /// The same, with Azure's `api-version`.
    Azure,
    /// Anthropic's.
    Messages,
}

#[derive(Clone)]
pub(super) struct Address {
    /// What is posted to.
    pub url: String,
    pub loopback: bool,
    pub api: Api,
}

impl Address {
    pub fn parse(given: &str, has_key: bool) -> Result<Self, RunError> {
        // Any other query could hold a key.
        let is_version =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        let versioned = given.split_once("?api-version=").filter(|(_, it)| is_version(it));
        let place = versioned.map_or(given, |(place, _)| place);
        let loopback = http::is_loopback(place, has_key).map_err(|fault| match fault {
            BadAddress::NotHttp => RunError::setting(
                "the endpoint is not an http or https address",
                "write it as http://127.0.0.1:8000/v1",
            ),
            BadAddress::HoldsSecret => RunError::setting(
                "the endpoint has a password, or a query other than `api-version`",
                "put the key in a variable, and name that in `api_key_env`",
            ),
            BadAddress::Unencrypted => {
                RunError::setting("the key would be sent unencrypted", "use https")
            }
        })?;
        let root = place.trim_end_matches('/').trim_end_matches("/chat/completions");
        let (api, url) = match versioned {
            Some((_, it)) => (Api::Azure, format!("{root}/chat/completions?api-version={it}")),
            None if place.trim_end_matches('/').ends_with("/messages") => {
                (Api::Messages, root.to_owned())
            }
            None => (Api::ChatCompletions, format!("{root}/chat/completions")),
        };
        Ok(Self { url, loopback, api })
    }

    pub fn key_header(&self, chosen: Option<&str>) -> Result<HeaderName, RunError> {
        let usual = if self.api == Api::Azure { "api-key" } else { "authorization" };
        chosen.unwrap_or(usual).parse().map_err(|_| {
            RunError::setting("`key_header` is not the name of a header", "write it as x-api-key")
        })
    }
}
