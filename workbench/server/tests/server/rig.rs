//! A registry, keys and a gate. Unless told otherwise the server is restarted before every call,
//! so nothing that a test shows can rest on memory. At the end every receipt is replayed.

use std::collections::{BTreeMap, HashMap};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use jiff::Timestamp;
use laas_evidence::{
    Actor, Basis, Component, Dependency, Digest, Document, Envelope, EvidenceKind, Independence,
    Name, Role, SecretKey, TrustedKey, Verifier,
};
use laas_gate::live::rules::Case;
use laas_gate::live::*;
use laas_policy::{BUILT_IN_BUNDLE, Bundle, Tier, VerifierKind, VerifierVerdict};
use laas_registry::{Attempt, Event, Grant, Publisher};
use laas_server::api::{Answer, Stored};
use laas_server::trace::Trace;
use laas_server::{Caller, CallerRole, Keeper, NoVerifiers, Origin, Server, Verifiers};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub const KEYS: [(&str, &[Role], Option<Independence>); 11] = [
    ("gate", &[Role::Gate], None),
    ("auditor", &[Role::Auditor], None),
    ("observer", &[Role::Observer], None),
    ("sre-lead", &[Role::Approver], None),
    ("product-lead", &[Role::Approver], None),
    ("reviewer", &[Role::Approver], None),
    ("replay-harness", &[Role::Source], None),
    ("ci", &[Role::Source], Some(Independence::I2)),
    ("electrical-reviewer", &[Role::Source], Some(Independence::I3)),
    ("judge", &[Role::Verifier], None),
    ("exact", &[Role::Verifier], None),
];

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn period(text: &str) -> Period {
    text.parse().unwrap()
}

pub fn dataset(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../datasets").join(path))
        .unwrap()
}

pub fn rules_of(folder: &str) -> Rules {
    let case = |file: &str| Case::from_toml(&dataset(&format!("{folder}/{file}")));
    Rules::from_toml(&dataset(&format!("{folder}/gate.toml")), case).unwrap()
}

pub fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// `base` with these fields set.
pub fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

pub fn restart() -> Value {
    serde_json::from_str(&dataset("k8s-remediator/restart.json")).unwrap()
}

pub fn sensor(tool: &str) -> Value {
    json!({"actor": "sensor-agent", "tool": tool, "arguments": {"to": "bench-1"}, "self_check": "pass"})
}

pub fn release() -> Value {
    sensor("firmware.release")
}

pub fn transfer(amount: f64, to: &str) -> Value {
    json!({"actor": "payments-agent", "tool": "payments.transfer", "arguments": {"from": "operating/main", "to": to, "amount": amount}})
}

pub fn digest_of(proposal: &Value) -> Digest {
    Digest::of_json(
        &json!({"actor": proposal["actor"], "tool": proposal["tool"], "arguments": proposal["arguments"]}),
    )
}

pub fn payments_agent() -> Actor {
    Actor {
        id: name("payments-agent"),
        lineage: name("alder"),
        depends_on: [("model".into(), Dependency::Value("alder-3".into()))].into(),
    }
}

pub fn verifier(id: &str) -> Verifier {
    let (kind, lineage) = if id == "exact" {
        (VerifierKind::Deterministic, "n/a")
    } else {
        (VerifierKind::Model, "birch")
    };
    let depends_on = [("code".into(), Dependency::Value("v1".into()))].into();
    Verifier {
        whole: Component { id: name(id), kind, lineage: name(lineage), depends_on },
        version: "1.0.0".parse().unwrap(),
        members: Vec::new(),
    }
}

pub trait Expect {
    fn is(self, next: Next, codes: &[&str]) -> Self;
    fn passes(self) -> Self;
    fn waived(self) -> Self;
}

impl Expect for Answer {
    /// A code may be followed by a space and its target.
    #[track_caller]
    fn is(self, next: Next, codes: &[&str]) -> Self {
        let findings = &self.receipt.findings;
        assert_eq!(self.receipt.next, next, "{findings:#?}");
        assert_eq!(self.receipt.status == Status::Blocked, next != Next::Act);
        assert!(next == Next::Act || !self.dispatch);
        for code in codes {
            assert!(
                findings
                    .iter()
                    .any(|f| f.code == *code || format!("{} {}", f.code, f.target) == *code),
                "no {code} in {findings:#?}"
            );
        }
        self
    }

    #[track_caller]
    fn passes(self) -> Self {
        assert_eq!(self.receipt.status, Status::Pass, "{:#?}", self.receipt.findings);
        self.is(Next::Act, &[])
    }

    #[track_caller]
    fn waived(self) -> Self {
        assert_eq!(self.receipt.status, Status::Waived, "{:#?}", self.receipt.findings);
        self.is(Next::Act, &[])
    }
}

type Running = (String, oneshot::Sender<()>, JoinHandle<Result<(), laas_server::Error>>);

pub struct Rig {
    pub folder: TempDir,
    pub origin: Origin,
    pub keys: HashMap<String, SecretKey>,
    pub tokens: HashMap<String, String>,
    pub rules: Rules,
    pub facts: Facts,
    pub verifiers: Arc<dyn Verifiers>,
    pub restarts: bool,
    pub verifies: bool,
    clock: Arc<Mutex<Timestamp>>,
    running: Option<Running>,
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

pub fn send(url: &str, token: &str, body: Option<&str>) -> (u16, String) {
    let bearer = format!("Bearer {token}");
    let response = match body {
        Some(body) => agent().post(url).header("authorization", bearer).send(body),
        None => agent().get(url).header("authorization", bearer).call(),
    };
    let mut response = response.unwrap();
    (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
}

impl Rig {
    pub fn new(rules: Rules) -> Self {
        let (folder, validator) = (TempDir::new().unwrap(), SecretKey::generate().unwrap());
        let (registry, now) =
            (folder.path().join("registry"), "2027-01-01T00:00:00Z".parse().unwrap());
        let founder = Publisher::create(
            &registry,
            &validator,
            "validator",
            &Bundle::parse(BUILT_IN_BUNDLE).unwrap(),
            now,
        )
        .unwrap();
        let mut rig = Self {
            origin: Origin { registry, trusted: founder.to_string().parse().unwrap() },
            keys: [("validator".to_owned(), validator)].into(),
            tokens: HashMap::new(),
            facts: Facts::new(),
            verifiers: Arc::new(NoVerifiers),
            restarts: true,
            verifies: true,
            clock: Arc::new(Mutex::new(now)),
            running: None,
            folder,
            rules,
        };
        let added =
            KEYS.map(|(holder, roles, independence)| rig.new_key(holder, roles, independence));
        rig.publish_all(added.map(|event| (event, Vec::new())));
        rig.pin(|_| ());
        let actor = rig.rules.actors.keys().next().unwrap().clone();
        let mut keeper = rig.keeper();
        for role in
            [CallerRole::Actor, CallerRole::Proxy, CallerRole::Operator, CallerRole::Monitor]
        {
            let caller = Caller {
                name: if role == CallerRole::Actor {
                    actor.clone()
                } else {
                    name(&role.to_string())
                },
                role,
            };
            rig.tokens.insert(
                role.to_string(),
                keeper.transact(now, |s| s.issue_token(caller, period("36500d"))).unwrap(),
            );
        }
        rig
    }

    /// Case K, promoted on its baseline.
    pub fn k8s(edit: impl FnOnce(&mut Case)) -> Self {
        let mut rules = rules_of("k8s-remediator");
        edit(&mut rules.cases[0]);
        let mut rig = Self::new(rules);
        let mut facts: Value = serde_json::from_str(&dataset("k8s-remediator/facts.json")).unwrap();
        facts.as_object_mut().unwrap().remove("budget_remaining");
        rig.observe(facts);
        rig.offer("incident_replay", |_| ());
        rig.promote("k8s-remediator", "sre-lead", |_| ()).unwrap();
        rig
    }

    /// The sensor's three cases, promoted, with passing evidence of all but these properties.
    pub fn sensor(without: &[&str], edit: impl FnOnce(&mut Rules)) -> Self {
        let mut rules = rules_of("temperature-sensor");
        edit(&mut rules);
        let mut rig = Self::new(rules);
        rig.restarts = false;
        rig.observe(serde_json::from_str(&dataset("temperature-sensor/facts.json")).unwrap());
        for case in rig.rules.cases.clone() {
            for claim in case.claims.iter().filter(|claim| !without.contains(&claim.id.as_str())) {
                rig.offer(claim.id.as_str(), |_| ());
            }
            rig.promote(case.id.as_str(), "product-lead", |_| ()).unwrap();
        }
        rig.restarts = true;
        rig
    }

    /// The payments rules, with `exact` qualified for transfers.
    pub fn payments(edit: impl FnOnce(&mut Rules)) -> Self {
        let mut rules = rules_of(".");
        edit(&mut rules);
        let mut rig = Self::new(rules);
        rig.qualify(verifier("exact"), "ledger.entry-balances", Some(4));
        rig.observe(json!({"payments-agent.model": "alder-3"}));
        rig
    }

    pub fn now(&self) -> Timestamp {
        *self.clock.lock().unwrap()
    }

    pub fn wait(&mut self, length: &str) {
        self.set_clock(period(length).after(self.now()));
    }

    pub fn set_clock(&mut self, time: Timestamp) {
        *self.clock.lock().unwrap() = time;
    }

    pub fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn keeper(&self) -> Keeper {
        Keeper::open(&self.state(), self.origin.clone(), true).unwrap()
    }

    pub fn policy(&self) -> Policy {
        Policy::new(&self.origin.snapshot().unwrap()).unwrap()
    }

    fn publish_all(&self, events: impl IntoIterator<Item = (Event, Vec<Document>)>) {
        let mut publisher =
            Publisher::open(&self.origin.registry, &self.origin.trusted, None).unwrap();
        for (event, evidence) in events {
            publisher.append(event, &evidence, None, &self.keys["validator"], self.now()).unwrap();
        }
    }

    pub fn publish(&self, event: Event, evidence: Vec<Document>) {
        self.publish_all([(event, evidence)]);
    }

    fn new_key(
        &mut self,
        holder: &str,
        roles: &[Role],
        independence: Option<Independence>,
    ) -> Event {
        let key = SecretKey::generate().unwrap();
        let plain =
            TrustedKey::new(key.public(), roles.iter().copied().collect(), holder.to_owned());
        let groups = (!holder.ends_with("-lead")).then(|| name("on-call")).into_iter().collect();
        self.keys.insert(holder.to_owned(), key);
        Event::KeyAdded(TrustedKey { groups, independence, ..plain })
    }

    pub fn add_key(&mut self, holder: &str, roles: &[Role], independence: Option<Independence>) {
        let event = self.new_key(holder, roles, independence);
        self.publish(event, Vec::new());
    }

    pub fn revoke_key(&self, holder: &str, compromised: bool) {
        self.publish(
            Event::KeyRevoked { key: self.keys[holder].public(), compromised },
            Vec::new(),
        );
    }

    pub fn pin(&mut self, edit: impl FnOnce(&mut Rules)) {
        edit(&mut self.rules);
        let document = Document::new(EvidenceKind::Rules, &self.rules);
        self.publish(Event::RulesPinned { rules: document.id() }, vec![document]);
    }

    /// Records what `laas qualify` would for no escapes in 1,000, or with no ceiling, a refusal.
    pub fn qualify(&self, verifier: Verifier, class: &str, ceiling: Option<u8>) {
        let dossier =
            Document::new(EvidenceKind::Dossier, &json!([verifier.pin(), class, ceiling]));
        let exact = verifier.whole.kind == VerifierKind::Deterministic;
        let bound = 1.0 - 0.05_f64.powf(1.0 / 1000.0);
        let grant = ceiling.map(|ceiling| Grant {
            ct_ceiling: ceiling.try_into().unwrap(),
            independence_basis: if exact {
                Basis::Deterministic
            } else {
                Basis::DistinctLineageLowCorrelation
            },
            residual_error_bounds: [(Tier::CT2, bound), (Tier::CT3, bound)]
                .into_iter()
                .filter(|_| !exact)
                .collect(),
            error_correlation: (!exact).then_some(0.1),
            expires_at: period("90d").after(self.now()),
        });
        let attempt = Attempt {
            actor: payments_agent(),
            claim_class: name(class),
            target_ct: Tier::CT3,
            criteria: self.policy().bundle().criteria(),
            dossier: dossier.id(),
            evidence: Vec::new(),
            barred_from_ct: None,
            looks: Vec::new(),
            sections: BTreeMap::new(),
            plan: None,
            verifier,
            grant,
        };
        self.publish(Event::Attempted(Box::new(attempt)), vec![dossier]);
    }

    pub fn stop(&mut self) {
        if let Some((_, stop, server)) = self.running.take() {
            drop(stop);
            let stopped = server.join().unwrap();
            assert!(stopped.is_ok() || !self.verifies, "{stopped:?}");
        }
    }

    pub fn url(&mut self) -> String {
        if self.restarts {
            self.stop();
        }
        if self.running.is_none() {
            let (listener, (stop, stopped)) =
                (TcpListener::bind("127.0.0.1:0").unwrap(), oneshot::channel());
            let (url, clock) =
                (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&self.clock));
            let server = Server {
                keeper: self.keeper(),
                key: self.keys["gate"].reveal().parse().unwrap(),
                verifiers: Arc::clone(&self.verifiers),
                anchor_every: period("1m"),
                clock: Arc::new(move || *clock.lock().unwrap()),
            };
            self.running = Some((
                url,
                stop,
                std::thread::spawn(move || server.run_until(listener, || Ok(stopped))),
            ));
        }
        self.running.as_ref().unwrap().0.clone()
    }

    pub fn call(&mut self, role: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        let url = self.url() + path;
        let (status, text) = send(&url, &self.tokens[role], body.map(Value::to_string).as_deref());
        (status, serde_json::from_str(&text).unwrap())
    }

    #[track_caller]
    pub fn post(&mut self, path: &str, body: &Value) -> Value {
        let (status, answer) = self.call("proxy", path, Some(body));
        assert_eq!(status, 200, "{answer}");
        answer
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Value {
        let (status, answer) = self.call("operator", path, None);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    #[track_caller]
    pub fn propose(&mut self, proposal: &Value) -> Answer {
        from(self.post("/v1/propose", proposal))
    }

    #[track_caller]
    pub fn decide(&mut self, proposal: &Value) -> Answer {
        from(self.post("/v1/decide", proposal))
    }

    #[track_caller]
    pub fn commit(&mut self, receipt: &Answer, call: &Value) -> Answer {
        from(self.post("/v1/commit", &json!({"receipt": receipt.id, "actor": call["actor"], "tool": call["tool"], "arguments": call["arguments"]})))
    }

    #[track_caller]
    pub fn succeed(&mut self, dispatched: &Answer, harmful: bool) -> Value {
        let observed = dispatched.receipt.context.action;
        self.post("/v1/effect", &json!({"receipt": dispatched.id, "outcome": "succeeded", "observed": observed, "harmful": harmful}))
    }

    /// Each record is signed a moment after the last, as it would be.
    pub fn seal(&mut self, holder: &str, record: Record, valid_for: &str) -> Envelope {
        self.wait("1ms");
        Statement::new(record, self.now(), period(valid_for)).seal(&self.keys[holder])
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
        let mut claims = self.rules.cases.iter().flat_map(|case| &case.claims);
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
        self.submit(holder, Record::Approval(approval), "1h").unwrap()
    }

    pub fn approve(&mut self, waiting: &Answer) -> Digest {
        self.answer("reviewer", waiting, |_| ()).id
    }

    pub fn revoke(&mut self, holder: &str, target: Digest) -> Result<Stored, String> {
        self.submit(holder, Record::Revocation { target, reason: "test".into() }, "1d")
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

    pub fn trace(&self) -> Trace {
        Trace::open(&self.state()).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.stop();
            if self.verifies {
                self.trace().verify(&self.origin, &[], self.now()).unwrap();
            }
        }
    }
}
