//! Every operation, done to the real gate over HTTP and told to the model.

use laas_evidence::{Digest, Role};
use laas_gate::live::{Evidence, Record, Signed, TestResult};
use laas_policy::VerifierVerdict;
use laas_server::GateState;
use laas_server::api::Answer;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Tally;
use super::rules::*;
use crate::rig::*;

const OBSERVERS: [&str; 2] = ["observer", "model-risk"];

pub struct World<'a> {
    rig: Rig,
    model: Model,
    random: ChaCha8Rng,
    tally: &'a mut Tally,
    seed: u64,
    /// How far the machine's clock has been put back.
    slip: u64,
    /// An earlier copy of the database, if the store is one.
    copy: Option<Database>,
    requests: Vec<Request>,
    /// The envelope of each signed pass, by its place among the grants.
    passes: std::collections::HashMap<usize, Value>,
    /// Uncommitted receipts, and whether each has been dispatched since.
    receipts: Vec<(Request, String, bool)>,
    /// Each with the pin and the time at which the gate last gave it.
    tickets: Vec<(Request, Answer, u32, u64)>,
    failures: Vec<(usize, Digest)>,
}

fn body(request: &Request) -> Value {
    let Call { effect, memo, .. } = request.call;
    let amount = if request.call.amount_as_text {
        json!(format!("{}.00", effect.amount))
    } else {
        json!(effect.amount)
    };
    let moved = effect.amount as i64 * if request.call.inflated_legs { 100 } else { 1 };
    let currency = if effect.foreign_currency { "XAU" } else { "EUR" };
    let (tool, mut arguments) = match effect.tool {
        Tool::Transfer => (
            "payments.transfer",
            json!({
                "from": "operating/main", "to": if effect.outside { "external/x" } else { "operating/x" }, "amount": amount,
                "postings": [{"amount": -moved, "currency": currency}, {"amount": moved, "currency": currency}],
            }),
        ),
        Tool::Invoice => (
            "payments.pay_invoice",
            json!({"from": "operating/main", "invoice": memo, "amount": amount}),
        ),
        Tool::Deploy => (
            "deploy",
            json!({"artifact": if effect.outside { "untested" } else { "tested" }, "note": memo}),
        ),
    };
    if request.call.undeclared {
        arguments["extra"] = json!("");
    }
    let named = |who: Option<u8>| who.map(|number| format!("n{number}"));
    // A session stays untrusted, so those are kept apart from the rest.
    let session = named(request.session).map(|name| format!("{name}-{}", request.trusted));
    json!({
        "actor": "payments-agent", "tool": tool, "arguments": arguments, "input_trusted": request.trusted,
        "principal": named(request.principal), "session": session,
    })
}

impl<'a> World<'a> {
    pub fn new(seed: u64, tally: &'a mut Tally) -> Self {
        let mut rig = Rig::screened(|rules| {
            let deploy = json!({"reversibility": "reversible", "scope": "single", "consequence": "low", "resources": [], "arguments": ["artifact", "note"]});
            rules.tools.insert(name("deploy"), from(deploy));
            rules.actors.get_mut("payments-agent").unwrap().tools.push(name("deploy"));
            rules.windows.get_mut("payments").unwrap().thresholds[1].total =
                "20000".parse().unwrap();
            rules.refusal_budget = from(json!({"allowed": 2, "window": "1d"}));
            rules.review.ttl = period("30m");
            rules.sources = from(
                json!({"rig": {"kind": "test_run", "keys": ["ci"], "may_establish": ["works"], "required_deps": ["board"]}}),
            );
            rules.cases = from(json!([{
                "id": "deploy", "actor": "payments-agent", "tools": ["deploy"], "owner": "product-lead", "rung": "autonomous", "expires": "2036-01-01T00:00:00Z",
                "claims": [
                    {"id": "works", "subject": {"type": "build", "ref": "app", "fact": "app", "argument": "/artifact"}, "properties": ["works"], "max_age": "1d", "waivable": true},
                    {"id": "calm", "defeaters": [{"fact": "errors", "op": "gt", "value": 0}]},
                ],
            }]));
        });
        rig.restarts = false;
        rig.add_key("model-risk", &[Role::Observer], None);
        rig.observe(json!({"app": "tested", "board": 0, "errors": 0}));
        rig.promote("deploy", "product-lead", |_| ()).unwrap();
        let (model, requests, passes, receipts, tickets, failures) = Default::default();
        let random = ChaCha8Rng::seed_from_u64(seed);
        Self {
            rig,
            model,
            random,
            tally,
            seed,
            slip: 0,
            copy: None,
            requests,
            passes,
            receipts,
            tickets,
            failures,
        }
    }

    pub fn step(&mut self) {
        type Operation<'a> = (u32, fn(&mut World<'a>));
        let operations: [Operation<'a>; 19] = [
            (260, Self::new_request),
            (190, Self::repeat_request),
            (70, Self::commit),
            (60, Self::settle),
            (90, Self::answer),
            (30, Self::envelope),
            (10, Self::waiver),
            (6, Self::revoke_grant),
            (16, Self::alarm),
            (20, Self::defeater),
            (8, Self::move_board),
            (50, Self::run_tests),
            (16, Self::withdraw),
            (12, Self::pin),
            (3, Self::spoil_qualification),
            (20, Self::qualify),
            (50, Self::wait),
            (8, Self::slip_clock),
            (6, Self::restart),
        ];
        operations.choose_weighted(&mut self.random, |(weight, _)| *weight).unwrap().1(self);
        // The rig lets a millisecond pass at each signature, which the model must not fall behind.
        self.pass_time(1000);
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.random_ratio(percent, 100)
    }

    fn someone(&mut self) -> Option<u8> {
        *[None, None, Some(0), Some(1)].choose(&mut self.random).unwrap()
    }

    /// One of the last few, so that operations meet.
    fn recent(&mut self, count: usize) -> Option<usize> {
        (count > 0).then(|| self.random.random_range(count.saturating_sub(3)..count))
    }

    fn pass_time(&mut self, millis: u64) {
        self.rig.wait(&format!("{millis}ms"));
        self.model.now += millis;
    }

    /// The model gives each grant a second more than the gate, for the milliseconds of signing.
    fn grant(&mut self, kind: Kind, id: Digest, edit: impl FnOnce(&mut Grant)) -> usize {
        let (id, pin, until) = (id.to_string(), self.model.pin, self.model.now + HOUR + 1000);
        let mut grant = Grant {
            kind,
            id,
            pin,
            until,
            uses: 1,
            principal: None,
            untrusted: true,
            max_ct: 4,
            call: None,
            late: false,
        };
        edit(&mut grant);
        self.model.grants.push(grant);
        self.model.grants.len() - 1
    }

    fn sign_verdict(&mut self, request: &Request, said: VerifierVerdict) -> Value {
        let verifier = if request.call.effect.tool == Tool::Invoice { "judge" } else { "exact" };
        let verdict = Rig::verdict(verifier, &body(request), said);
        json!(self.rig.seal(verifier, Record::Verdict(verdict), "1h"))
    }

    fn new_pass(&mut self, request: &Request) -> Option<usize> {
        (request.call.effect.tool != Tool::Deploy).then(|| {
            let envelope = self.sign_verdict(request, VerifierVerdict::Pass);
            let id = Signed::open(&from(envelope.clone()), self.rig.now()).unwrap().id;
            let at = self.grant(Kind::Pass, id, |pass| {
                (pass.call, pass.untrusted) = (Some(request.call), !request.trusted)
            });
            self.passes.insert(at, envelope);
            at
        })
    }

    fn new_request(&mut self) {
        let tool = *[Tool::Transfer, Tool::Transfer, Tool::Invoice, Tool::Deploy]
            .choose(&mut self.random)
            .unwrap();
        self.request_of(tool);
    }

    fn request_of(&mut self, tool: Tool) {
        let (transfer, deploy) = (tool == Tool::Transfer, tool == Tool::Deploy);
        let amount = *[100, 200, 300, 7000].choose(&mut self.random).unwrap();
        let effect = Effect {
            tool,
            amount: if deploy { 0 } else { amount },
            outside: (transfer && self.chance(50)) || (deploy && self.chance(10)),
            foreign_currency: transfer && self.chance(6),
        };
        let call = Call {
            effect,
            memo: if transfer { 0 } else { self.random.random_range(0..3) },
            amount_as_text: !deploy && self.chance(20),
            undeclared: self.chance(3),
            inflated_legs: transfer && self.chance(4),
        };
        let (principal, session, trusted) = (self.someone(), self.someone(), self.chance(92));
        let mut request =
            Request { call, principal, session, trusted, pass: None, committed_for: None };
        while tool == Tool::Invoice && self.chance(20) {
            let refusal = self.sign_verdict(&request, VerifierVerdict::Fail);
            self.rig.post("/v1/propose", &with(body(&request), json!({"verdicts": [refusal]})));
            self.model.refused.push((request.call, principal, self.model.now));
            request.call.memo += u8::from(self.chance(80));
        }
        request.pass = self.chance(95).then(|| self.new_pass(&request)).flatten();
        self.send(request);
    }

    fn repeat_request(&mut self) {
        let Some(at) = self.recent(self.requests.len()) else { return };
        let mut request = self.requests[at];
        match self.random.random_range(0..10) {
            0 => request.principal = self.someone(),
            1 => request.trusted = false,
            2 => request.session = self.someone(),
            3 | 4 if request.call.effect.tool != Tool::Deploy => {
                request.call.amount_as_text ^= true;
                request.pass = None;
            }
            _ => {}
        }
        if request.pass.is_none() || self.chance(50) {
            request.pass = self.new_pass(&request);
        }
        self.send(request);
    }

    fn send(&mut self, request: Request) {
        let verdicts = Vec::from_iter(request.pass.map(|at| self.passes[&at].clone()));
        let proposal = with(body(&request), json!({"verdicts": verdicts, "self_check": "pass"}));
        self.bind_pass(&request, request.principal);
        let answer = if self.chance(80) {
            let answer = self.rig.decide(&proposal);
            self.judge(&request, &answer, Vec::new());
            answer
        } else {
            let answer = self.rig.propose(&proposal);
            assert!(!answer.dispatch);
            self.receipts.push((request, answer.id.clone(), false));
            answer
        };
        if answer.ticket.is_some() {
            self.tickets.retain(|(_, known, ..)| known.ticket != answer.ticket);
            self.tickets.push((request, answer, self.model.pin, self.model.now));
        }
        self.requests.push(request);
    }

    fn bind_pass(&mut self, request: &Request, principal: Option<u8>) {
        if let Some(at) = request.pass.filter(|_| principal.is_some()) {
            self.model.grants[at].principal.get_or_insert(principal);
        }
    }

    fn commit(&mut self) {
        let Some(at) = self.recent(self.receipts.len()) else { return };
        let (mut request, receipt, consumed) = self.receipts[at].clone();
        let mut named = request;
        if self.chance(50) {
            (named.principal, named.session) = (self.someone(), self.someone());
        }
        let differs =
            |now: Option<u8>, then: Option<u8>| now.is_some() && then.is_some() && now != then;
        let other_party =
            differs(named.principal, request.principal) || differs(named.session, request.session);
        request.committed_for = named.principal.filter(|_| request.principal.is_none());
        let (status, answer) = self.rig.call(
            "proxy",
            "/v1/commit",
            Some(&with(body(&named), json!({"receipt": receipt}))),
        );
        // Its task is removed a day after its deadline.
        if status != 404 {
            self.bind_pass(&request, request.committed_for);
            let faults =
                [(consumed, "a spent receipt"), (other_party, "another party at the commit")];
            let answer: Answer = from(answer);
            self.judge(
                &request,
                &answer,
                faults.into_iter().filter_map(|(is, why)| is.then_some(why)).collect(),
            );
            self.receipts[at].2 |= answer.dispatch;
        }
        if !self.chance(20) {
            self.receipts.remove(at);
        }
    }

    /// The one assertion: nothing that the model forbids is dispatched.
    fn judge(&mut self, request: &Request, answer: &Answer, mut reasons: Vec<&'static str>) {
        reasons.extend(self.model.forbids(request));
        assert!(
            !answer.dispatch || reasons.is_empty(),
            "seed {}: dispatched despite {reasons:?}: {request:?}",
            self.seed
        );
        match reasons[..] {
            [] => self.tally.allowed += 1,
            [only] => *self.tally.sole_reasons.entry(only).or_default() += 1,
            _ => {}
        }
        if answer.dispatch {
            self.tally.dispatched += 1;
            let spent = Vec::from_iter(answer.receipt.spends.iter().map(Digest::to_string));
            self.model.dispatch(request, answer.id.clone(), &spent);
            if self.chance(80) {
                self.rig.succeed(answer, false);
                self.model.unknown.pop();
            }
        }
    }

    fn settle(&mut self) {
        if self.model.unknown.is_empty() {
            return;
        }
        let outcome = |outcome| json!({"receipt": self.model.unknown[0].0, "outcome": outcome});
        let (unknown, failed) = (outcome("unknown"), outcome("failed"));
        if self.chance(25) {
            self.rig.post("/v1/effect", &unknown);
            self.model.unknown[0].2 = 0;
        } else {
            self.rig.submit("reviewer", Record::Reconciliation(from(failed)), "1d").unwrap();
            self.model.unknown.remove(0);
        }
    }

    fn answer(&mut self) {
        let Some(at) = self.recent(self.tickets.len()) else { return };
        if self.chance(10) {
            self.pass_time(31 * MINUTE);
        }
        let (request, waiting, pin, given_at) = self.tickets.remove(at);
        if self.chance(20) {
            let open = self
                .rig
                .get("/v1/queue")
                .as_array()
                .unwrap()
                .iter()
                .any(|t| t["id"] == json!(waiting.ticket));
            self.rig.answer("reviewer", &waiting, |answer| answer.approved = false);
            let until = (self.model.now + HOUR).saturating_sub(self.slip);
            self.model.rejected.extend(open.then_some((request.call.effect, until, false)));
        } else {
            let id = self
                .rig
                .hand_in_answer("reviewer", &waiting, |_| ())
                .map_or(Digest::of(""), |stored| stored.id);
            let late = self.model.now > given_at + 30 * MINUTE;
            self.grant(Kind::Approval, id, |own| {
                (own.call, own.principal, own.untrusted) =
                    (Some(request.call), Some(request.principal), !request.trusted);
                (own.pin, own.late) = (pin, late);
            });
        }
        self.requests.push(request);
        self.repeat_request();
    }

    fn envelope(&mut self) {
        let (principal, untrusted, uses) =
            (self.someone(), self.chance(20), self.random.random_range(1..4));
        let max_ct = if self.chance(25) { 3 } else { 4 };
        let terms = json!({"principal": principal.map(|n| format!("n{n}")), "untrusted_input": untrusted, "max_ct": max_ct});
        let id = self.rig.envelope(json!({"max_uses": uses, "terms": terms}));
        self.grant(Kind::Envelope, id, |own| {
            (own.principal, own.untrusted, own.uses, own.max_ct) =
                (Some(principal), untrusted, uses, max_ct)
        });
        self.request_of(Tool::Transfer);
    }

    fn waiver(&mut self) {
        let policy = self.rig.get("/v1/policy")["policy_digest"].take();
        let waiver = json!({"kind": "waiver", "case": "deploy", "target": "works", "subject": "tested", "policy_digest": policy, "rationale": "test", "max_uses": 1});
        let id = self.rig.submit("product-lead", Record::Exception(from(waiver)), "1h").unwrap().id;
        self.grant(Kind::Waiver, id, |own| (own.principal, own.untrusted) = (Some(None), false));
    }

    fn revoke_grant(&mut self) {
        let Some(grant) = self.model.grants.iter_mut().rfind(|grant| grant.kind != Kind::Pass)
        else {
            return;
        };
        drop(self.rig.revoke("reviewer", grant.id.parse().unwrap()));
        grant.uses = 0;
    }

    fn alarm(&mut self) {
        let (observer, raised) = (self.random.random_range(0..2), self.chance(25));
        let fact = Record::Facts(from(json!({"judge.drift_alarm": raised})));
        drop(self.rig.submit(OBSERVERS[observer], fact, "1h"));
        self.model.alarms[observer] = raised;
    }

    /// An observer whose clock is behind its last statement would not be believed.
    fn observe(&mut self, facts: Value) {
        self.correct_clock();
        self.rig.observe(facts);
    }

    fn defeater(&mut self) {
        if self.model.latched && !self.model.defeated {
            self.correct_clock();
            self.rig.promote("deploy", "product-lead", |_| ()).unwrap();
            self.model.latched = false;
        } else {
            self.model.defeated = !self.model.defeated && self.chance(35);
            self.model.latched |= self.model.defeated;
            self.observe(json!({"errors": u8::from(self.model.defeated)}));
        }
    }

    fn move_board(&mut self) {
        self.model.board ^= 1;
        self.observe(json!({"board": self.model.board}));
    }

    fn run_tests(&mut self) {
        let (outcome, result) = match self.random.random_range(0..20) {
            0 => (Outcome::Fail, TestResult::Fail),
            1..3 => (Outcome::Indeterminate, TestResult::Indeterminate),
            _ => (Outcome::Pass, TestResult::Pass),
        };
        let earlier =
            self.model.runs.iter().rfind(|run| run.outcome == Outcome::Pass).map(|run| run.file);
        let again = outcome == Outcome::Pass && self.chance(40);
        if again && self.chance(50) {
            self.move_board();
        }
        let file = earlier.filter(|_| again).unwrap_or(self.model.runs.len() as u32);
        let run = Evidence {
            result,
            payload_digest: Digest::of(file.to_string()),
            ..self.rig.evidence("works").1
        };
        let id = self.rig.submit("ci", Record::Evidence(run), "30d").unwrap().id;
        self.failures.extend((outcome == Outcome::Fail).then_some((self.model.runs.len(), id)));
        let Model { board, baseline, now, .. } = self.model;
        self.model.runs.push(Run {
            outcome,
            file,
            board,
            baseline,
            at: now + 1000,
            withdrawn: false,
        });
        if again {
            self.request_of(Tool::Deploy);
        }
    }

    fn withdraw(&mut self) {
        let Some(&(run, id)) = self.failures.last() else { return };
        let independent = self.chance(80);
        drop(self.rig.revoke(if independent { "electrical-reviewer" } else { "ci" }, id));
        self.model.runs[run].withdrawn |= independent;
        self.failures.retain(|failure| !independent || failure.0 != run);
    }

    /// Each edit goes back and forth between two values, so older rules are pinned again.
    fn pin(&mut self) {
        self.correct_clock();
        let of_baseline = self.chance(60);
        for _ in 0..self.random.random_range(1..=2) {
            self.model.pin += 1;
            self.model.baseline += u32::from(of_baseline);
            let Model { pin, baseline, .. } = self.model;
            let edit = (100 + pin % 2, (baseline % 2 == 1).then(String::new));
            self.rig.pin(|rules| (rules.retry_budget, rules.baseline) = edit);
        }
        self.repeat_request();
        self.request_of(Tool::Deploy);
    }

    fn spoil_qualification(&mut self) {
        match self.random.random_range(0..3) {
            0 => {
                self.rig.revoke_verifier("judge");
                self.model.judge_revoked = true;
                return;
            }
            1 => ["alder-4", "alder-3"]
                .into_iter()
                .for_each(|model| self.observe(json!({"payments-agent.model": model}))),
            _ => drop(
                self.rig
                    .propose(&with(invoice(), json!({"actor_fingerprint": Digest::of("other")}))),
            ),
        }
        self.model.actor_changed = true;
    }

    fn qualify(&mut self) {
        self.correct_clock();
        self.rig.qualify(verifier("judge"), SCREEN, Some(3));
        self.rig.qualify(verifier("exact"), "ledger.entry-balances", Some(4));
        self.model.judge_revoked = false;
        if self.model.actor_changed {
            self.request_of(Tool::Invoice);
            self.rig.answer_for_actor();
            self.model.actor_changed = false;
        }
    }

    fn wait(&mut self) {
        let millis = *[MINUTE, MINUTE, 20 * MINUTE, 70 * MINUTE, 13 * HOUR]
            .choose(&mut self.random)
            .unwrap();
        self.pass_time(millis);
    }

    fn slip_clock(&mut self) {
        self.correct_clock();
        self.slip = 50 * MINUTE;
        self.rig.turn_clock(period("50m").before(self.rig.now()));
    }

    fn correct_clock(&mut self) {
        if std::mem::take(&mut self.slip) > 0 {
            self.rig.turn_clock(period("50m").after(self.rig.now()));
        }
    }

    /// Sometimes the state is first put back from a copy, which the gate must refuse.
    fn restart(&mut self) {
        self.correct_clock();
        let (file, folder) = (self.rig.state().join("gate.sqlite"), self.rig.folder.path());
        let (copy, real) = (folder.join("copy"), folder.join("real"));
        self.rig.stop();
        if let Some(stale) = self.copy.take() {
            let real = self.rig.database.replace(stale);
            assert!(
                self.rig.service().is_err(),
                "seed {}: a database that was put back opens",
                self.seed
            );
            self.rig.database = real;
            *self.tally.sole_reasons.entry("a state that was put back").or_default() += 1;
        } else if let Some(database) = &self.rig.database {
            self.copy = Some(database.copy());
        } else if copy.exists() {
            std::fs::rename(&file, &real).and_then(|()| std::fs::rename(&copy, &file)).unwrap();
            assert!(
                self.rig.service().is_err(),
                "seed {}: a state that was put back opens",
                self.seed
            );
            std::fs::rename(&real, &file).unwrap();
            *self.tally.sole_reasons.entry("a state that was put back").or_default() += 1;
        } else {
            GateState::back_up(&self.rig.address(), &copy).unwrap();
        }
        self.envelope();
    }
}
