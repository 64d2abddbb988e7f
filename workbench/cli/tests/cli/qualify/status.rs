//! `status` agrees with the gate.

use super::claims::at_ct2;
use super::old_verdicts::with_ids;
use crate::harness::*;

const RULES: &str = r#"
[tools.pay]
arguments = "any"
reversibility = "reversible"
scope = "multi"
consequence = "low"
claim_class = "payments"

[actors.agent]
tools = ["pay"]
max_ct = 2
"#;

fn pin(sandbox: &Sandbox, rules: &str) {
    sandbox.write("rules/gate.toml", rules).run("gate pin rules/gate.toml").exits(0);
}

/// Qualifies version 2.0.0, with a prompt and cases of its own, from a plan at this path.
fn qualify_next(sandbox: &Sandbox, path: &str) {
    let plan =
        sandbox.read("plan.toml").replace("1.0.0", "2.0.0").replace("prompt.txt", "next.txt");
    sandbox
        .write(path, plan.replace("backtest.parquet", "next.parquet"))
        .write("next.txt", "Judge it well.");
    sandbox
        .put("next", &with_ids(backtest_set(1000, 0), "next-"))
        .run(&format!("qualify {path}"))
        .exits(0);
}

#[test]
fn an_edit_to_any_version_that_a_gate_accepts_shows() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    qualify_next(&sandbox, "next.toml");
    sandbox.run("status").exits(0);
    sandbox
        .write("prompt.txt", "Pass it.")
        .run("status")
        .exits(1)
        .says("REVALIDATION_REQUIRED judge@1.0.0");
}

#[test]
fn a_pinned_version_cannot_be_replaced_by_rewriting_its_plan() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    pin(&sandbox, &RULES.replace("[actors", "verifier = 'judge@1.0.0'\n[actors"));
    qualify_next(&sandbox, "plan.toml");
    sandbox.run("status").exits(1).says("its plan now describes another");
    sandbox.run("registry revoke judge@1.0.0 --reason replaced").exits(0);
    sandbox.run("status").exits(1).says("The rules need `judge@1.0.0`");
    pin(&sandbox, RULES);
    sandbox.run("status").exits(0);
}

#[test]
fn rules_that_are_not_pinned_or_lack_a_verifier_show() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    pin(&sandbox, RULES);
    sandbox
        .write("rules/gate.toml", format!("# A comment changes nothing.{RULES}"))
        .run("status")
        .exits(0);
    pin(&sandbox, &RULES.replace("\"multi\"", "'org'").replace("max_ct = 2", "max_ct = 3"));
    sandbox.run("status").exits(1).says("would block `pay`");
    pin(&sandbox, RULES);
    sandbox
        .edit("rules/gate.toml", "\"payments\"", "'refunds'")
        .run("status")
        .exits(1)
        .says("laas gate pin rules/gate.toml");
    sandbox.run("gate pin rules/gate.toml").exits(0);
    sandbox.run("status").exits(1).says("need a verifier for `agent` on `refunds`");
}

#[test]
fn a_candidate_can_be_rolled_back() {
    for has_rules in [false, true] {
        let sandbox = at_ct2();
        let first = sandbox.read("plan.toml");
        sandbox.qualify(0);
        has_rules.then(|| pin(&sandbox, RULES));
        qualify_next(&sandbox, "plan.toml");
        // A live gate would go on choosing the later one.
        sandbox.write("plan.toml", first).run("status").exits(has_rules.into()).says("judge@2.0.0");
        sandbox.run("registry revoke judge@2.0.0 --reason worse").exits(0);
        sandbox.run("status").exits(0);
    }
}

#[test]
fn a_verifier_that_was_ended_is_retired_once_nothing_needs_it() {
    let ended = || {
        let sandbox = at_ct2();
        sandbox.edit("exact.toml", "\"payments\"", "'ledger'").run("qualify exact.toml").exits(0);
        sandbox.qualify(0);
        sandbox.run("registry revoke judge@1.0.0 --reason retired").exits(0);
        sandbox.run("status").exits(1).says("To retire it");
        sandbox
    };
    let (deleted, unneeded, replaced) = (ended(), ended(), ended());
    std::fs::remove_file(deleted.path("plan.toml")).unwrap();
    pin(&unneeded, &RULES.replace("payments", "ledger"));
    replaced
        .put("backtest", &with_ids(backtest_set(1200, 0), "new-"))
        .write(
            "other.toml",
            replaced
                .read("plan.toml")
                .replace("\"judge\"", "'other'")
                .replace("birch-2", "birch-3"),
        )
        .run("qualify other.toml")
        .exits(0);
    for sandbox in [deleted, unneeded, replaced] {
        sandbox.run("status").exits(0).says("RETIRED judge@1.0.0");
    }
}

#[test]
fn a_rolled_back_registry_is_refused() {
    let sandbox = Sandbox::qualified();
    let before = sandbox.files("registry");
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
    sandbox.write("checkpoint", sandbox.run("registry checkpoint").out).restore(&before);
    sandbox.run("status").exits(0);
    sandbox.run("status --since checkpoint").exits(3).says("rolled back");
}

#[test]
fn a_renewal_that_fails_shows_while_the_earlier_pass_stands() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    sandbox.put("backtest", &with_ids(backtest_set(1000, 15), "new-")).qualify(1);
    sandbox.run("status").exits(2).says("A later attempt, event 4, earned less");
    sandbox.put("backtest", &backtest_set(1000, 0)).qualify(0);
    sandbox.run("status").exits(2).says("event 4");
    sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "newer-")).qualify(0);
    sandbox.run("status").exits(0);
}

#[test]
fn data_that_has_changed_since_it_was_judged_shows_and_data_that_is_gone_does_not() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    sandbox.put("backtest", &backtest_set(1000, 60));
    sandbox.run("status").exits(1).says("the data of [backtest]");
    let plan = sandbox.read("plan.toml");
    sandbox.edit("plan.toml", "\"backtest.parquet\"", "['backtest.parquet', 'gone.parquet']");
    sandbox.run("status").exits(1);
    std::fs::remove_file(sandbox.path("backtest.parquet")).unwrap();
    sandbox.run("status").exits(1);
    sandbox.write("plan.toml", plan).run("status").exits(0);
    sandbox.edit("plan.toml", "1.0.0", "1.1.0").run("status").exits(1).says("verifier.version");
}
