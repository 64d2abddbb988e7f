//! The same calls, to a gate's state on this machine or to a running server.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use laas_runner::http::{self, BadAddress};
use laas_server::api::Failure;
use laas_server::{Keeper, Verifiers};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// The variable that holds the token. A flag would show it to every user of the machine.
const TOKEN_VARIABLE: &str = "LAAS_GATE_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

/// A way to a gate.
pub enum Door {
    /// Its state, opened in this process.
    Local(Box<Keeper>, Arc<dyn Verifiers>),
    /// The address of its server.
    Remote(String),
}

impl Door {
    /// Makes a call that takes no body.
    pub fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, Error> {
        self.call(path, None)
    }

    /// Makes a call with a body.
    pub fn post<T: DeserializeOwned>(
        &mut self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.call(path, Some(&serde_json::to_vec(body).map_err(laas_server::Error::from)?))
    }

    /// Makes a call whose body, if it has one, is JSON already.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        path: &str,
        body: Option<&[u8]>,
    ) -> Result<T, Error> {
        let answer = match self {
            Self::Local(keeper, verifiers) => {
                keeper.call(path, body.unwrap_or_default(), verifiers, Timestamp::now)?
            }
            Self::Remote(address) => send(address, path, body)?,
        };
        let unreadable = |cause| {
            Error::request(
                format!("the gate's answer cannot be read: {cause}"),
                "check that it runs this version of laas",
            )
        };
        serde_json::from_slice(&answer).map_err(unreadable)
    }
}

fn send(address: &str, path: &str, body: Option<&[u8]>) -> Result<Vec<u8>, Error> {
    let loopback = http::is_loopback(address, true).map_err(|fault| match fault {
        BadAddress::Unencrypted => {
            Error::request("the token would be sent unencrypted", "use https")
        }
        _ => Error::request(
            "`--server` is not a plain http or https address",
            "write it as http://127.0.0.1:8750",
        ),
    })?;
    let unset = |_| {
        Error::request(
            "there is no token for the server",
            format!("set `{TOKEN_VARIABLE}`; `laas gate token new` issues one"),
        )
    };
    let bearer = format!("Bearer {}", std::env::var(TOKEN_VARIABLE).map_err(unset)?.trim());
    let (agent, url) =
        (http::agent(loopback, TIMEOUT, 1), format!("{}{path}", address.trim_end_matches('/')));
    let failed = |cause| {
        Error::request(
            format!("cannot reach `{address}`: {cause}"),
            "check that `laas gate serve` runs there",
        )
    };
    let mut response = match body {
        Some(body) => agent
            .post(url)
            .header("authorization", bearer)
            .content_type("application/json")
            .send(body),
        None => agent.get(url).header("authorization", bearer).call(),
    }
    .map_err(failed)?;
    let answer =
        response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec().map_err(failed)?;
    match response.status().as_u16() {
        200 => Ok(answer),
        status => {
            let reason = serde_json::from_slice::<Failure>(&answer).map_or_else(
                |_| format!("the server answered with status {status}"),
                |failure| failure.error,
            );
            Err(laas_server::Error::Remote { status, reason }.into())
        }
    }
}
