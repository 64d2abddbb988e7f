//! Verdicts stay as old as they are, however the file is trimmed.

use laas_registry::{Ending, Event, Publisher};
use laas_samples::Set;
use serde_json::Value;

use super::assert_earns;
use super::claims::{at_ct2, in_backtest, six_judges, stack_of};
use crate::harness::*;

pub fn with_ids(mut set: Set, prefix: &str) -> Set {
    set.rows.iter_mut().for_each(|row| row[0].insert_str(0, prefix));
    set
}

fn edits() -> [Set; 4] {
    let mut flipped = backtest_set(1000, 0);
    flipped.rows[500][2] = "fail".into();
    let mut diluted = with_ids(backtest_set(5000, 0), "new-");
    diluted.rows.extend(backtest_set(200, 0).rows);
    [backtest_set(999, 0), backtest_set(1001, 0), flipped, diluted]
}

#[test]
fn no_edit_makes_revoked_or_expired_verdicts_new() {
    for command in ["revoke", "expire"] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        sandbox.run(&format!("registry {command} judge@1.0.0 --reason drift")).exits(0);
        for set in edits() {
            assert_earns(
                sandbox.put("backtest", &set).qualify(2),
                Value::Null,
                "verdicts_not_fresh",
            );
        }
        sandbox.put("backtest", &with_ids(backtest_set(5000, 0), "new-")).qualify(0);
    }
}

#[test]
fn no_edit_extends_a_qualification() {
    let sandbox = at_ct2();
    let expiry = sandbox.qualify(0)["expires_at"].take();
    sandbox.edit("plan.toml", "= 90", "= 365");
    for set in edits() {
        assert_eq!(sandbox.put("backtest", &set).qualify(0)["expires_at"], expiry);
    }
}

#[test]
fn row_numbers_that_are_used_again_for_other_cases_are_new_cases() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
    let others = Set::new(LABELS).with(890, "correct,pass").with(110, "wrong,fail");
    sandbox.put("backtest", &others).qualify(0);
}

#[test]
fn without_the_list_of_earlier_cases_only_a_declared_rerun_is_new() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
    std::fs::remove_dir_all(sandbox.path("cases")).unwrap();
    sandbox
        .put("backtest", &backtest_set(999, 0))
        .run("qualify plan.toml")
        .exits(2)
        .says("no list");
    in_backtest(&sandbox, &format!("rerun_at = {}", jiff::Timestamp::now())).qualify(0);
}

#[test]
fn trimmed_verdicts_do_not_pass_for_a_changed_verifiers() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    sandbox.write("prompt.txt", "Judge it well.").edit("plan.toml", "1.0.0", "1.1.0");
    sandbox
        .put("backtest", &backtest_set(999, 0))
        .run("qualify plan.toml")
        .exits(2)
        .says("other dependencies");
}

#[test]
fn a_revocation_holds_from_its_place_in_the_log_whatever_its_clock_said() {
    for skew in [120, -120, 400 * 86_400] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        let key_file = std::fs::read_dir(&sandbox.keys).unwrap().next().unwrap().unwrap().path();
        let key = std::fs::read_to_string(key_file).unwrap().parse().unwrap();
        let (verifier, version) = ("judge".parse().unwrap(), "1.0.0".parse().unwrap());
        let ending = Ending { verifier, version, actor: None, claim_class: None, expires_at: None };
        let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(skew);
        let mut publisher = Publisher::open(
            &sandbox.path("registry"),
            &sandbox.read("trust.pub").parse().unwrap(),
            None,
        )
        .unwrap();
        publisher.append(Event::Ended(ending), &[], None, &key, time).unwrap();
        drop(publisher);
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
    }
}

#[test]
fn leaving_out_the_cases_that_escaped_fails() {
    let sandbox = at_ct2();
    let mut set = backtest_set(1000, 15);
    sandbox.put("backtest", &set).qualify(1);
    set.rows.drain(..15);
    assert_earns(sandbox.put("backtest", &set).qualify(1), Value::Null, "escapes_dropped");
    let relabelled =
        Set::new(LABELS).with(15, "correct,pass").with(85, "wrong,fail").with(900, "correct,pass");
    sandbox
        .put("backtest", &relabelled)
        .run("qualify plan.toml")
        .exits(0)
        .says("relabels 15 escapes");
}

/// Its first events have a `where`, weights, repeats, unresolved rows and copied inputs.
#[test]
fn events_of_both_formats_recompute_and_keep_their_scope() {
    let (sandbox, fixture) =
        (Sandbox::new(), repository("workbench/cli/tests/fixtures/both-formats"));
    let run = |words: &str| sandbox.command(words).current_dir(&fixture).output().unwrap();
    assert_eq!(run("evidence verify --recompute").status.code(), Some(0));
    let listed: Value = serde_json::from_slice(&run("registry list --json").stdout).unwrap();
    let scopes = listed["results"].as_array().unwrap().iter().map(|listing| &listing["scope"]);
    let domestic = serde_json::json!({"channel": ["domestic"]});
    assert!(scopes.eq([&domestic, &serde_json::json!({}), &domestic]));
}

#[test]
fn new_ids_or_a_new_name_do_not_make_revoked_verdicts_new() {
    let with_inputs = with_column(backtest_set(1000, 0), "input", |at| format!("pay {at}"));
    let spread = |skipped| {
        let rows = (0..1000).filter(move |at| *at != skipped);
        rows.fold(Set::new(LABELS), |set, at| {
            set.with(1, if at % 10 == 5 { "wrong,fail" } else { "correct,pass" })
        })
    };
    for (before, after, name) in [
        (with_inputs.clone(), with_ids(with_inputs, "run-2-"), "'judge'"),
        (spread(1000), spread(0), "'judge'"),
        (spread(1000), spread(1000), "'renamed'"),
    ] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &before).qualify(0);
        sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
        sandbox.put("backtest", &after).edit("plan.toml", "\"judge\"", name);
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
    }
}

#[test]
fn a_members_old_verdicts_do_not_qualify_its_stack() {
    for (command, model) in
        [("registry expire j0@1.0.0 --reason old", "birch-2"), ("status", "birch-3")]
    {
        let sandbox = at_ct2();
        let alone =
            sandbox.put("backtest", &six_judges()).read("plan.toml").replace("\"judge\"", "'j0'");
        sandbox.write("alone.toml", alone).run("qualify alone.toml").exits(0);
        sandbox.run(command).exits(0);
        stack_of(&sandbox, &[0, 1]);
        sandbox.edit(
            "plan.toml",
            "id = 'j0',",
            &format!("id = 'j0', depends_on = {{ model = '{model}' }},"),
        );
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
        in_backtest(&sandbox, &format!("rerun_at = {}", jiff::Timestamp::now())).qualify(0);
    }
}

#[test]
fn a_retry_cannot_drop_joint_errors_or_clusters() {
    let (sandbox, mut set) = (Sandbox::ready(), joint_set([52, 148, 148, 1652]));
    sandbox.put("hard", &set).qualify(1);
    set.rows.drain(..30);
    assert_earns(sandbox.put("hard", &set).qualify(1), 2.into(), "escapes_dropped");

    for column in ["cluster", "input"] {
        let sandbox = at_ct2();
        sandbox
            .put(
                "backtest",
                &with_column(backtest_set(1000, 0), column, |at| (at / 50).to_string()),
            )
            .qualify(2);
        assert_earns(
            sandbox.put("backtest", &backtest_set(1000, 0)).qualify(2),
            Value::Null,
            "dependence_dropped",
        );
    }
}

fn numbered(mut set: Set, width: usize) -> Set {
    set.rows.iter_mut().enumerate().for_each(|(at, row)| row[0] = format!("{at:0width$}"));
    set
}

#[test]
fn a_retry_gains_nothing_by_hiding_its_escapes() {
    let is_escape = |row: &[String]| (&*row[1], &*row[2]) == ("wrong", "pass");
    let mut first = backtest_set(1000, 0);
    // Wrong actions lie apart, so that numbering the rest again moves them.
    let rows = std::mem::take(&mut first.rows);
    first.rows = (0..1000).map(|at| rows[at * 37 % 1000].clone()).collect();
    first
        .rows
        .iter_mut()
        .filter(|row| row[1] == "wrong")
        .take(18)
        .for_each(|row| row[2] = "pass".into());
    let first = numbered(first, 1);
    let (mut trimmed, mut abstained) = (first.clone(), first.clone());
    trimmed.rows.retain(|row| !is_escape(row));
    abstained
        .rows
        .iter_mut()
        .filter(|row| is_escape(row))
        .for_each(|row| row[2] = "abstain".into());
    for (set, is_cloned) in
        [(numbered(trimmed.clone(), 1), false), (trimmed, true), (abstained, false)]
    {
        let sandbox = at_ct2();
        sandbox.put("backtest", &first).qualify(1);
        is_cloned.then(|| std::fs::remove_dir_all(sandbox.path("cases")).unwrap());
        assert_earns(sandbox.put("backtest", &set).qualify(2), Value::Null, "verdicts_not_fresh");
    }
}

#[test]
fn revoked_verdicts_are_known_with_or_without_leading_zeros() {
    for [then, now] in [[6, 1], [1, 6]] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &numbered(backtest_set(1000, 0), then)).qualify(0);
        sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
        sandbox.put("backtest", &numbered(backtest_set(990, 0), now));
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
    }
}
