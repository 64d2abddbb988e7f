//! Makes the records that people sign, from what they typed and what the gate holds.

use std::collections::BTreeMap;
use std::path::Path;

use laas_evidence::{Digest, Name};
use laas_gate::live::rules::{Case, Rung};
use laas_gate::live::{
    Approval, Argument, Exception, ExceptionKind, Facts, Period, Promotion, Record, Request,
    Scalar, Terms, Verdict, alarm_fact, dependency_facts,
};
use laas_policy::VerifierVerdict;
use laas_server::api::{Applied, Proposal, Review, TicketLookup};
use serde_json::Value;

use super::{GateClient, read_facts, read_json};
use crate::Error;
use crate::qualify::Plan;

/// For records that take effect once, or stand for good, whatever their expiry says.
pub const ONCE: Period = Period::days(1);

/// A reviewer's answer to a ticket.
pub fn answer(
    gate: &GateClient,
    ticket: &str,
    approved: bool,
    reason: Option<String>,
) -> Result<Record, Error> {
    let Review { action, context, tool, open } =
        gate.review(TicketLookup { ticket: ticket.to_owned() })?;
    if approved && !open {
        let help = "it opens again when the actor proposes the action again; `laas gate queue` lists those that are open";
        return Err(Error::request(format!("the review `{ticket}` has closed"), help));
    }
    Ok(Record::Approval(Approval { action, context, approved, tool, resources: None, reason }))
}

/// The verdict of a plan's verifier on the proposal in a file, under the rules with this pin. It is
/// bound to what the proposal says of its principal and its input.
pub fn verdict(
    plan: &Path,
    proposal: &Path,
    said: VerifierVerdict,
    rules: Digest,
) -> Result<Verdict, Error> {
    let claim = Plan::load(plan)?.claim;
    if !claim.verifier.members.is_empty() {
        return Err(Error::content(
            plan,
            "its verifier is a stack",
            "have the stack sign a verdict with each member's; see docs/live-gate.md",
        ));
    }
    let proposal: Proposal = read_json(proposal, "docs/live-gate.md shows a proposal")?;
    let input = proposal.bound_input();
    let Proposal { actor, tool, arguments, principal, input_trusted, .. } = proposal;
    let request = Request {
        actor: actor.unwrap_or(claim.actor.id),
        tool,
        arguments: arguments.into(),
        circumstances: Default::default(),
    };
    let terms = Terms {
        rules: Some(rules),
        principal: principal.map(|name| name.to_string()),
        untrusted_input: input_trusted.map(|trusted| !trusted),
        input,
        ..Terms::default()
    };
    Ok(Verdict { terms: Some(terms), ..super::plans::verdict_of(&claim.verifier, &request, said) })
}

/// Values by name. A name that is given two is refused, since either may be the bad news.
pub fn by_name<V: PartialEq>(
    given: impl IntoIterator<Item = (String, V)>,
) -> Result<BTreeMap<String, V>, Error> {
    let mut named = BTreeMap::new();
    for (name, value) in given {
        if named.get(&name).is_some_and(|earlier| *earlier != value) {
            return Err(Error::request(
                format!("`{name}` is given twice, and differently"),
                "give it once",
            ));
        }
        named.insert(name, value);
    }
    Ok(named)
}

/// `1.0` is typed as text, since it may be a version. Where a case needs a number, it is one.
fn as_measured(cases: &[Case], (name, value): (String, Scalar)) -> (String, Scalar) {
    let number = value.to_string().parse::<f64>().ok().filter(|number| number.is_finite());
    let number = number.filter(|_| cases.iter().any(|case| case.measures(&name)));
    (name, number.map_or(value, Scalar::Number))
}

/// The facts that were typed, with those of a JSON file, a monitor's output and a plan.
pub fn observation(
    gate: &GateClient,
    typed: Vec<(String, Scalar)>,
    file: Option<&Path>,
    monitor: Option<&Path>,
    plan: Option<&Path>,
) -> Result<Record, Error> {
    let alarms = monitor.map(monitor_facts).transpose()?.into_iter().flatten();
    let cases = gate.policy()?.rules.cases;
    let known = alarms
        .chain(typed.into_iter().map(|fact| as_measured(&cases, fact)))
        .map(|(name, value)| (name, Some(value)));
    let mut stated = by_name(file.map(read_facts).transpose()?.into_iter().flatten().chain(known))?;
    // A plan holds the qualified values, which must not hide one that was observed.
    for (name, value) in plan.map(plan_facts).transpose()?.into_iter().flatten() {
        stated.entry(name).or_insert(Some(value));
    }
    Ok(Record::Facts(stated))
}

/// What a plan's verifier and actor depend on now, as the facts that the gate compares.
fn plan_facts(plan: &Path) -> Result<Facts, Error> {
    let claim = Plan::load(plan)?.claim;
    let facts = dependency_facts(&claim.verifier, &claim.actor);
    Ok(facts.map(|(name, value)| (name, Scalar::Text(value))).collect())
}

/// The alarms in the output of `laas monitor --json`. It clears none: a pass may be of another
/// tier, or older than the alarm.
fn monitor_facts(path: &Path) -> Result<Facts, Error> {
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

/// One case of a gate: as it was signed, and as it stands.
pub struct CaseStanding {
    /// The case.
    pub case: Case,
    /// Its state.
    pub argument: Argument,
    policy_digest: Digest,
    /// The pin of the rules that it is part of.
    pub pin: Digest,
}

impl CaseStanding {
    /// Asks the gate.
    pub fn of(gate: &GateClient, id: &str) -> Result<Self, Error> {
        let Applied { rules, policy_digest, pin, .. } = gate.policy()?;
        let argument = gate.cases()?.into_iter().find(|argument| argument.case.as_str() == id);
        let absent = || {
            Error::request(
                format!("the signed rules have no case `{id}`"),
                "`laas case show` lists them",
            )
        };
        let (case, argument) = rules.case(id).cloned().zip(argument).ok_or_else(absent)?;
        Ok(Self { case, argument, policy_digest, pin })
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
            pins: self
                .argument
                .pins
                .clone()
                .into_iter()
                .chain(
                    pins.into_iter().map(|pin| as_measured(std::slice::from_ref(&self.case), pin)),
                )
                .collect(),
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
    ) -> Exception {
        let subject = self
            .argument
            .claims
            .iter()
            .find(|claim| claim.id == target)
            .and_then(|claim| claim.subject.clone());
        let (case, policy_digest) = (self.case.id.clone(), self.policy_digest);
        Exception {
            kind,
            case,
            target,
            task,
            subject,
            policy_digest,
            failure,
            rationale,
            max_uses: None,
            terms: None,
        }
    }
}
