//! `laas gate serve` as its own process, and the commands around it.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::Mutex;
use std::time::Duration;

use laas_gate::live::{Approval, Period, Record, Statement};
use laas_server::api::Answer;
use laas_server::trace::Trace;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::cases::{gate_with_rules, promoted_k8s_remediator};
use crate::harness::Sandbox;

const SERVE: &str = "gate serve --trust trust.pub --listen 127.0.0.1:0 --json";
const LEDGER: &str = "datasets/ledger-check/plan.toml";

struct Served {
    process: Child,
    url: String,
}

impl Served {
    fn start(mut command: Command) -> Self {
        let mut process = command.stderr(std::process::Stdio::null()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self {
            process,
            url: serde_json::from_str::<Value>(&line).unwrap()["listening"]
                .as_str()
                .unwrap()
                .to_owned(),
        }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

/// `None` if the server went away first.
fn post(url: &str, path: &str, token: &str, body: &Value) -> Option<Value> {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let mut response = agent
        .post(format!("{url}{path}"))
        .header("authorization", format!("Bearer {token}"))
        .send(body.to_string())
        .ok()?;
    serde_json::from_str(&response.body_mut().read_to_string().ok()?).ok()
}

fn token(sandbox: &Sandbox, role: &str) -> String {
    sandbox.run(&format!("gate token new {role} --role {role}")).exits(0).out.trim().to_owned()
}

fn payments_desk() -> Sandbox {
    gate_with_rules(
        "datasets/gate.toml",
        &[
            "--name gate --role gate,observer",
            "--name treasurer --role approver",
            "--name audit --role auditor",
        ],
    )
}

fn transfer(amount: u32, to: &str) -> Value {
    let postings = json!([{"amount": format!("-{amount}.00"), "currency": "EUR"}, {"amount": format!("{amount}.00"), "currency": "EUR"}]);
    json!({"actor": "payments-agent", "tool": "payments.transfer", "arguments": {"from": "operating/main", "to": to, "amount": amount, "postings": postings}})
}

#[test]
fn a_refusal_counts_though_its_proposal_is_malformed() {
    let sandbox = Sandbox::new();
    sandbox.run("demo .").exits(0);
    for step in
        ["key add --name ledger-check --role verifier", "gate pin datasets/gate.toml", "gate init"]
    {
        sandbox.run(step).exits(0);
    }
    let file = "datasets/actions/transfer-proposal.json";
    let sign = format!("gate verdict {file} --plan datasets/ledger-check/plan.toml --verdict fail");
    let mut proposal: serde_json::Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    proposal["verdicts"] = vec![sandbox.json(&sign, 0)].into();
    proposal["session"] = 42.into();
    let decide = |file| format!("gate decide {file} --trust trust.pub --out-of-process");
    sandbox.write("slip.json", proposal.to_string()).run(&decide("slip.json")).exits(3);
    sandbox.run(&decide(file)).exits(1).says("did not pass the action");
}

#[test]
#[ignore = "needs Python 3"]
fn the_worked_cases_hold_over_http() {
    let sandbox = payments_desk();
    sandbox.run(&format!("qualify {LEDGER}")).exits(0);
    let (proxy, operator) = (token(&sandbox, "proxy"), token(&sandbox, "operator"));
    let mut served = Served::start(sandbox.command(&format!("{SERVE} --plan {LEDGER}")));
    let url = served.url.clone();
    let decide = |proposal: &Value| post(&url, "/v1/decide", &proxy, proposal).unwrap();
    let came_out = |proposal: &Value| {
        let answer = decide(proposal);
        (answer["context"]["ct"].as_u64().unwrap(), answer["outcome"].as_str().unwrap().to_owned())
    };
    let is = |tier: u64, outcome: &str| (tier, outcome.to_owned());

    let mut read = json!({"actor": "payments-agent", "tool": "ledger.read"});
    assert_eq!(came_out(&read), is(0, "allow"));
    read["input_trusted"] = json!(false);
    assert_eq!(came_out(&read), is(3, "block"));
    let mut undetermined = transfer(1, "operating/a");
    undetermined["arguments"]["amount"] = json!("a lot");
    assert_eq!(came_out(&undetermined), is(4, "escalate"));
    assert_eq!(came_out(&json!({"actor": "payments-agent", "tool": "unheard.of"})), is(4, "block"));
    let mut unbalanced = transfer(1, "operating/a");
    unbalanced["arguments"]["postings"][0]["amount"] = json!("-1.01");
    assert_eq!(came_out(&unbalanced), is(1, "block"));

    // The window's first threshold is 10,000, which the fortieth transfer of 250 reaches.
    let mut answers: Vec<_> = std::thread::scope(|scope| {
        let sent: Vec<_> = (0..50)
            .map(|at| scope.spawn(move || decide(&transfer(250, &format!("operating/{at}")))))
            .collect();
        sent.into_iter().map(|sent| sent.join().unwrap()).collect()
    });
    answers.sort_by_key(|answer| {
        answer["id"].as_str().unwrap().split('-').next().unwrap().parse::<u64>().unwrap()
    });
    assert!(answers.iter().all(|answer| answer["dispatch"] == true));
    assert!(
        answers
            .iter()
            .map(|answer| answer["context"]["ct"].as_u64().unwrap())
            .eq([1; 39].into_iter().chain([3; 11]))
    );

    let large: Value =
        serde_json::from_str(&sandbox.read("datasets/actions/transfer-proposal.json")).unwrap();
    assert_eq!((&large["self_reported_ct"], came_out(&large)), (&json!(1), is(4, "escalate")));
    let mut approve = sandbox.command(&format!(
        "gate approve {} --server {url}",
        decide(&large)["ticket"].as_str().unwrap()
    ));
    assert_eq!(approve.env("LAAS_GATE_TOKEN", &proxy).output().unwrap().status.code(), Some(3));
    assert_eq!(approve.env("LAAS_GATE_TOKEN", &operator).output().unwrap().status.code(), Some(0));
    assert_eq!(
        (decide(&large)["dispatch"].take(), decide(&large)["dispatch"].take()),
        (json!(true), json!(false))
    );

    let mut small = transfer(1, "operating/b");
    small["principal"] = json!("another");
    for (file, old) in
        [("datasets/ledger-check/check.py", "Whole cents"), ("datasets/tools.json", "ledger.read")]
    {
        let mut commit = small.clone();
        commit["receipt"] = post(&url, "/v1/propose", &proxy, &small).unwrap()["id"].take();
        sandbox.edit(file, old, "changed");
        assert!(
            post(&url, "/v1/commit", &proxy, &commit)
                .unwrap()
                .to_string()
                .contains("RECHECK_FAILED")
        );
        assert!(decide(&small).to_string().contains("REVALIDATION_REQUIRED"));
        sandbox.edit(file, "changed", old);
    }
    // Undoing the change to the actor clears nothing.
    let blocked = decide(&small).to_string();
    let (_, advice) = blocked.split_once("laas gate revoke ").unwrap();
    let founder = sandbox.json("key list", 0)["results"]
        .as_array()
        .unwrap()
        .iter()
        .find(|key| key["roles"][0] == "validator")
        .unwrap()["name"]
        .clone();
    let answer = format!("gate revoke {} --reason undone --as", advice.split_once('`').unwrap().0);
    assert!(sandbox.command(&answer).arg(founder.as_str().unwrap()).status().unwrap().success());
    small["receipt"] = post(&url, "/v1/propose", &proxy, &small).unwrap()["id"].take();
    assert_eq!(post(&url, "/v1/commit", &proxy, &small).unwrap()["dispatch"], true);
    sandbox.run("registry revoke ledger-check@1.0.0 --reason recalled").exits(0);
    assert_eq!(came_out(&transfer(1, "operating/c")), is(4, "block"));

    assert!(Command::new("kill").arg(served.process.id().to_string()).status().unwrap().success());
    assert!(served.process.wait().unwrap().success());
    assert_eq!(sandbox.json("trace verify", 0)["unanchored"], 0);
}

#[test]
fn it_starts_only_on_a_verified_registry_with_signed_rules_and_bundle() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    sandbox.run(SERVE).exits(3).says("holds no gate key");
    sandbox.run("key add --name gate --role gate").exits(0);
    sandbox.run(SERVE).exits(3).says("no signed rules");
    sandbox.write("gate.toml", "").run("gate pin gate.toml").exits(0);
    sandbox.run("gate serve").exits(3).says("must be told its trusted keys");
    sandbox.run(SERVE).exits(3).says("no gate has kept its state");
    sandbox.run("gate token new first --role proxy").exits(0).says("Made a new gate state");
    std::fs::remove_dir_all(sandbox.keys.path().join("gate-state")).unwrap();
    sandbox.run("gate token new second --role proxy").exits(3).says("laas gate restore");
    sandbox.run("gate token new third --role proxy --state mistyped").exits(3).says("gate init");
    sandbox.run("gate init").exits(3).says("--afresh");
    sandbox.run("gate init --afresh").exits(0);
    sandbox.write("lax.json", sandbox.read("bundle/data.json").replace("0.005", "0.5"));
    sandbox
        .run(&format!("{SERVE} --bundle lax.json"))
        .exits(3)
        .says("not the one that the registry signed");

    let earlier = sandbox.files("registry");
    sandbox.run("key add --name other --role auditor").exits(0);
    drop(Served::start(sandbox.command(SERVE)));
    sandbox.restore(&earlier);
    sandbox.run(SERVE).exits(3).says("rolled back");
    sandbox.edit("registry/events/000003.json", "gate", "Gate");
    sandbox.run(SERVE).exits(3).says("does not verify");
}

fn restart(deployment: &str) -> Value {
    json!({"actor": "k8s-remediator", "tool": "k8s.restart_deployment", "self_check": "pass", "arguments": {"namespace": "shop-eu", "deployment": deployment}})
}

#[test]
fn fifty_kills_under_load_lose_no_decision_spend_no_approval_twice_and_keep_the_window() {
    let sandbox = promoted_k8s_remediator();
    let rules = "datasets/k8s-remediator/gate.toml";
    let counted = "[tools.count]\nread_only = true\neffect_class = \"counted\"\n[windows.counted]\nperiod = \"1d\"\nthresholds = [{ total = 1e9, ct = 4 }]\n[sources";
    sandbox.edit(rules, "[sources", counted).edit(rules, "tools = [", "tools = [\"count\", ");
    sandbox.run(&format!("gate pin {rules}")).exits(0);
    sandbox.run("case promote k8s-remediator --rung supervised --reason test").exits(0);
    let (proxy, operator) = (token(&sandbox, "proxy"), token(&sandbox, "operator"));
    let approver = sandbox.json("key list", 0)["results"]
        .as_array()
        .unwrap()
        .iter()
        .find(|key| key["name"] == "sre-lead")
        .unwrap()["key"]
        .clone();
    let key = std::fs::read_to_string(
        sandbox.keys.path().join(format!("{}.key", &approver.as_str().unwrap()[8..])),
    )
    .unwrap()
    .parse()
    .unwrap();

    let (acknowledged, mut random) =
        (Mutex::new(Vec::<Answer>::new()), ChaCha8Rng::seed_from_u64(8));
    let mut deployment = 0;
    for _ in 0..50 {
        let served = Served::start(sandbox.command(SERVE));
        let url = served.url.clone();
        let decide = |proposal: &Value| {
            let answer: Answer =
                serde_json::from_value(post(&url, "/v1/decide", &proxy, proposal)?).unwrap();
            acknowledged.lock().unwrap().push(answer.clone());
            Some(answer)
        };
        // Each restart is approved once, and then asked for until it has plainly been dispatched.
        let mut restarts = || -> Option<()> {
            loop {
                let answer = decide(&restart(&deployment.to_string()))?;
                if answer.ticket.is_some() {
                    let context = answer.receipt.context;
                    let approval = Approval {
                        action: context.action,
                        context: answer.receipt.context_digest,
                        approved: true,
                        tool: context.tool,
                        resources: None,
                        reason: None,
                    };
                    post(
                        &url,
                        "/v1/record",
                        &operator,
                        &json!(
                            Statement::new(
                                Record::Approval(approval),
                                jiff::Timestamp::now(),
                                Period::days(1)
                            )
                            .seal(&key)
                            .unwrap()
                        ),
                    )?;
                } else if !answer.dispatch {
                    assert!(
                        answer.receipt.has("APPROVAL_CONSUMED"),
                        "{:?}",
                        answer.receipt.findings
                    );
                    deployment += 1;
                }
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(&mut restarts);
            (0..3).for_each(|_| {
                drop(scope.spawn(|| {
                    while decide(&json!({"actor": "k8s-remediator", "tool": "count"})).is_some() {}
                }))
            });
            let before = acknowledged.lock().unwrap().len();
            for _ in (0..2000).take_while(|_| acknowledged.lock().unwrap().len() < before + 10) {
                std::thread::sleep(Duration::from_millis(5));
            }
            std::thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
            drop(served);
        });
    }

    sandbox.run("trace verify").exits(0);
    let (mut traced, mut spent, mut counted) = (HashMap::new(), HashSet::new(), 0);
    let trace = Trace::open(&sandbox.keys.path().join("gate-state").into()).unwrap();
    let read = trace.decisions(|id, _, decided, _| {
        assert!(
            decided
                .approval
                .filter(|_| decided.dispatched)
                .is_none_or(|approval| spent.insert(approval))
        );
        counted += u32::from(decided.dispatched && decided.tool == "count");
        traced.insert(id, decided.dispatched);
        Ok::<_, laas_server::Error>(())
    });
    let acknowledged = read.map(|()| acknowledged.into_inner().unwrap()).unwrap();
    assert!(
        acknowledged.len() >= 500 && spent.len() >= 5,
        "{} and {}",
        acknowledged.len(),
        spent.len()
    );
    assert!(acknowledged.iter().all(|answer| traced.get(&answer.id) == Some(&answer.dispatch)));

    // The window holds exactly what was dispatched: the second action from now reaches this.
    sandbox
        .edit(rules, "1e9", &(counted + 2).to_string())
        .run(&format!("gate pin {rules}"))
        .exits(0);
    sandbox.write("count.json", json!({"actor": "k8s-remediator", "tool": "count"}).to_string());
    assert_eq!(
        [0, 1].map(|code| sandbox
            .json("gate decide count.json --trust trust.pub --out-of-process", code)["window_ct"]
            .take()),
        [json!(0), json!(4)]
    );
}

#[test]
fn with_a_full_disk_it_blocks_and_what_it_acknowledged_stays() {
    let sandbox = promoted_k8s_remediator();
    let (proxy, serve) = (token(&sandbox, "proxy"), sandbox.command(SERVE));
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 2000; exec \"$@\"", "sh"])
        .arg(serve.get_program())
        .args(serve.get_args());
    limited
        .current_dir(&sandbox.folder)
        .envs(serve.get_envs().map(|(name, value)| (name, value.unwrap())))
        .stdout(std::process::Stdio::piped());
    let served = Served::start(limited);
    let answers: Vec<_> = (0..40)
        .map(|at| post(&served.url, "/v1/decide", &proxy, &restart(&at.to_string())).unwrap())
        .collect();
    drop(served);
    let dispatched = answers.iter().filter(|answer| answer["dispatch"] == true).count();
    assert!(
        dispatched > 0 && answers[39]["error"].as_str().unwrap().contains("cannot use its state")
    );
    assert_eq!(sandbox.json("trace verify", 0)["decisions"], dispatched);
}

#[test]
fn signed_verdicts_are_traced_exported_for_the_monitor_and_attested() {
    let sandbox = payments_desk();
    let judge = "datasets/fraud-judge/plan.toml";
    sandbox.run(&format!("qualify {judge}")).exits(0);
    sandbox.run("key add --name fraud-judge --role verifier").exits(0);
    let pay = |to: &str, verdict: &str, words: &str, code: i32| {
        let arguments = json!({"from": "operating/main", "invoice": to, "amount": 10});
        let mut proposal = json!({"actor": "payments-agent", "tool": "payments.pay_invoice", "arguments": arguments});
        sandbox.write("pay.json", proposal.to_string());
        proposal["verdicts"] =
            json!([sandbox
                .json(&format!("gate verdict pay.json --plan {judge} --verdict {verdict}"), 0)]);
        sandbox
            .write("pay.json", proposal.to_string())
            .json(&format!("gate {words} pay.json --trust trust.pub --out-of-process"), code)
    };
    assert!(
        pay("a", "pass", "decide", 1)
            .to_string()
            .contains("nothing shows that the actor is the one")
    );
    sandbox.run(&format!("gate observe --plan {judge}")).exits(0);
    pay("a", "pass", "propose", 0);
    let dispatched = pay("a", "pass", "decide", 0)["id"].take();
    pay("b", "fail", "decide", 1);
    sandbox.run("gate queue --blocked").exits(0).says("LAAS-OBL-IRR-001");
    sandbox.run("gate queue --unsettled").exits(0).says(dispatched.as_str().unwrap());
    sandbox
        .run(&format!("gate reconcile {} --outcome failed", dispatched.as_str().unwrap()))
        .exits(0);

    assert_eq!(sandbox.json("trace export --out all.parquet --every-decision", 0)["rows"], 4);
    sandbox.run("trace export --out all.parquet").exits(3).says("already exists");
    sandbox.run("trace export --out judged.parquet").exits(0);
    // The action was blocked, then allowed and then dispatched. Its row is the dispatch.
    let paid = "--where dispatched=true --where status=PASS --where verifier_version=1.2.0";
    assert_eq!(sandbox.result(&format!("monitor judged.parquet {paid}"), 2)["n"], 1);
    let watched = sandbox.result("monitor judged.parquet --order-by decided_at", 2);
    assert_eq!(
        (&watched["n"], &watched["unresolved"], &watched["ct"]),
        (&json!(2), &json!(1), &json!(3))
    );
    sandbox.put(
        "bad",
        &laas_samples::Set::new("verifier_id ground_truth verifier_verdict")
            .with(20, "fraud-judge,wrong,pass"),
    );
    sandbox
        .write("alarm.json", sandbox.json("monitor bad.parquet --ct 3", 1).to_string())
        .run("gate observe --monitor alarm.json")
        .exits(0);
    sandbox
        .write("unsure.json", json!({"results": [watched]}).to_string())
        .run("gate observe --monitor unsure.json")
        .exits(0);
    assert!(pay("c", "pass", "decide", 1).to_string().contains("drift alarm"));

    assert_eq!(
        sandbox.json("attest build --out attestation.json", 0)["decisions"],
        json!([0, 0, 0, 2, 0, 3])
    );
    sandbox.run("attest verify attestation.json").exits(2).says("no trusted auditor");
    sandbox
        .write("anchors.jsonl", sandbox.run("trace anchors").exits(0).out)
        .run("trace verify --anchors anchors.jsonl")
        .exits(0);
    sandbox.run("attest countersign attestation.json --anchors anchors.jsonl").exits(0);
    let (auditor, keys) = (Sandbox::new(), sandbox.json("key list", 0)["results"].take());
    let line = |name: &str, role: &str| {
        format!(
            "{} {role}\n",
            keys.as_array().unwrap().iter().find(|key| key["name"] == name).unwrap()["key"]
                .as_str()
                .unwrap()
        )
    };
    auditor
        .write("keys.pub", line("gate", "gate") + &line("audit", "auditor"))
        .write("a.json", sandbox.read("attestation.json"));
    auditor.run("attest verify a.json --trust keys.pub").exits(0).says("sound and countersigned");
    let mut short: Value = serde_json::from_str(&auditor.read("a.json")).unwrap();
    short["sample"].as_array_mut().unwrap().pop();
    auditor
        .write("a.json", short.to_string())
        .run("attest verify a.json --trust keys.pub")
        .exits(1)
        .says("a blocked outcome is missing");
}
