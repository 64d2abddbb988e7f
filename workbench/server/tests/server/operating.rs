//! Keys that change, anchors that leave, registries that arrive, and what operators are shown.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use laas_evidence::{Name, Role};
use laas_gate::live::Next::*;
use laas_gate::live::{Reliance, Request};
use laas_policy::VerifierVerdict;
use laas_server::{
    AnchorArchive, Anchoring, Asked, Caller, CallerRole, Error, GateService, GateState,
    NoVerifiers, Shown, StateAddress, Transport, Verifiers, wait,
};
use serde_json::{Value, json};

use crate::rig::*;

#[derive(Clone, Default)]
struct Shelf(Arc<Mutex<BTreeMap<String, Vec<u8>>>>);

impl AnchorArchive for Shelf {
    fn list(&self) -> Result<Vec<String>, String> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, String> {
        self.0.lock().unwrap().get(name).cloned().ok_or_else(|| "it has none".to_owned())
    }

    fn put(&self, name: &str, content: &[u8]) -> Result<(), String> {
        let earlier = self.0.lock().unwrap().insert(name.to_owned(), content.to_vec());
        assert!(earlier.is_none_or(|earlier| earlier == content), "{name} is replaced");
        Ok(())
    }
}

fn read() -> Value {
    json!({"actor": "payments-agent", "tool": "ledger.read"})
}

fn start(rig: &Rig, edit: impl FnOnce(&mut Anchoring)) -> Result<GateService, Error> {
    let mut anchoring = rig.anchoring();
    edit(&mut anchoring);
    GateService::start(rig.open(), Arc::new(NoVerifiers), Some(anchoring))
}

fn decide(gate: &GateService, call: Value) -> Result<bool, Error> {
    wait(gate.decide(&Caller::local(CallerRole::Proxy)?, from(call))).map(|answer| answer.dispatch)
}

fn copy_folder(from: &Path, to: &Path) {
    drop(fs::remove_dir_all(to));
    assert!(
        std::process::Command::new("cp").arg("-R").args([from, to]).status().unwrap().success()
    );
}

#[test]
fn a_state_that_was_put_back_with_its_witness_lacks_an_archived_anchor() {
    on_sqlite();
    let (mut rig, shelf) = (Rig::payments(|_| ()), Shelf::default());
    rig.stop();
    let serve = |rig: &Rig| {
        let gate = start(rig, |anchoring| anchoring.archive = Some(Box::new(shelf.clone())))?;
        decide(&gate, read()).and(gate.stop())
    };
    let folders = [rig.state(), rig.options().witnesses];
    folders.iter().for_each(|folder| copy_folder(folder, &folder.with_extension("old")));
    serve(&rig).unwrap();
    let sent = shelf
        .0
        .lock()
        .unwrap()
        .values()
        .map(|text| serde_json::from_slice(text).unwrap())
        .collect::<Vec<laas_evidence::Envelope>>();
    assert_eq!(sent, rig.trace().anchors().unwrap());

    folders.iter().for_each(|folder| copy_folder(&folder.with_extension("old"), folder));
    assert!(serve(&rig).unwrap_err().to_string().contains("which its archive has"));
    // Leaving the archive out does not undo the finding.
    assert!(matches!(rig.service(), Err(Error::Copied(_))));
    assert!(GateState::restore(rig.options(), None, "test".into()).unwrap().lost.is_some());
    (0..2).for_each(|_| serve(&rig).unwrap());

    let mut other = Rig::payments(|_| ());
    assert!(serve(&other).unwrap_err().to_string().contains("not an anchor of this gate's state"));
    other.decide(&read()).passes();
}

#[test]
fn a_new_gate_key_takes_over_when_the_old_one_is_revoked() {
    let mut rig = Rig::payments(|_| ());
    rig.stop();
    let held = Arc::new(Mutex::new(String::new()));
    let found = Arc::clone(&held);
    let find = move |_: &[_]| found.lock().unwrap().parse().map_err(|_| "there is none".to_owned());
    let gate = start(&rig, |anchoring| anchoring.successor = Some(Box::new(find))).unwrap();
    rig.add_key("second", &[Role::Gate], None);
    rig.revoke_key("gate", true);
    assert!(decide(&gate, read()).unwrap_err().to_string().contains("there is none"));
    *held.lock().unwrap() = rig.keys["auditor"].reveal();
    assert!(decide(&gate, read()).is_err());
    *held.lock().unwrap() = rig.keys["second"].reveal();
    assert!(decide(&gate, read()).unwrap());
    gate.stop().unwrap();
}

/// Takes away the newest event's file, as if the log had arrived before it.
fn hold_back_event(rig: &Rig) -> (PathBuf, Vec<u8>) {
    let file = rig.origin.registry.join(format!("events/{:06}.json", rig.policy().size()));
    let bytes = fs::read(&file).unwrap();
    fs::remove_file(&file).map(|()| (file, bytes)).unwrap()
}

#[test]
fn a_registry_that_is_arriving_stops_the_gate_only_if_it_is_late_or_takes_something_away() {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    let status = |rig: &mut Rig| rig.call("proxy", "/v1/decide", Some(&read())).0;
    let arriving = |rig: &mut Rig, change: &dyn Fn(&mut Rig)| {
        let (live, staged) = (rig.origin.registry.clone(), rig.folder.path().join("staged"));
        copy_folder(&live, &staged);
        rig.origin.registry = staged.clone();
        change(rig);
        let (file, bytes) = hold_back_event(rig);
        rig.origin.registry = live.clone();
        fs::rename(staged.join("log.txt"), live.join("log.txt")).unwrap();
        (live.join(file.strip_prefix(&staged).unwrap()), bytes)
    };
    let recovers = |rig: &mut Rig| {
        (0..200).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            [status(rig), status(rig)] == [200; 2]
        })
    };
    rig.stop();
    for name in [".gitignore", ".gitattributes"] {
        fs::remove_file(rig.origin.registry.join(name)).unwrap();
    }
    assert_eq!(status(&mut rig), 200);

    let (file, bytes) = arriving(&mut rig, &|rig| rig.add_key("late", &[Role::Observer], None));
    assert_eq!([status(&mut rig), status(&mut rig)], [200; 2]);
    rig.wait("1m");
    assert_eq!(status(&mut rig), 503);
    fs::write(file, bytes).unwrap();
    assert!(recovers(&mut rig));

    let pay = rig.passed_by("exact", transfer(20_000.0, "operating/x"));
    let log = rig.origin.registry.join("log.txt");
    let older = fs::read(&log).unwrap();
    let (file, bytes) = arriving(&mut rig, &|rig| rig.revoke_verifier("exact"));
    assert_eq!([status(&mut rig), status(&mut rig)], [503; 2]);
    let newer = fs::read(&log).unwrap();
    fs::write(&log, older).unwrap();
    assert_eq!([status(&mut rig), status(&mut rig)], [503; 2]);
    assert!(rig.service().is_err());
    fs::write(&log, newer).unwrap();
    fs::write(file, bytes).unwrap();
    assert!(recovers(&mut rig));
    rig.propose(&pay).is(Retry, &["LAAS-OBL-VQ-001"]);
}

#[test]
fn an_event_that_comes_before_its_log_counts_by_its_kind() {
    let mut rig = Rig::payments(|_| ());
    let gate = rig.service().unwrap();
    let log = rig.origin.registry.join("log.txt");
    let older = fs::read(&log).unwrap();
    let mut before_its_log = |change: &dyn Fn(&mut Rig)| {
        let (live, staged) = (rig.origin.registry.clone(), rig.folder.path().join("staged"));
        if !staged.exists() {
            copy_folder(&live, &staged);
        }
        rig.origin.registry = staged.clone();
        change(&mut rig);
        rig.origin.registry = live.clone();
        copy_folder(&staged.join("events"), &live.join("events"));
        // A new time on the log makes the gate look at once.
        fs::write(&log, &older).unwrap();
        decide(&gate, read()).is_ok()
    };
    assert!(before_its_log(&|rig| rig.add_key("late", &[Role::Observer], None)));
    assert!(!before_its_log(&|rig| rig.revoke_verifier("exact")));
    // The harmless event between them has yet to come.
    let events = fs::read_dir(log.with_file_name("events")).unwrap().map(|it| it.unwrap().path());
    let events = std::collections::BTreeSet::from_iter(events);
    fs::remove_file(events.iter().nth_back(1).unwrap()).unwrap();
    fs::write(&log, &older).unwrap();
    assert!(decide(&gate, read()).is_err());
    rig.verifies = false;
}

#[test]
fn a_log_that_is_seen_by_a_gate_that_cannot_start_stops_the_others() {
    let mut rig = Rig::payments(|_| ());
    rig.stop();
    let (gate, new) = (rig.service().unwrap(), rig.folder.path().join("new"));
    copy_folder(&rig.origin.registry, &new);
    rig.origin.registry = new;
    rig.revoke_verifier("exact");
    let (file, bytes) = hold_back_event(&rig);
    assert!(decide(&gate, read()).unwrap());
    assert!(rig.service().is_err() && decide(&gate, read()).is_err());
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_whole_registry_that_a_gate_has_only_opened_stops_the_others() {
    let mut rig = Rig::payments(|_| ());
    rig.stop();
    let (gate, new) = (rig.service().unwrap(), rig.folder.path().join("new"));
    copy_folder(&rig.origin.registry, &new);
    rig.origin.registry = new;
    rig.revoke_verifier("exact");
    assert!(decide(&gate, read()).unwrap());
    rig.open();
    assert!(decide(&gate, read()).is_err());
}

#[test]
fn a_running_gate_follows_its_trust_file() {
    let mut rig = Rig::payments(|_| ());
    let file = rig.folder.path().join("trust.pub");
    let registry = rig.origin.snapshot().unwrap();
    let founder = registry.ledger().keys().find(|it| it.key.name == "validator").unwrap();
    let trusted = founder.key.to_string();
    fs::write(&file, &trusted).unwrap();
    rig.origin.trust_file = Some(file.clone());
    let gate = rig.service().unwrap();
    assert!(decide(&gate, read()).unwrap());
    let [old, new] = ["validator", "auditor"].map(|name| rig.keys[name].public().to_string());
    fs::write(&file, trusted.replace(&old, &new)).unwrap();
    assert!((0..200).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        decide(&gate, read()).is_err()
    }));
    rig.origin.trust_file = None;
}

#[test]
fn a_registry_that_is_put_back_with_the_state_is_refused() {
    on_sqlite();
    let mut rig = Rig::payments(|_| ());
    rig.stop();
    let (mut then, backup) = (rig.options(), rig.folder.path().join("backup"));
    then.address = rig.folder.path().join("restored").into();
    then.origin.registry = rig.folder.path().join("old");
    copy_folder(&rig.origin.registry, &then.origin.registry);
    GateState::back_up(&rig.address(), &backup).unwrap();
    rig.revoke_verifier("exact");
    drop(rig.service().unwrap());
    let refused = GateState::restore(then.clone(), Some(&backup), "test".into()).unwrap_err();
    assert!(refused.to_string().contains("rolled back"), "{refused}");
    then.origin = rig.origin.clone();
    assert!(GateState::restore(then, None, "test".into()).unwrap().lost.is_none());
}

#[test]
fn a_gate_whose_registry_is_behind_another_gates_decides_nothing() {
    let mut rig = Rig::payments(|_| ());
    let (mut lagging, copy) = (rig.options(), rig.folder.path().join("lagging"));
    copy_folder(&rig.origin.registry, &copy);
    lagging.origin.registry = copy;
    let gate =
        GateService::start(GateState::open(lagging).unwrap(), Arc::new(NoVerifiers), None).unwrap();
    assert!(decide(&gate, read()).unwrap());
    rig.revoke_verifier("exact");
    rig.decide(&read()).passes();
    assert!(decide(&gate, read()).is_err() && !gate.is_healthy() && gate.is_alive());
}

#[test]
fn the_log_and_the_metrics_name_tools_and_hold_nothing_that_a_caller_wrote() {
    let mut rig = Rig::payments(|_| ());
    let paid = rig.passed_by("exact", transfer(20_000.0, "operating/SECRET"));
    let large = rig.passed_by("exact", transfer(250_000.0, "external/SECRET"));
    rig.stop();
    let (gate, (mut reader, writer)) = (start(&rig, |_| ()).unwrap(), std::io::pipe().unwrap());
    gate.log_decisions(writer).unwrap();
    for call in [paid, large, json!({"actor": "SECRET", "tool": "SECRET"})] {
        decide(&gate, with(call, json!({"reference": "SECRET"}))).unwrap();
    }
    let metrics = wait(gate.metrics(&Caller::local(CallerRole::Monitor).unwrap())).unwrap();
    gate.stop().unwrap();
    let mut log = String::new();
    reader.read_to_string(&mut log).unwrap();

    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let said = Vec::from_iter(
        lines.map(|line| json!([line["actor"], line["outcome"], line["dispatched"]])),
    );
    let agent = "payments-agent";
    assert_eq!(
        json!(said),
        json!([[agent, "allow", true], [agent, "escalate", false], [null, "block", false]])
    );
    for line in [
        "laas_open_reviews 1\n",
        "laas_unsettled_effects 1\n",
        "laas_tool_decisions_total{actor=\"payments-agent\",tool=\"",
        "laas_days_to_expiry{kind=\"token\",name=\"proxy\"} 36500",
        "laas_days_to_expiry{kind=\"qualification\",name=\"exact@",
    ] {
        assert!(metrics.contains(line), "{line}: {metrics}");
    }
    assert!(!(log + &metrics).contains("SECRET"));
}

/// They are sent before any is awaited, so that most share a transaction.
#[test]
fn each_decision_of_a_batch_sees_those_before_it() {
    let mut rig = Rig::payments(|rules| rules.review.capacity = 3);
    let groups = [
        vec![transfer(999.0, "operating/0"); 8],
        Vec::from_iter((1..30).map(|at| transfer(999.0, &format!("operating/{at}")))),
    ];
    // The window would ask for an approval from 10,000.
    rig.pin(|rules| {
        rules.windows.get_mut("payments").unwrap().thresholds =
            from(json!([{"total": 10_000, "ct": 4}]))
    });
    let groups = groups
        .map(|calls| Vec::from_iter(calls.into_iter().map(|call| rig.passed_by("exact", call))));
    rig.stop();
    let (gate, proxy) = (rig.service().unwrap(), Caller::local(CallerRole::Proxy).unwrap());
    let counts = groups.map(|calls| {
        let calls = calls.into_iter().map(|call| gate.decide(&proxy, from(call)));
        let answers = wait(futures_util::future::try_join_all(calls)).unwrap();
        let tickets = answers.iter().filter(|answer| answer.ticket.is_some()).count();
        (answers.iter().filter(|answer| answer.dispatch).count(), tickets)
    });
    // One copy is in flight; ten of 999 stay under 10,000; three reviews fill the queue.
    assert_eq!(counts, [(1, 0), (9, 3)]);
}

/// Refuses slowly the first time that it is asked, and passes ever after.
struct Wavering(AtomicU32);

impl Verifiers for Wavering {
    fn reaches(&self, _: &Reliance, _: &Name) -> bool {
        true
    }

    fn ask(&self, _: &Reliance, _: &Request, _: &Shown) -> Result<Asked, String> {
        let mut said = VerifierVerdict::Pass;
        if self.0.fetch_add(1, Ordering::SeqCst) == 0 {
            std::thread::sleep(std::time::Duration::from_millis(500));
            said = VerifierVerdict::Fail;
        }
        let verdict = Rig::verdict("judge", &invoice(), said);
        Ok(Asked { verdict, actor_fingerprint: None, reason: None, score: None })
    }
}

#[test]
fn copies_of_an_action_at_every_gate_reach_its_verifier_once() {
    let (mut rig, verifier) = (Rig::screened(|_| ()), Arc::new(Wavering(0.into())));
    rig.stop();
    (rig.restarts, rig.verifiers) = (false, verifier.clone());
    let (urls, token) = ([(); 6].map(|()| rig.url() + "/v1/decide"), &rig.tokens["proxy"]);
    std::thread::scope(|threads| {
        for url in &urls {
            threads.spawn(move || {
                let (status, answer) = send(url, token, Some(&invoice().to_string()));
                assert!(status == 200 && answer.starts_with(r#"{"dispatch":false"#), "{answer}");
            });
        }
    });
    assert_eq!(verifier.0.load(Ordering::SeqCst), 1);
}

#[test]
fn a_ticket_that_no_database_could_store_is_only_not_found() {
    let mut rig = Rig::payments(|_| ());
    assert_eq!(rig.call("operator", "/v1/review", Some(&json!({"ticket": "a\0b"}))).0, 404);
}

#[test]
fn no_message_shows_a_password() {
    let shown = |text: &str| match StateAddress::parse(Path::new(text)) {
        Ok(address) => address.to_string(),
        Err(fault) => format!("refused: {fault}"),
    };
    assert_eq!(shown("postgres://gate:SECRET@db.example/laas"), "postgres://db.example:5432/laas");
    assert_eq!(
        shown("postgresql://[::1]:6/laas?password=SECRET&sslmode=verify-full"),
        "postgres://[::1]:6/laas"
    );
    for wrong in [
        "postgres://gate:a@SECRET@db/laas",
        "postgres://gate:SECRET/a@db/laas",
        "postgres://db/laas?password=SECRET@a",
        "postgres://db/laas?password=a&SECRET=b",
        "postgres://gate:SECRET/laas",
        "postgres:/gate:SECRET@db/laas",
        "postgress://gate:SECRET@db/laas",
        "host=db password=SECRET",
    ] {
        assert!(shown(wrong).starts_with("refused") && !shown(wrong).contains("SECRET"), "{wrong}");
    }
}

#[test]
fn plain_http_off_loopback_needs_a_proxy() {
    for (address, local) in
        [("127.0.0.1:1", true), ("[::1]:1", true), ("0.0.0.0:1", false), ("[::]:1", false)]
    {
        assert_eq!(Transport::Loopback.url(address.parse().unwrap()).is_ok(), local, "{address}");
        assert!(Transport::BehindProxy.url(address.parse().unwrap()).is_ok());
    }
}
