//! A registry, keys and a gate. Unless told otherwise the server is restarted before every call,
//! so nothing that a test shows can rest on memory. At the end every receipt is replayed.

mod expect;
mod records;
mod registry;
mod samples;
mod store;

use std::collections::HashMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use jiff::Timestamp;
use laas_evidence::{Independence, Role, SecretKey};
use laas_gate::live::rules::Case;
use laas_gate::live::*;
use laas_policy::{BUILT_IN_BUNDLE, Bundle};
use laas_registry::Publisher;
use laas_server::api::Answer;
use laas_server::trace::Trace;
use laas_server::{
    Anchoring, Caller, CallerRole, GateService, GateState, NoVerifiers, Origin, Reading, Server,
    StateAddress, StateOptions, Transport, Verifiers,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub use expect::Expect;
pub use samples::*;
pub use store::{Database, on_one_gate, on_sqlite};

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
    clock: Arc<Mutex<Reading>>,
    pub database: Option<Database>,
    /// The first is the one that was called last.
    running: Vec<Running>,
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
            origin: Origin {
                registry,
                trusted: founder.to_string().parse().unwrap(),
                trust_file: None,
            },
            keys: [("validator".to_owned(), validator)].into(),
            tokens: HashMap::new(),
            facts: Facts::new(),
            verifiers: Arc::new(NoVerifiers),
            restarts: true,
            verifies: true,
            clock: Arc::new(Mutex::new(Reading { wall: now, steady: Default::default() })),
            database: Database::if_asked_for(),
            running: Vec::new(),
            folder,
            rules,
        };
        let added =
            KEYS.map(|(holder, roles, independence)| rig.new_key(holder, roles, independence));
        rig.publish_all(added.map(|event| (event, Vec::new())));
        rig.pin(|_| ());
        let actor = rig.rules.actors.keys().next().unwrap().clone();
        let mut state = GateState::create(rig.options()).unwrap();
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
                state.transact(|s| s.issue_token(caller, period("36500d"))).unwrap(),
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

    /// The same, with `judge` qualified for invoices.
    pub fn screened(edit: impl FnOnce(&mut Rules)) -> Self {
        let rig = Self::payments(|rules| {
            rules.retry_budget = 100;
            edit(rules);
        });
        rig.qualify(verifier("judge"), SCREEN, Some(3));
        rig
    }

    pub fn now(&self) -> Timestamp {
        self.clock.lock().unwrap().wall
    }

    pub fn wait(&mut self, length: &str) {
        self.set_clock(period(length).after(self.now()));
    }

    /// Time passes until then or, if that is earlier, someone puts the clock back.
    pub fn set_clock(&mut self, time: Timestamp) {
        let passed = time.duration_since(self.now()).try_into().unwrap_or_default();
        self.clock.lock().unwrap().steady += passed;
        self.turn_clock(time);
    }

    /// Someone sets the clock, and no time passes.
    pub fn turn_clock(&mut self, time: Timestamp) {
        self.clock.lock().unwrap().wall = time;
    }

    pub fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn address(&self) -> StateAddress {
        self.database.as_ref().map_or_else(|| self.state().into(), Database::address)
    }

    pub fn anchoring(&self) -> Anchoring {
        Anchoring::new(self.keys["gate"].reveal().parse().unwrap(), period("1m"))
    }

    pub fn options(&self) -> StateOptions {
        let clock = Arc::clone(&self.clock);
        StateOptions {
            address: self.address(),
            origin: self.origin.clone(),
            witnesses: self.folder.path().join("witnesses"),
            other_witnesses: Vec::new(),
            protected: true,
            clock: Arc::new(move || *clock.lock().unwrap()),
        }
    }

    pub fn open(&self) -> GateState {
        GateState::open(self.options()).unwrap()
    }

    /// The gate in this process, as a command opens it.
    pub fn service(&self) -> Result<GateService, laas_server::Error> {
        GateService::start(GateState::open(self.options())?, Arc::clone(&self.verifiers), None)
    }

    pub fn policy(&self) -> Policy {
        Policy::new(&self.origin.snapshot().unwrap()).unwrap()
    }

    pub fn stop(&mut self) {
        for (_, stop, server) in self.running.drain(..) {
            drop(stop);
            let stopped = server.join().unwrap();
            assert!(stopped.is_ok() || !self.verifies, "{stopped:?}");
        }
    }

    pub fn url(&mut self) -> String {
        if self.restarts {
            self.stop();
        }
        while self.running.len() < self.database.as_ref().map_or(1, Database::gates) {
            let (listener, (stop, stopped)) =
                (TcpListener::bind("127.0.0.1:0").unwrap(), oneshot::channel());
            let url = format!("http://{}", listener.local_addr().unwrap());
            // Each further gate is as if on a machine of its own.
            let mut options = self.options();
            options.witnesses.extend(self.running.iter().map(|_| "next"));
            let (state, verifiers) =
                (GateState::open(options).unwrap(), Arc::clone(&self.verifiers));
            let service = GateService::start(state, verifiers, Some(self.anchoring()));
            let server = Server(service.unwrap(), Transport::Loopback);
            let thread = std::thread::spawn(move || server.run_until(listener, || Ok(stopped)));
            self.running.push((url, stop, thread));
        }
        self.running.rotate_left(1);
        self.running[0].0.clone()
    }

    pub fn call(&mut self, role: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        // Health is each gate's own, so it is asked of the one that answered last.
        let last = self.running.first().filter(|_| path == "/health" && !self.restarts);
        let url = last.map(|(url, ..)| url.clone()).unwrap_or_else(|| self.url()) + path;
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

    pub fn trace(&self) -> Trace {
        Trace::open(&self.address()).unwrap()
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
