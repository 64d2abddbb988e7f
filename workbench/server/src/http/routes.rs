//! The path of each of the service's methods.

use std::pin::Pin;

use laas_evidence::Envelope;
use laas_gate::live::{Argument, Effect, ExceptionView};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::api::{
    self, Answer, Applied, Blocked, ChangedTools, Commit, Lookup, Proposal, Review, Settled,
    ShadowAnswer, Stored, Ticket, TicketLookup, ToolList, Unsettled, Wait, Waited,
};
use crate::{Caller, Error, GateService, Operation};

type Describe = fn(&mut SchemaGenerator) -> Schema;
type Reply<'a> = Pin<Box<dyn Future<Output = Result<Vec<u8>, Error>> + Send + 'a>>;

pub(super) struct Route {
    pub operation: Operation,
    pub summary: &'static str,
    /// A route that takes a body is a POST, and the rest are GETs.
    pub takes: Option<Describe>,
    pub gives: Describe,
    pub call: for<'a> fn(&'a GateService, &'a Caller, &'a [u8]) -> Reply<'a>,
}

impl Operation {
    /// Its path on a server.
    pub fn path(self) -> &'static str {
        match self {
            Self::Decide => "/v1/decide",
            Self::Propose => "/v1/propose",
            Self::Shadow => "/v1/shadow",
            Self::Tools => "/v1/tools",
            Self::Wait => "/v1/wait",
            Self::Commit => "/v1/commit",
            Self::Report => "/v1/effect",
            Self::Submit => "/v1/record",
            Self::Receipt => "/v1/receipt",
            Self::Queue => "/v1/queue",
            Self::Review => "/v1/review",
            Self::Blocked => "/v1/blocked",
            Self::Unsettled => "/v1/unsettled",
            Self::Cases => "/v1/cases",
            Self::Exceptions => "/v1/exceptions",
            Self::Policy => "/v1/policy",
            Self::Metrics => "/metrics",
        }
    }
}

const fn describe<T: JsonSchema>() -> Describe {
    SchemaGenerator::subschema_for::<T>
}

macro_rules! route {
    ($operation:ident $method:ident($($takes:ty)?) -> $gives:ty, $summary:literal) => {
        Route {
            operation: Operation::$operation,
            summary: $summary,
            takes: route!(@schema $($takes)?),
            gives: describe::<$gives>(),
            call: |service, caller, _body| Box::pin(async move {
                let answer: $gives = service.$method(caller $(, api::read::<$takes>(_body)?)?).await?;
                Ok(api::json_text(&answer)?.into_bytes())
            }),
        }
    };
    (@schema) => { None };
    (@schema $takes:ty) => { Some(describe::<$takes>()) };
}

pub(super) static ROUTES: [Route; 16] = [
    route!(Decide decide(Proposal) -> Answer, "Decide on an action, and commit it if it is allowed"),
    route!(Propose propose(Proposal) -> Answer, "Decide on an action, to be committed later"),
    route!(Commit commit(Commit) -> Answer, "Check a receipt again just before the effect, and spend it"),
    route!(Shadow shadow(Proposal) -> ShadowAnswer, "Say what a decision would be, and enforce nothing"),
    route!(Tools tools(ToolList) -> ChangedTools, "Pin the tools that are new, and name those that have changed"),
    route!(Wait wait(Wait) -> Waited, "Wait until a review closes"),
    route!(Report report(Effect) -> Settled, "Report what came of a dispatched action"),
    route!(Submit submit(Envelope) -> Stored, "Hand in a signed record"),
    route!(Receipt receipt(Lookup) -> Answer, "Read a stored receipt"),
    route!(Queue queue() -> Vec<Ticket>, "The open reviews"),
    route!(Review review(TicketLookup) -> Review, "What an answer to a review must say, even if it has closed"),
    route!(Blocked blocked() -> Vec<Blocked>, "The latest 1,000 blocked actions"),
    route!(Unsettled unsettled() -> Vec<Unsettled>, "The oldest 1,000 effects whose outcome is not known"),
    route!(Cases cases() -> Vec<Argument>, "Every assurance case as it stands"),
    route!(Exceptions exceptions() -> Vec<ExceptionView>, "The register of exceptions"),
    route!(Policy policy() -> Applied, "The policy that is applied"),
];
