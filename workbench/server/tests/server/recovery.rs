//! Time only moves on, and state cannot be forgotten by accident.

use std::fs;
use std::path::Path;

use jiff::Timestamp;
use laas_gate::live::Next::*;
use laas_server::attest::Attestation;
use laas_server::trace::{Signers, Trace};
use laas_server::{
    Caller, CallerRole, GateService, GateState, NoVerifiers, Origin, Reading, StateOptions, wait,
};
use serde_json::{Value, json};

use crate::rig::*;

fn large() -> Value {
    transfer(250_000.0, "external/p")
}

fn approved() -> Rig {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    let waiting = rig.pay(large());
    rig.approve(&waiting);
    rig
}

fn health(rig: &mut Rig) -> u16 {
    rig.call("operator", "/v1/policy", None);
    rig.call("monitor", "/health", None).0
}

#[test]
fn a_grant_expires_though_the_clock_is_put_back() {
    let mut rig = approved();
    let call = rig.passed_by("exact", large());
    rig.turn_clock(period("2h").before(rig.now()));
    rig.propose(&call).passes();
    rig.wait("1h");
    rig.decide(&call).is(Escalate, &["APPROVAL_EXPIRED"]);
    assert_eq!(health(&mut rig), 503);
}

#[test]
fn a_gate_that_starts_behind_its_own_time_honours_no_grant() {
    let mut rig = approved();
    let (call, then) = (rig.passed_by("exact", large()), rig.now());
    rig.stop();
    rig.turn_clock(period("2h").before(then));
    rig.decide(&call).is(Defer, &["CLOCK_BEHIND"]);
    rig.decide(&json!({"actor": "payments-agent", "tool": "ledger.read"})).passes();
    rig.set_clock(then);
    rig.decide(&call).passes();
}

#[test]
fn a_leap_forward_is_reported_and_empties_no_window() {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    rig.pay(transfer(9999.0, "operating/x")).passes();
    let right = rig.now();
    rig.turn_clock(period("2d").after(right));
    let (status, answer) = rig.call("proxy", "/v1/decide", Some(&transfer(1.0, "operating/x")));
    assert!(status == 503 && answer["error"].as_str().unwrap().contains("leapt"), "{answer}");
    assert!(health(&mut rig) == 503 && rig.service().is_err());
    rig.turn_clock(right);
    assert_eq!(rig.pay(transfer(2.0, "operating/x")).passes().receipt.window_ct.number(), 3);

    rig.turn_clock(period("2d").after(right));
    assert_eq!(health(&mut rig), 503);
    assert!(!rig.open().set_clock("it was asleep".into()).unwrap().went_back);
    assert_eq!(rig.pay(transfer(3.0, "operating/x")).passes().receipt.window_ct.number(), 0);
    assert_eq!(health(&mut rig), 200);
}

#[test]
fn short_steps_forward_add_up_to_a_leap() {
    on_one_gate();
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    let step = |rig: &mut Rig| {
        rig.turn_clock(period("40m").after(rig.now()));
        health(rig)
    };
    assert_eq!([health(&mut rig), step(&mut rig)], [200, 200]);
    rig.wait("1d");
    assert_eq!([step(&mut rig), step(&mut rig)], [200, 503]);
    rig.open().set_clock("it was asleep".into()).unwrap();
}

#[test]
fn an_operator_recovers_a_gate_that_started_in_the_future() {
    let mut rig = Rig::payments(|_| ());
    let (spent, right) =
        (rig.passed_by("exact", transfer(9999.0, "operating/x")), period("1m").after(rig.now()));
    let paid = rig.decide(&spent).passes();
    rig.succeed(&paid, false);
    rig.stop();
    rig.turn_clock(period("200d").after(right));
    rig.observe(json!({"payments-agent.model": "alder-3"}));
    rig.stop();
    rig.turn_clock(right);
    assert_eq!(health(&mut rig), 503);

    assert!(rig.open().set_clock("the time server was wrong".into()).unwrap().went_back);
    rig.observe(json!({"payments-agent.model": "alder-3"}));
    assert_eq!(health(&mut rig), 200);
    rig.decide(&spent).is(Retry, &["PASS_CONTEXT"]);
    // The window lost what it held, so for one period it counts as full.
    rig.pay(transfer(1.0, "operating/x")).is(Escalate, &[]);
    rig.wait("1d");
    rig.pay(transfer(1.0, "operating/x")).passes();
}

#[test]
fn a_state_that_is_put_back_from_a_copy_spends_nothing_again() {
    on_sqlite();
    let mut rig = approved();
    let (call, copy) = (rig.passed_by("exact", large()), rig.folder.path().join("copy.sqlite"));
    GateState::back_up(&rig.address(), &copy).unwrap();
    assert!(rig.decide(&call).dispatch);
    rig.stop();
    assert!(GateState::restore(rig.options(), Some(&copy), "test".into()).is_err());
    fs::copy(&copy, rig.state().join("gate.sqlite")).unwrap();
    assert!(rig.service().err().unwrap().to_string().contains("put back from a copy"));

    fs::remove_dir_all(rig.state()).unwrap();
    assert!(rig.service().err().unwrap().to_string().contains("no gate has kept its state"));
    rig.wait("1s");
    assert!(GateState::restore(rig.options(), Some(&copy), "test".into()).unwrap().lost.is_some());
    assert_eq!(rig.call("proxy", "/v1/decide", Some(&call)).0, 401);
    for role in [CallerRole::Proxy, CallerRole::Operator] {
        let caller = Caller { name: name("new"), role };
        let token = rig.open().transact(|state| state.issue_token(caller, period("2d"))).unwrap();
        rig.tokens.insert(role.to_string(), token);
    }
    rig.observe(json!({"payments-agent.model": "alder-3"}));
    rig.decide(&call).is(Retry, &["PASS_CONTEXT"]);
    let waiting = rig.pay(large()).is(Escalate, &["APPROVAL_CONTEXT"]);
    rig.approve(&waiting);
    rig.pay(large()).passes();

    // A session may have been untrusted in what is lost.
    let tier = |rig: &mut Rig, amount, session| {
        let call = with(transfer(amount, "operating/x"), json!({"session": session}));
        rig.pay(call).receipt.context.ct.number()
    };
    tier(&mut rig, 1.0, "old");
    rig.wait("25h");
    assert_eq!([tier(&mut rig, 2.0, "old"), tier(&mut rig, 3.0, "new")], [3, 1]);
}

#[test]
fn a_state_moves_whole_with_its_witness_and_not_without() {
    on_sqlite();
    let mut rig = approved();
    rig.stop();
    let (old, new) = (rig.options().witnesses, rig.folder.path().join("elsewhere"));
    fs::rename(old, &new).unwrap();
    assert!(rig.service().err().unwrap().to_string().contains("is gone"));
    let moved = StateOptions { witnesses: new, ..rig.options() };
    assert_eq!(GateState::restore(moved, None, "moved".into()).unwrap().lost, None);
    rig.pay(large()).passes();
}

#[test]
fn the_arguments_of_a_closed_review_leave_every_file_while_the_gate_runs() {
    on_sqlite();
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    // Another process reads them, since closing a file here would drop the gate's locks on it.
    let holds = |rig: &Rig| {
        let mut search = std::process::Command::new("grep");
        search.args(["-rq", "SECRET"]).arg(rig.state()).status().unwrap().success()
    };
    let waiting = rig.pay(with(transfer(1.0, "external/SECRET"), json!({"principal": "SECRET"})));
    assert!(holds(&rig));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    assert!(!holds(&rig));
}

/// Every later build must open each of these, replay it and go on from it.
#[test]
fn the_stored_state_of_each_version_opens_replays_and_decides() {
    for (fixture, decisions, has_witness) in [("fixture", 5, false), ("fixture-2", 9, true)] {
        let (fixture, copy) = (
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(fixture),
            tempfile::tempdir().unwrap(),
        );
        let folder = copy.path().join("state");
        fs::create_dir(&folder)
            .and_then(|()| fs::copy(fixture.join("gate.sqlite"), folder.join("gate.sqlite")))
            .unwrap();
        let trusted = fs::read_to_string(fixture.join("trust.pub")).unwrap().parse().unwrap();
        let origin = Origin { registry: fixture.join("registry"), trusted, trust_file: None };
        let replayed = || {
            Trace::open(&folder.clone().into())
                .unwrap()
                .verify(&origin, &[], Timestamp::MIN)
                .unwrap()
                .replayed
        };
        assert_eq!(replayed(), decisions);
        let attestation: Attestation =
            serde_json::from_slice(&fs::read(fixture.join("attestation.json")).unwrap()).unwrap();
        let snapshot = origin.snapshot().unwrap();
        let attested = attestation
            .verify(&Signers { trusted: &origin.trusted, ledger: Some(snapshot.ledger()) }, &[])
            .unwrap();
        assert_eq!(attested.auditors.len(), 1);

        let wall = period("1m").after(attested.summary.until);
        let options = StateOptions {
            address: folder.clone().into(),
            origin: origin.clone(),
            witnesses: copy.path().join("witnesses"),
            other_witnesses: Vec::new(),
            protected: true,
            clock: std::sync::Arc::new(move || Reading { wall, steady: Default::default() }),
        };
        if has_witness {
            GateState::restore(options.clone(), None, "its witness was not kept".into()).unwrap();
        }
        let state = GateState::open(options.clone()).unwrap();
        let service = GateService::start(state, std::sync::Arc::new(NoVerifiers), None).unwrap();
        let [proxy, operator] =
            [CallerRole::Proxy, CallerRole::Operator].map(|role| Caller::local(role).unwrap());
        assert_eq!(wait(service.unsettled(&operator)).unwrap().len(), 1);
        let read = from(json!({"actor": "payments-agent", "tool": "ledger.read"}));
        wait(service.decide(&proxy, read)).unwrap().passes();
        wait(service.decide(&proxy, from(restart()))).unwrap().is(Stop, &["EFFECT_UNKNOWN"]);
        drop(service);
        assert_eq!(replayed(), decisions + 2);

        rusqlite::Connection::open(folder.join("gate.sqlite"))
            .unwrap()
            .pragma_update(None, "user_version", 3)
            .unwrap();
        assert!(GateState::open(options).err().unwrap().to_string().contains("of version 3"));
    }
}

#[test]
fn a_pass_from_before_the_upgrade_counts_as_spent() {
    on_sqlite();
    let mut rig = Rig::screened(|_| ());
    let earlier = rig.passed_by("judge", invoice());
    rig.propose(&invoice());
    rig.stop();
    // The step of the upgrade that concerns passes, run again on this state.
    let mut steps = include_str!("../../src/store/version-2.sql").lines();
    let step = steps.find(|line| line.starts_with("UPDATE gate SET passes_after")).unwrap();
    rusqlite::Connection::open(rig.state().join("gate.sqlite"))
        .unwrap()
        .execute_batch(step)
        .unwrap();
    rig.decide(&earlier).is(Retry, &["PASS_SPENT"]);
    let later = rig.passed_by("judge", invoice());
    rig.decide(&later).passes();
}

#[test]
fn a_gate_decides_nothing_into_files_that_have_been_removed() {
    on_sqlite();
    for file in ["gate.sqlite", "gate.sqlite-wal"] {
        let mut rig = Rig::payments(|_| ());
        (rig.restarts, rig.verifies) = (false, false);
        let read = json!({"actor": "payments-agent", "tool": "ledger.read"});
        rig.decide(&read).passes();
        fs::remove_file(rig.state().join(file)).unwrap();
        assert_eq!(rig.call("proxy", "/v1/decide", Some(&read)).0, 503);
    }
}
