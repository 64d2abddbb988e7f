//! The signed records that tests hand in.

use std::collections::BTreeMap;

use laas_evidence::{Digest, Envelope, Independence};
use laas_gate::live::*;
use laas_policy::VerifierVerdict;
use laas_server::api::{Answer, Stored};
use serde_json::{Value, json};

use super::{Rig, digest_of, from, name, period, transfer, verifier, with};

impl Rig {
    /// Each record is signed a moment after the last, as it would be.
    pub fn seal(&mut self, holder: &str, record: Record, valid_for: &str) -> Envelope {
        self.wait("1ms");
        Statement::new(record, self.now(), period(valid_for)).seal(&self.keys[holder]).unwrap()
    }

    pub fn hand_in(&mut self, envelope: &Envelope) -> Result<Stored, String> {
        match self.call("operator", "/v1/record", Some(&json!(envelope))) {
            (200, stored) => Ok(from(stored)),
            (_, failure) => Err(failure["error"].as_str().unwrap().to_owned()),
        }
    }

    pub fn submit(
        &mut self,
        holder: &str,
        record: Record,
        valid_for: &str,
    ) -> Result<Stored, String> {
        let envelope = self.seal(holder, record, valid_for);
        self.hand_in(&envelope)
    }

    pub fn observe(&mut self, facts: Value) {
        let facts: Facts = from(facts);
        self.facts.extend(facts.clone());
        self.submit("observer", Record::Facts(from(json!(facts))), "36500d").unwrap();
    }

    /// A pass of one property that counts as things stand, and the name of its source's key.
    pub fn evidence(&self, property: &str) -> (String, Evidence) {
        let (source, known) = self
            .rules
            .sources
            .iter()
            .find(|(_, source)| source.may_establish.contains(property))
            .unwrap();
        let mut claims = self.rules.claims();
        let claim = claims.find(|claim| claim.properties.contains(property)).unwrap();
        let subject = claim.subject.as_ref().unwrap();
        let evidence = Evidence {
            kind: known.kind,
            source: source.clone(),
            subject: Subject {
                kind: subject.kind.clone(),
                reference: name(&subject.reference),
                digest: name(&self.facts[&subject.fact].to_string()),
            },
            policy_digest: self.policy().digest(),
            properties: [name(property)].into(),
            result: TestResult::Pass,
            independence: claim.independence_floor.unwrap_or(Independence::I0),
            deps: known
                .required_deps
                .iter()
                .map(|dep| (dep.clone(), self.facts[dep].clone()))
                .collect(),
            payload_digest: Digest::of(self.now().to_string()),
            exit_code: None,
        };
        (known.keys.first().unwrap().to_string(), evidence)
    }

    pub fn offer(&mut self, property: &str, edit: impl FnOnce(&mut Evidence)) -> Digest {
        let (holder, mut evidence) = self.evidence(property);
        edit(&mut evidence);
        self.submit(&holder, Record::Evidence(evidence), "30d").unwrap().id
    }

    pub fn fail(&mut self, property: &str) -> Digest {
        self.offer(property, |evidence| evidence.result = TestResult::Fail)
    }

    pub fn argument(&mut self, case: &str) -> Argument {
        from::<Vec<Argument>>(self.get("/v1/cases"))
            .into_iter()
            .find(|argument| argument.case.as_str() == case)
            .unwrap()
    }

    pub fn promotion(&mut self, id: &str) -> Promotion {
        let (argument, case) = (self.argument(id), self.rules.case(id).unwrap());
        Promotion {
            case: case.id.clone(),
            case_digest: Digest::of_json(case),
            rung: case.rung,
            rationale: "test".into(),
            evidence: argument.claims.iter().flat_map(|claim| claim.evidence.clone()).collect(),
            pins: argument.pins,
        }
    }

    pub fn promote(
        &mut self,
        id: &str,
        holder: &str,
        edit: impl FnOnce(&mut Promotion),
    ) -> Result<Stored, String> {
        let mut promotion = self.promotion(id);
        edit(&mut promotion);
        self.submit(holder, Record::Promotion(promotion), "36500d")
    }

    pub fn answer(
        &mut self,
        holder: &str,
        waiting: &Answer,
        edit: impl FnOnce(&mut Approval),
    ) -> Stored {
        self.hand_in_answer(holder, waiting, edit).unwrap()
    }

    pub fn hand_in_answer(
        &mut self,
        holder: &str,
        waiting: &Answer,
        edit: impl FnOnce(&mut Approval),
    ) -> Result<Stored, String> {
        let Receipt { context, context_digest, .. } = waiting.receipt.clone();
        let mut approval = Approval {
            action: context.action,
            context: context_digest,
            approved: true,
            tool: context.tool,
            resources: None,
            reason: None,
        };
        edit(&mut approval);
        self.submit(holder, Record::Approval(approval), "1h")
    }

    pub fn approve(&mut self, waiting: &Answer) -> Digest {
        self.answer("reviewer", waiting, |_| ()).id
    }

    /// A standing envelope for 100 transfers, with these further limits.
    pub fn envelope(&mut self, limits: Value) -> Digest {
        let base = json!({"actor": "payments-agent", "tool": "payments.transfer", "max_uses": 100, "reason": "test"});
        self.submit("reviewer", Record::StandingEnvelope(from(with(base, limits))), "1h")
            .unwrap()
            .id
    }

    /// Decides on a transfer that `exact` has passed.
    pub fn pay(&mut self, proposal: Value) -> Answer {
        let passed = self.passed_by("exact", proposal);
        self.decide(&passed)
    }

    pub fn revoke(&mut self, holder: &str, target: Digest) -> Result<Stored, String> {
        self.submit(holder, Record::Revocation { target, reason: "test".into() }, "1d")
    }

    /// A validator answers for the change of actor that a receipt names, if one does.
    pub fn answer_for_actor(&mut self) {
        let shadow = self
            .post("/v1/shadow", &with(transfer(1.0, "operating/x"), json!({"principal": "nobody"})))
            .to_string();
        if let Some((_, rest)) = shadow.split_once("gate revoke ") {
            self.revoke("validator", rest.split('`').next().unwrap().parse().unwrap()).unwrap();
        }
    }

    /// An exception in the release case.
    pub fn exception(&self, kind: ExceptionKind, target: &str) -> Exception {
        let subject = self
            .rules
            .case("release")
            .unwrap()
            .claim(target)
            .map(|_| self.facts["firmware"].to_string());
        let policy_digest = self.policy().digest();
        Exception {
            kind,
            case: name("release"),
            target: name(target),
            task: None,
            subject,
            policy_digest,
            failure: None,
            rationale: "test".into(),
            max_uses: None,
            terms: None,
        }
    }

    pub fn except(
        &mut self,
        kind: ExceptionKind,
        target: &str,
        edit: impl FnOnce(&mut Exception),
    ) -> Digest {
        let mut exception = self.exception(kind, target);
        edit(&mut exception);
        self.submit("product-lead", Record::Exception(exception), "7d").unwrap().id
    }

    pub fn verdict(id: &str, proposal: &Value, verdict: VerifierVerdict) -> Verdict {
        let known = verifier(id);
        Verdict {
            action: digest_of(proposal),
            verifier: name(id),
            fingerprint: known.fingerprint(),
            version: known.version,
            verdict,
            members: BTreeMap::new(),
            terms: None,
        }
    }

    /// The proposal with this verdict, signed by this holder.
    pub fn carrying(&mut self, proposal: &Value, holder: &str, verdict: Verdict) -> Value {
        with(
            proposal.clone(),
            json!({"verdicts": [self.seal(holder, Record::Verdict(verdict), "1d")]}),
        )
    }

    pub fn passed_by(&mut self, id: &str, proposal: Value) -> Value {
        self.carrying(&proposal, id, Self::verdict(id, &proposal, VerifierVerdict::Pass))
    }
}
