//! The same calls, to a gate's state on this machine or to a running server.

use std::time::{Duration, Instant};

use laas_evidence::Envelope;
use laas_gate::live::{Argument, Effect, ExceptionView};
use laas_runner::http::{self, BadAddress};
use laas_server::api::{
    Answer, Applied, Blocked, ChangedTools, Commit, Failure, Lookup, Proposal, Review, Settled,
    ShadowAnswer, Stored, Ticket, TicketLookup, ToolList, Unsettled, Wait, Waited,
};
use laas_server::{Caller, CallerRole, GateService, Operation, wait};
use serde::de::DeserializeOwned;

use crate::Error;

/// The variable that holds the token. A flag would show it to every user of the machine.
const TOKEN_VARIABLE: &str = "LAAS_GATE_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(300);
const IDLE_CONNECTIONS: usize = 8;
const MAX_ANSWER_BYTES: u64 = 256 << 20;

/// A way to a gate.
pub enum GateClient {
    /// Its service, in this process.
    Local(GateService),
    /// Its server.
    Remote(RemoteGate),
}

/// A gate's server, with connections that are kept open between calls.
pub struct RemoteGate {
    address: String,
    bearer: String,
    agent: ureq::Agent,
}

/// Each is the service's method of the same name, made in this role when it is local.
macro_rules! calls {
    ($($operation:ident $method:ident($($request:ident: $takes:ty)?) -> $gives:ty, as $role:ident;)*) => {
        impl GateClient {$(
            #[doc = concat!("See [`GateService::", stringify!($method), "`].")]
            pub fn $method(&self $(, $request: $takes)?) -> Result<$gives, Error> {
                match self {
                    Self::Local(service) => {
                        Ok(wait(service.$method(&Caller::local(CallerRole::$role)? $(, $request)?))?)
                    }
                    Self::Remote(server) => {
                        let body: Option<serde_json::Result<Vec<u8>>> =
                            None$(.or(Some(serde_json::to_vec(&$request))))?;
                        let body = body.transpose().map_err(laas_server::Error::from)?;
                        read(&server.send(Operation::$operation.path(), body.as_deref())?)
                    }
                }
            }
        )*}
    };
}

calls! {
    Decide decide(proposal: Proposal) -> Answer, as Proxy;
    Propose propose(proposal: Proposal) -> Answer, as Proxy;
    Commit commit(commit: Commit) -> Answer, as Proxy;
    Shadow shadow(proposal: Proposal) -> ShadowAnswer, as Proxy;
    Tools tools(list: ToolList) -> ChangedTools, as Proxy;
    Wait wait(asked: Wait) -> Waited, as Proxy;
    Report report(effect: Effect) -> Settled, as Proxy;
    Submit submit(record: Envelope) -> Stored, as Operator;
    Receipt receipt(lookup: Lookup) -> Answer, as Operator;
    Queue queue() -> Vec<Ticket>, as Operator;
    Review review(lookup: TicketLookup) -> Review, as Operator;
    Blocked blocked() -> Vec<Blocked>, as Operator;
    Unsettled unsettled() -> Vec<Unsettled>, as Operator;
    Cases cases() -> Vec<Argument>, as Operator;
    Exceptions exceptions() -> Vec<ExceptionView>, as Operator;
    Policy policy() -> Applied, as Operator;
}

impl GateClient {
    /// Reads a request. The gate is shown one that is malformed, since a refusal in it still counts.
    pub fn read_request<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Error> {
        let request = laas_server::api::read(body);
        match self {
            _ if request.is_ok() => {}
            Self::Local(service) => {
                wait(service.keep_refusals_in(&Caller::local(CallerRole::Proxy)?, body, false))?
            }
            Self::Remote(server) => drop(server.send(Operation::Propose.path(), Some(body))),
        }
        Ok(request?)
    }

    /// Waits until a review closes, and says whether it did so in time.
    pub fn wait_until(&self, ticket: &str, deadline: Instant) -> Result<bool, Error> {
        loop {
            let seconds = deadline.saturating_duration_since(Instant::now()).as_secs();
            let open = self.wait(Wait { ticket: ticket.to_owned(), seconds })?.open;
            if !open || seconds == 0 {
                return Ok(!open);
            }
        }
    }
}

fn read<T: DeserializeOwned>(answer: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(answer).map_err(|cause| {
        let help = "check that it runs this version of laas";
        Error::request(format!("the gate's answer cannot be read: {cause}"), help)
    })
}

impl RemoteGate {
    /// It will send the token that the environment holds.
    pub fn new(address: &str) -> Result<Self, Error> {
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
        let agent = http::agent(loopback, TIMEOUT, IDLE_CONNECTIONS);
        Ok(Self { address: address.trim_end_matches('/').to_owned(), bearer, agent })
    }

    fn send(&self, path: &str, body: Option<&[u8]>) -> Result<Vec<u8>, Error> {
        let (Self { address, bearer, agent }, url) = (self, format!("{}{path}", self.address));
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
        let answer = response
            .body_mut()
            .with_config()
            .limit(MAX_ANSWER_BYTES)
            .read_to_vec()
            .map_err(failed)?;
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
}
