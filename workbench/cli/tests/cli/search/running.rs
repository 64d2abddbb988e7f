//! Stacks and scorecards run from their members' adapters.
#![cfg(unix)]

use serde_json::{Value, json};

use crate::harness::*;

/// Says what the case's input has under its name, and notes each call.
const JUDGE: &str = r#"while read -r case; do
  echo "$1" >> "calls.$(echo log)"
  id=$(echo "$case" | sed 's/.*"action_id":\("[^"]*"\).*/\1/')
  echo "{\"action_id\":$id,\"verdict\":\"$(echo "$case" | sed "s/.*\"$1\":\"\([a-z]*\)\".*/\1/")\"}"
done"#;

const CARD: &str = "schema = 'laas.scorecard/v1'\ncommit_at_most = -1\nblock_above = 2\nbase = 0\n\
    strata = { column = 'channel', points = { store = -2, web = 0 } }\n\
    members = [{ id = 'b', pass = -1, undecided = 0, fail = 4 }, { id = 'a', pass = -1, undecided = 0, fail = 1 }]";

fn sandbox(verifier: &str) -> Sandbox {
    let sandbox = Sandbox::ready();
    let member = |id| {
        format!(
            "{{ id = '{id}', type = 'model', lineage = 'birch', adapter = {{ command = 'sh judge.sh {id}' }} }}"
        )
    };
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    let members = format!("{verifier}members = [{}, {}]", member("a"), member("b"));
    sandbox.write("plan.toml", plan.replace("type = \"model\"\nlineage = \"birch\"", &members));
    sandbox.write("judge.sh", JUDGE).write("card.toml", CARD);
    sandbox
}

/// Each case is its channel, its label, and what `a` and `b` say.
fn cases(sandbox: &Sandbox, cases: &[(usize, &str)]) {
    let all =
        cases.iter().flat_map(|(copies, case)| std::iter::repeat_n(case, *copies)).enumerate();
    let lines = all.map(|(at, case)| {
        let [channel, truth, a, b] = case.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let input = json!({"a": a, "b": b, "order": at});
        json!({"action_id": format!("c{at}"), "channel": channel, "ground_truth": truth, "input": input}).to_string() + "\n"
    });
    sandbox.write("cases.jsonl", lines.collect::<String>());
}

#[test]
fn each_member_is_asked_only_while_it_can_change_the_verdict() {
    let all = [
        "web wrong pass fail",
        "store wrong fail pass",
        "web wrong fail pass",
        "web wrong pass pass",
        "web wrong junk pass",
        "mail wrong pass pass",
    ];
    for (verifier, calls, [pass, fail, abstain, error]) in
        [("", [6, 3], [2, 3, 0, 1]), ("scorecard = 'card.toml'\n", [3, 5], [2, 1, 1, 2])]
    {
        let sandbox = sandbox(verifier);
        cases(&sandbox, &all.map(|case| (1, case)));
        sandbox
            .run("run cases.jsonl --plan plan.toml --out out.parquet --retries 0")
            .exits(2)
            .says("`a`");
        assert_eq!(["a", "b"].map(|id| sandbox.read("calls.log").matches(id).count()), calls);
        let outcomes = json!({"pass": pass, "fail": fail, "abstain": abstain, "indeterminate": 0, "error": error});
        assert_eq!(sandbox.result("backtest out.parquet --ct 2", 2)["outcomes"]["wrong"], outcomes);
    }
}

#[test]
fn a_stack_qualifies_on_cases_that_it_runs_and_a_members_change_voids_that() {
    let sandbox = sandbox("");
    cases(
        &sandbox,
        &[(20, "web wrong pass fail"), (20, "web wrong fail pass"), (115, "web correct pass pass")],
    );
    sandbox.edit("plan.toml", "data = \"backtest.parquet\"", "cases = 'cases.jsonl'").qualify(0);
    sandbox.run("evidence verify --recompute").exits(0);
    sandbox
        .edit("plan.toml", "judge.sh b", "judge.sh b --lax")
        .run("status")
        .exits(1)
        .says("members.b");
}

const RULES: &str = r#"
refusal_budget = { allowed = 2, window = "1d" }
actors.agent = { tools = ["pay"], max_ct = 2, trusted_input = true }

[tools.pay]
arguments = ["a", "b", "channel", "order"]
reversibility = "reversible"
scope = "multi"
consequence = "low"
claim_class = "payments"
attributes = { channel = "/channel" }
resources = []
"#;

/// A gate with the verifier qualified, and three approvers. `ana`'s bound fits in the tolerance
/// beside the verifier's, `bo`'s does not, and `cy` is not qualified.
fn gate(verifier: &str) -> Sandbox {
    let sandbox = sandbox(verifier);
    let rows = with_column(backtest_set(1000, 0), "channel", |_| "web".into());
    sandbox.put("backtest", &repeated(&rows, "verifier_id", &["a", "b"])).qualify(0);
    for (name, cases) in [("ana", 1000), ("bo", 160)] {
        let plan = format!(
            "claim_class = 'payments'\ntarget_ct = 2\nverifier = {{ id = '{name}', version = '1.0.0', type = 'human' }}\n\
             actor = {{ id = 'agent', lineage = 'alder', depends_on = {{ model = 'alder-3' }} }}\n\
             backtest = {{ data = 'own.parquet', sampling = 'random', labelled_by = 'ledger' }}"
        );
        sandbox
            .put("own", &backtest_set(cases, 0))
            .write(name, plan)
            .run(&format!("qualify {name}"))
            .exits(0);
    }
    for key in
        ["gate --role gate", "ana --role approver", "bo --role approver", "cy --role approver"]
    {
        sandbox.run(&format!("key add --name {key}")).exits(0);
    }
    sandbox.write("gate.toml", RULES).run("gate pin gate.toml").exits(0);
    sandbox.run("gate init").exits(0);
    sandbox
}

#[track_caller]
fn decide(sandbox: &Sandbox, case: &str, code: i32) -> Value {
    let [channel, a, b, order] = case.split(' ').collect::<Vec<_>>()[..] else { panic!() };
    let arguments = json!({"a": a, "b": b, "channel": channel, "order": order});
    sandbox.write(
        "call.json",
        json!({"actor": "agent", "tool": "pay", "arguments": arguments}).to_string(),
    );
    sandbox.json("gate decide call.json --trust trust.pub --out-of-process --plan plan.toml", code)
}

fn approve(sandbox: &Sandbox, receipt: &Value, name: &str) {
    sandbox
        .run(&format!("gate approve {} --as {name}", receipt["ticket"].as_str().unwrap()))
        .exits(0);
}

#[test]
fn the_gate_runs_the_members_and_escalates_what_they_cannot_decide() {
    for (verifier, cases) in [
        ("", [("web pass pass 1", 0), ("web fail junk 2", 1), ("web pass junk 3", 2)]),
        (
            "scorecard = 'card.toml'\n",
            [("store fail pass 1", 0), ("web pass fail 2", 1), ("mail pass pass 3", 2)],
        ),
    ] {
        let sandbox = gate(verifier);
        for (case, code) in cases {
            assert_eq!(decide(&sandbox, case, code)["dispatch"], code == 0, "{case}");
        }
        sandbox.run("trace verify --trust trust.pub").exits(0);
    }
}

#[test]
fn only_a_person_whose_bound_fits_can_let_an_escalation_through() {
    let sandbox = gate("");
    let waiting = decide(&sandbox, "web abstain pass 1", 2);
    for name in ["cy", "bo"] {
        let answer = format!("gate approve {} --as {name}", waiting["ticket"].as_str().unwrap());
        sandbox.run(&answer).exits(1).says("APPROVAL_UNAUTHORIZED");
        decide(&sandbox, "web abstain pass 1", 2);
    }
    approve(&sandbox, &waiting, "ana");
    let receipt = decide(&sandbox, "web abstain pass 1", 0);
    assert_eq!(
        (&receipt["verifier"]["id"], &receipt["escalated_by"]["id"]),
        (&json!("ana"), &json!("judge"))
    );
    // No escape in 1,000 cases, for the stack at half the level and for the person.
    let sum = (1.0 - 0.025_f64.powf(0.001)) + (1.0 - 0.05_f64.powf(0.001));
    assert_close(&receipt["residual_error_bound"], sum);
    assert_eq!(sandbox.read("calls.log"), "a\nb\n", "an abstention stands");

    // Answered escalations use up no budget, and each approval is spent.
    for order in 2..5 {
        let case = format!("web pass abstain {order}");
        approve(&sandbox, &decide(&sandbox, &case, 2), "ana");
        decide(&sandbox, &case, 0);
    }
    decide(&sandbox, "web pass pass 5", 0);
    approve(&sandbox, &decide(&sandbox, "web abstain abstain 6", 2), "ana");
    sandbox.run("registry revoke ana@1.0.0 --reason left").exits(0);
    assert_ne!(decide(&sandbox, "web abstain abstain 6", 2)["dispatch"], true);
    sandbox.run("trace verify --trust trust.pub").exits(0);
}

#[test]
fn a_stack_takes_its_members_own_results_unless_a_mapping_rewrites_them() {
    let sandbox = sandbox("");
    cases(&sandbox, &[(40, "web wrong fail fail"), (150, "web correct pass pass")]);
    for id in ["a", "b"] {
        let own = format!("id = '{id}'\nadapter = {{ command = 'sh judge.sh {id}' }}");
        let plan = PLAN.replace("id = \"judge\"", &own).replacen("depends_on", "# ", 1);
        sandbox
            .write("own.toml", plan)
            .run(&format!("run cases.jsonl --plan own.toml --out {id}.parquet"))
            .exits(0);
    }
    let dossier =
        sandbox.edit("plan.toml", "\"backtest.parquet\"", "['a.parquet', 'b.parquet']").qualify(0);
    assert_eq!(dossier["provenance"]["backtest"]["observed"], true);
    let plan = sandbox.read("plan.toml");
    let swapped =
        plan.replace(".sh a", ".sh c").replace(".sh b", ".sh a").replace(".sh c", ".sh b");
    sandbox
        .write("swapped.toml", swapped)
        .run("qualify swapped.toml")
        .exits(3)
        .says("is stamped for");
    let mapping = "[backtest]\nmapping = { values = { verifier_verdict = { pass = 'fail', fail = 'pass' } } }";
    sandbox
        .edit("plan.toml", "[backtest]", mapping)
        .run("qualify plan.toml")
        .exits(3)
        .says("other verdicts than its member gave");
}

#[test]
fn a_person_whose_bound_is_shown_to_be_too_low_answers_no_more() {
    let sandbox = gate("");
    let waiting = decide(&sandbox, "web abstain pass 1", 2);
    // 3 in 200 show at least 0.41%. That is above her bound of 0.3%, and bars no tier.
    let mut worse = backtest_set(200, 3);
    worse.rows.iter_mut().for_each(|row| row[0].insert_str(0, "new-"));
    sandbox.put("own", &worse).run("qualify ana").exits(1);
    approve(&sandbox, &waiting, "ana");
    assert!(decide(&sandbox, "web abstain pass 1", 2).to_string().contains("too low"));
}

#[test]
fn a_card_takes_no_score_that_is_stated_on_another_scale() {
    let card = "schema = 'laas.scorecard/v1'\ncommit_at_most = -5\nbase = 0\n[[members]]\nid = 'a'\n\
        pass = 0\nundecided = 0\nfail = 0\nscore = { per_unit = -1, range = [0.1, 9.9] }";
    for (top, is_passed) in [(10, true), (100, false)] {
        let sandbox = sandbox("scorecard = 'card.toml'\n");
        let reply = format!(r#""verdict":"pass","score":8,"max_score":{top}"#);
        let judge = format!(
            r#"while read -r line; do echo "$line" | sed 's/.*\("action_id":"[^"]*"\).*/{{\1,{reply}}}/'; done"#
        );
        sandbox.write("card.toml", card).write("judge.sh", judge);
        cases(&sandbox, &[(1, "web correct pass pass")]);
        sandbox.run("run cases.jsonl --plan plan.toml --out results.parquet");
        let counted = sandbox.run("backtest results.parquet --ct 2 --json");
        assert_eq!(counted.out.contains("\"committed_passes\": 1"), is_passed, "{}", counted.out);
    }
}
