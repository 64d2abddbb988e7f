//! Every call that a gate answers: who may make it, what it takes and what it does.

use std::sync::Arc;

use jiff::Timestamp;
use laas_evidence::Envelope;
use laas_gate::live::{Argument, Effect, ExceptionView, Reliance};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::CallerRole::{Actor, Operator, Proxy};
use crate::api::{
    Answer, Applied, Blocked, Commit, Lookup, Proposal, Settled, Stored, Ticket, Unsettled,
};
use crate::consult::consult;
use crate::deciding::Proposed;
use crate::{Caller, CallerRole, Error, Keeper, Session, Verifiers};

/// What a job gives back.
pub(crate) enum Reply {
    Json(Vec<u8>),
    Decided(Box<Answer>),
    /// This verifier must be called first.
    Ask(Box<Proposed>, Reliance),
}

impl Reply {
    fn of(value: &impl Serialize) -> Result<Self, Error> {
        Ok(Self::Json(serde_json::to_vec(value)?))
    }

    pub fn into_json(self) -> Result<Vec<u8>, Error> {
        match self {
            Self::Json(bytes) => Ok(bytes),
            Self::Decided(answer) => Ok(serde_json::to_vec(&answer)?),
            Self::Ask(..) => Err(Error::Unavailable("the verifier was not called".to_owned())),
        }
    }
}

pub(crate) type Job = Box<dyn FnOnce(&mut Session) -> Result<Reply, Error> + Send>;
type Describe = fn(&mut SchemaGenerator) -> Schema;

/// A call as it arrives.
pub(crate) struct Call<'a> {
    pub caller: &'a Caller,
    pub body: &'a [u8],
    pub verifiers: &'a Arc<dyn Verifiers>,
    pub now: Timestamp,
}

impl Call<'_> {
    fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let malformed = |cause: &dyn ToString| Error::Malformed(cause.to_string());
        let text = str::from_utf8(self.body).map_err(|cause| malformed(&cause))?;
        laas_policy::check_strict_json(text).map_err(|cause| malformed(&cause))?;
        if !text.trim_start().starts_with('{') {
            return Err(malformed(&"the body must be a JSON object"));
        }
        // Tracking the path costs time, so it is done only to explain a fault.
        serde_json::from_str(text).or_else(|_| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
                .map_err(|cause| malformed(&cause))
        })
    }

    fn proposal(&self, commit: bool) -> Result<Job, Error> {
        let proposed = Proposed::new(self.caller, self.read()?, commit, self.now)?;
        Ok(deciding(Box::new(proposed), Arc::clone(self.verifiers)))
    }
}

pub(crate) fn deciding(proposed: Box<Proposed>, verifiers: Arc<dyn Verifiers>) -> Job {
    Box::new(move |session| {
        let reaches = |picked: &Reliance| verifiers.reaches(picked, &proposed.request.actor);
        Ok(match session.propose(&proposed, reaches)? {
            Ok(answer) => Reply::Decided(Box::new(answer)),
            Err(picked) => Reply::Ask(proposed, picked),
        })
    })
}

pub(crate) struct Route {
    pub path: &'static str,
    pub summary: &'static str,
    pub roles: &'static [CallerRole],
    /// A route that takes a body is a POST, and the rest are GETs.
    pub takes: Option<Describe>,
    pub gives: Describe,
    /// All that needs no state is done here, off the keeper's thread.
    pub prepare: fn(&Call) -> Result<Job, Error>,
}

const fn post<In: JsonSchema, Out: JsonSchema>(
    path: &'static str,
    roles: &'static [CallerRole],
    summary: &'static str,
    prepare: fn(&Call) -> Result<Job, Error>,
) -> Route {
    Route {
        takes: Some(SchemaGenerator::subschema_for::<In>),
        roles,
        ..get::<Out>(path, summary, prepare)
    }
}

const fn get<Out: JsonSchema>(
    path: &'static str,
    summary: &'static str,
    prepare: fn(&Call) -> Result<Job, Error>,
) -> Route {
    Route {
        path,
        summary,
        roles: &[Operator],
        takes: None,
        gives: SchemaGenerator::subschema_for::<Out>,
        prepare,
    }
}

pub(crate) static ROUTES: [Route; 12] = [
    post::<Proposal, Answer>(
        "/v1/decide",
        &[Proxy],
        "Decide on an action, and commit it if it is allowed",
        |call| call.proposal(true),
    ),
    post::<Proposal, Answer>(
        "/v1/propose",
        &[Actor, Proxy],
        "Decide on an action, to be committed later",
        |call| call.proposal(false),
    ),
    post::<Commit, Answer>(
        "/v1/commit",
        &[Proxy],
        "Check a receipt again just before the effect, and spend it",
        |call| {
            let (commit, verifiers) = (call.read()?, Arc::clone(call.verifiers));
            Ok(Box::new(move |session| {
                Ok(Reply::Decided(Box::new(session.commit(commit, &*verifiers)?)))
            }))
        },
    ),
    post::<Effect, Settled>(
        "/v1/effect",
        &[Proxy],
        "Report what came of a dispatched action",
        |call| {
            let effect = call.read()?;
            Ok(Box::new(move |session| Reply::of(&session.report(&effect)?)))
        },
    ),
    post::<Envelope, Stored>("/v1/record", &[Operator], "Hand in a signed record", |call| {
        let envelope = call.read()?;
        Ok(Box::new(|session| Reply::of(&session.submit(envelope)?)))
    }),
    post::<Lookup, Answer>("/v1/receipt", &[Proxy, Operator], "Read a stored receipt", |call| {
        let Lookup { receipt } = call.read()?;
        Ok(Box::new(move |session| Reply::of(&session.receipt(&receipt)?)))
    }),
    get::<Vec<Ticket>>("/v1/queue", "The open reviews", |_| {
        Ok(Box::new(|session| Reply::of(&session.queue()?)))
    }),
    get::<Vec<Blocked>>("/v1/blocked", "The latest 1,000 blocked actions", |_| {
        Ok(Box::new(|session| Reply::of(&session.blocked()?)))
    }),
    get::<Vec<Unsettled>>(
        "/v1/unsettled",
        "The oldest 1,000 effects whose outcome is not known",
        |_| Ok(Box::new(|session| Reply::of(&session.unsettled()?))),
    ),
    get::<Vec<Argument>>("/v1/cases", "Every assurance case as it stands", |_| {
        Ok(Box::new(|session| Reply::of(&session.cases()?)))
    }),
    get::<Vec<ExceptionView>>("/v1/exceptions", "The register of exceptions", |_| {
        Ok(Box::new(|session| Reply::of(&session.exceptions())))
    }),
    get::<Applied>("/v1/policy", "The policy that is applied", |_| {
        Ok(Box::new(|session| Reply::of(&session.applied())))
    }),
];

impl Keeper {
    /// Answers one call of the HTTP interface in this process, as JSON. Whoever can open the
    /// state may make any call.
    pub fn call(
        &mut self,
        path: &str,
        body: &[u8],
        verifiers: &Arc<dyn Verifiers>,
        now: impl Fn() -> Timestamp,
    ) -> Result<Vec<u8>, Error> {
        let route =
            ROUTES.iter().find(|route| route.path == path).ok_or(Error::NotFound("call"))?;
        let name = "local".parse().map_err(|_| Error::Unauthenticated)?;
        let job = (route.prepare)(&Call {
            caller: &Caller { name, role: Proxy },
            body,
            verifiers,
            now: now(),
        })?;
        // There may be no server to do it.
        while self.transact(now(), |session| session.tidy())? {}
        match self.transact(now(), job)? {
            Reply::Ask(proposed, _) => consult(proposed, &**verifiers, |proposed| {
                self.transact(now(), deciding(proposed, Arc::clone(verifiers)))
            })?,
            reply => reply,
        }
        .into_json()
    }
}
