//! Makes the records that people sign, from what they typed and what the gate holds.

use std::collections::BTreeSet;
use std::path::Path;

use laas_evidence::{Digest, Independence, Name};
use laas_gate::live::rules::{Case, Rung};
use laas_gate::live::{
    Approval, Argument, Evidence, Exception, ExceptionKind, Facts, Promotion, Record, Request,
    Scalar, Subject, Verdict, alarm_fact, dependency_facts,
};
use laas_policy::VerifierVerdict;
use laas_server::api::{Applied, Proposal, Ticket};
use serde_json::Value;

use super::{Door, outside, read_json};
use crate::Error;
use crate::files::read_bytes;
use crate::qualify::Plan;

const MAX_EVIDENCE_BYTES: u64 = 256 << 20;

/// A reviewer's answer to an open ticket.
pub fn answer(
    door: &mut Door,
    ticket: &str,
    approved: bool,
    reason: Option<String>,
) -> Result<Record, Error> {
    let found = door.get::<Vec<Ticket>>("/v1/queue")?.into_iter().find(|open| open.id == ticket);
    let gone = || {
        Error::request(
            format!("no review `{ticket}` is open"),
            "`laas gate queue` lists those that are",
        )
    };
    let ticket = found.ok_or_else(gone)?;
    let (context, digest) = (ticket.receipt.context, ticket.receipt.context_digest);
    let approval = Approval {
        action: context.action,
        context: digest,
        approved,
        tool: context.tool,
        resources: None,
        reason,
    };
    Ok(Record::Approval(approval))
}

/// The verdict of a plan's verifier on the proposal in a file.
pub fn verdict(plan: &Path, proposal: &Path, said: VerifierVerdict) -> Result<Verdict, Error> {
    let claim = Plan::load(plan)?.claim;
    if !claim.verifier.members.is_empty() {
        return Err(Error::content(
            plan,
            "its verifier is a stack",
            "have the stack sign a verdict with each member's; see docs/live-gate.md",
        ));
    }
    let Proposal { actor, tool, arguments, .. } =
        read_json(proposal, "docs/live-gate.md shows a proposal")?;
    let request = Request {
        actor: actor.unwrap_or(claim.actor.id),
        tool,
        arguments: arguments.into(),
        circumstances: Default::default(),
    };
    Ok(super::plans::verdict_of(&claim.verifier, &request, said))
}

/// What a plan's verifier and actor depend on now, as the facts that the gate compares.
pub fn plan_facts(plan: &Path) -> Result<Facts, Error> {
    let claim = Plan::load(plan)?.claim;
    let facts = dependency_facts(&claim.verifier, &claim.actor);
    Ok(facts.map(|(name, value)| (name, Scalar::Text(value))).collect())
}

/// The alarms in the output of `laas monitor --json`. It clears none: a pass may be of another
/// tier, or older than the alarm.
pub fn monitor_facts(path: &Path) -> Result<Facts, Error> {
    let help = "give the output of `laas monitor --json`, on data with a `verifier_id` column";
    let output: Value = read_json(path, help)?;
    let results = output.get("results").and_then(Value::as_array).into_iter().flatten();
    let read = |result: &Value| {
        result.get("alarm_at")?;
        Some((
            alarm_fact(result.get("verifier_id")?.as_str()?),
            result.get("verdict")?.as_str()?.to_owned(),
        ))
    };
    let verdicts = results.map(read).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty());
    let verdicts =
        verdicts.ok_or_else(|| Error::content(path, "it names no monitored verifier", help))?;
    let alarms = verdicts.into_iter().filter(|(_, verdict)| verdict == "fail");
    Ok(alarms.map(|(fact, _)| (fact, Scalar::Bool(true))).collect())
}

/// What a source says of a file that another tool wrote.
pub struct Offer {
    /// The source in the rules.
    pub source: Name,
    /// What the file is about.
    pub subject: Name,
    /// That subject's digest. A file that names exactly one needs none.
    pub digest: Option<Name>,
    /// What it establishes.
    pub properties: BTreeSet<Name>,
    /// The class that the source declares.
    pub independence: Independence,
    /// The facts under which it was gathered.
    pub deps: Facts,
}

/// Evidence whose result is read from the file, and is never the submitter's to state.
pub fn evidence(applied: &Applied, path: &Path, offer: Offer) -> Result<Evidence, Error> {
    let Offer { source, subject, digest, properties, independence, deps } = offer;
    let unknown = |what: String| {
        Error::request(
            format!("the signed rules have no {what}"),
            "`laas gate pin` signs new rules",
        )
    };
    let known =
        applied.rules.sources.get(&source).ok_or_else(|| unknown(format!("source `{source}`")))?;
    // A failure under a mistyped name would count against nothing.
    let claims = applied.rules.claims();
    let claims: Vec<_> = claims
        .filter_map(|claim| Some((claim.subject.as_ref().filter(|s| s.names(&subject))?, claim)))
        .collect();
    let (claimed, _) = claims.first().ok_or_else(|| unknown(format!("claim about `{subject}`")))?;
    if let Some(stray) =
        properties.iter().find(|p| !claims.iter().any(|(_, claim)| claim.properties.contains(*p)))
    {
        return Err(unknown(format!("claim that needs `{stray}` of `{subject}`")));
    }

    let bytes = read_bytes(path, MAX_EVIDENCE_BYTES)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let shown = outside::read(known, &text)
        .map_err(|fault| Error::content(path, fault, "check the source's `kind`"))?;
    let digest = match (digest, shown.subjects.as_deref()) {
        (Some(given), Some(named)) if !named.iter().any(|digest| digest == given.as_str()) => {
            return Err(Error::content(
                path,
                format!("it is not about `{given}`"),
                format!("it names: {}", named.join(", ")),
            ));
        }
        (None, Some([only])) => only.parse().ok(),
        (given, _) => given,
    };
    let digest = digest.ok_or_else(|| {
        Error::content(path, "it does not name one subject", "say which with `--digest`")
    })?;
    Ok(Evidence {
        subject: Subject { kind: claimed.kind.clone(), reference: subject, digest },
        policy_digest: applied.policy_digest,
        result: shown.result,
        payload_digest: Digest::of(&bytes),
        kind: known.kind,
        source,
        properties,
        independence,
        deps,
        exit_code: None,
    })
}

/// One case of a gate: as it was signed, and as it stands.
pub struct Standing {
    /// The case.
    pub case: Case,
    /// Its state.
    pub argument: Argument,
    policy_digest: Digest,
}

impl Standing {
    /// Asks the gate.
    pub fn of(door: &mut Door, id: &str) -> Result<Self, Error> {
        let Applied { rules, policy_digest, .. } = door.get("/v1/policy")?;
        let argument = door
            .get::<Vec<Argument>>("/v1/cases")?
            .into_iter()
            .find(|argument| argument.case.as_str() == id);
        let absent = || {
            Error::request(
                format!("the signed rules have no case `{id}`"),
                "`laas case show` lists them",
            )
        };
        let (case, argument) = rules.case(id).cloned().zip(argument).ok_or_else(absent)?;
        Ok(Self { case, argument, policy_digest })
    }

    /// A promotion on the current pins with these changed, citing the evidence that counts now.
    pub fn promotion(
        &self,
        rung: Option<Rung>,
        pins: Facts,
        rationale: String,
    ) -> Result<Record, Error> {
        if let Some(stray) = pins.keys().find(|name| !self.case.pins.contains_key(*name)) {
            return Err(Error::request(
                format!("the case pins no `{stray}`"),
                "`laas case show` lists its defeaters",
            ));
        }
        let counting = self.argument.claims.iter().flat_map(|claim| claim.evidence.iter().copied());
        Ok(Record::Promotion(Promotion {
            case: self.case.id.clone(),
            case_digest: Digest::of_json(&self.case),
            rung: rung.unwrap_or(self.case.rung),
            evidence: counting.collect(),
            pins: self.argument.pins.clone().into_iter().chain(pins).collect(),
            rationale,
        }))
    }

    /// An exception, bound to the policy and to its claim's subject as they are now.
    pub fn exception(
        &self,
        kind: ExceptionKind,
        target: Name,
        task: Option<String>,
        failure: Option<Digest>,
        rationale: String,
    ) -> Record {
        let subject = self
            .argument
            .claims
            .iter()
            .find(|claim| claim.id == target)
            .and_then(|claim| claim.subject.clone());
        let (case, policy_digest) = (self.case.id.clone(), self.policy_digest);
        Record::Exception(Exception {
            kind,
            case,
            target,
            task,
            subject,
            policy_digest,
            failure,
            rationale,
        })
    }
}
