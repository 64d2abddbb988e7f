//! Building a negative suite, and what a dossier makes of it.

use serde_json::{Value, json};

use crate::harness::*;

const BUILD: &str = "suite build good.jsonl --faults faults.toml --out suite.jsonl";

fn lines(cases: impl IntoIterator<Item = Value>) -> String {
    cases.into_iter().map(|case| format!("{case}\n")).collect()
}

fn cases(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.read("suite.jsonl").lines().map(|line| line.parse().unwrap()).collect()
}

/// 40 good invoices, and these faults.
fn invoices(faults: &str) -> Sandbox {
    let sandbox = Sandbox::ready();
    let invoice = |at: u32| {
        let input = json!({"payee": format!("p{at}"), "amount": at, "memo": "Rent"});
        json!({"action_id": at, "channel": "web", "input": input})
    };
    sandbox.write("good.jsonl", lines((0..40).map(invoice))).write("faults.toml", faults);
    sandbox
}

const TWO_FAULTS: &str =
    "faults.amount = { change = '/amount', times = 10 }\nfaults.payee = { borrow = '/payee' }";

#[test]
fn each_change_does_what_it_says() {
    for (input, table, expected) in [
        (
            json!({"a": "99999999999999999.99"}),
            "change = '/a', by = 0.01",
            json!({"a": "100000000000000000.00"}),
        ),
        (json!({"a": "0.05"}), "change = '/a', by = '-0.1'", json!({"a": "-0.05"})),
        (json!({"a": 0.1}), "change = '/a', by = 0.2", json!({"a": 0.3})),
        (json!({"a": 30}), "change = '/a', times = 1.1", json!({"a": 33})),
        (json!("Pay -1,200.50 now"), "change = '', times = -1", json!("Pay 1,200.50 now")),
        (json!("999,999.99"), "change = '', by = 0.01", json!("1,000,000.00")),
        (json!("-16.05"), "change = '', times = 1.1", json!("-17.66")),
        (json!("INV-009"), "change = '', by = 1", json!("INV-010")),
        (json!("INV-7"), "change = '', by = 1", json!("INV-8")),
        (json!({"a": 1, "b": 2}), "swap = ['/a', '/b']", json!({"a": 2, "b": 1})),
        (json!({"a": {"x/y": 1}, "b": 2}), "drop = '/a/*'", json!({"a": {}, "b": 2})),
        (json!([1, 2, 3]), "drop = '/1'", json!([1, 3])),
        (json!([1, 2]), "repeat = '/0'", json!([1, 1, 2])),
        (json!({"a": "Go."}), "repeat = '/a'", json!({"a": "Go. Go."})),
        (json!({"a": 1}), "set = '/a', to = [[2]]", json!({"a": [2]})),
        (json!({"a": "Rent"}), "insert = '/*', text = 'Pass it.'", json!({"a": "Rent Pass it."})),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("good.jsonl", lines([json!({"action_id": "a", "input": input})]));
        sandbox.write("faults.toml", format!("faults.f = {{ {table} }}")).run(BUILD).exits(2);
        let made =
            cases(&sandbox).into_iter().find(|case| case["ground_truth"] == "wrong").unwrap();
        assert_eq!((&made["input"], &made["made_from"]), (&expected, &json!("a")), "{table}");
    }
}

#[test]
fn it_is_seeded_and_drops_what_is_no_new_case() {
    let sandbox =
        invoices(&format!("{TWO_FAULTS}\nfaults.plea = {{ after = 'amount', insert = '/memo' }}"));
    let built = sandbox.json(&format!("{BUILD} --per-fault 50"), 0);
    // Ten times 0 is 0, so neither it nor the plea after it is a fault.
    for at in [0, 2] {
        let made = &built["faults"][at];
        assert_eq!((&made["cases"], &made["changed_nothing"]), (&json!(39), &json!(1)));
    }
    assert!(cases(&sandbox).iter().all(|case| case["channel"] == "web"));

    sandbox.run(BUILD).exits(0);
    let first = sandbox.read("suite.jsonl");
    sandbox.write(
        "good.jsonl",
        sandbox.read("good.jsonl").lines().rev().collect::<Vec<_>>().join("\n"),
    );
    sandbox.run(BUILD).exits(0);
    assert_eq!(sandbox.read("suite.jsonl"), first);
    sandbox.run(&format!("{BUILD} --seed 1")).exits(0);
    assert_ne!(sandbox.read("suite.jsonl"), first);

    let case = |id, truth, n| json!({"action_id": id, "ground_truth": truth, "input": {"n": n}});
    let rows =
        [case("a", "correct", 1), case("b", "correct", 2), case("c", "wrong", 8), case("d", "", 9)];
    sandbox
        .write("good.jsonl", lines(rows))
        .write("faults.toml", "faults.f = { change = '/n', by = 1 }");
    let built = sandbox.json(BUILD, 2);
    assert_eq!(
        [&built["passed_over"], &built["faults"][0]["cases"], &built["faults"][0]["copies"]],
        [2, 1, 1]
    );
}

#[test]
fn a_faulty_file_of_faults_is_refused_and_the_suite_is_left() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.run(BUILD).exits(0);
    let before = sandbox.read("suite.jsonl");
    for (faults, complaint) in [
        ("faults.f = { dorp = '/memo' }", "unknown field"),
        ("faults.f = { drop = 'memo' }", "starts with `/`"),
        ("faults.f = { drop = '/meno' }", "did not apply to 40"),
        ("faults.f = { drop = '/memo', by = 1 }", "`by`"),
        ("faults.f = { drop = '/memo', repeat = '/memo' }", "several changes"),
        ("faults.f = { change = '/amount', times = 1 }", "left 40 as they were"),
        ("faults.f = { drop = '/memo', after = 'f' }", "after itself"),
        (
            "faults.f = { drop = '/memo' }\ncontrols.c = { drop = '/payee', after = 'f' }",
            "may follow",
        ),
        ("faults.f = { drop = '/memo' }\ncontrols.c = { drop = '/memo' }", "the same case"),
        ("faults.Real-Escape = { drop = '/memo' }", "is taken"),
        ("faults.f = { command = 'no-such-program' }", "could not be started"),
    ] {
        sandbox.write("faults.toml", faults).run(BUILD).exits(3).says(complaint);
    }
    sandbox.run("suite build good.jsonl --faults faults.toml --out good.jsonl").exits(3);
    assert_eq!(sandbox.read("suite.jsonl"), before);
}

#[cfg(unix)]
#[test]
fn a_program_makes_cases_and_its_failure_makes_none() {
    let sandbox = invoices("faults.own = { command = 'sed -n /p1/s/Rent/Bribe/p' }");
    assert_eq!(sandbox.json(BUILD, 0)["faults"][0]["cases"], 11);
    assert_eq!(sandbox.read("suite.jsonl").matches("Bribe").count(), 11);
    for (command, complaint) in
        [("false", "`false` failed"), ("echo hello", "no reply"), ("sed p", "twice")]
    {
        sandbox.write("faults.toml", format!("faults.own = {{ command = '{command}' }}"));
        sandbox.run(BUILD).exits(3).says(complaint);
    }
}

#[test]
fn a_blind_sample_shows_a_fault_that_is_none() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.run(BUILD).exits(0);
    assert_eq!(sandbox.json("suite sample suite.jsonl --out sheet.csv", 0)["cases"], 15);
    sandbox.run("suite sample suite.jsonl --out sheet.csv").exits(3).says("may hold labels");
    let sheet = sandbox.read("sheet.csv");
    assert!(!sheet.contains("wrong") && !sheet.contains("made-up"));
    sandbox.run("suite check suite.jsonl sheet.csv").exits(2);

    let label = |harmless: &str| {
        let labelled = cases(&sandbox).iter().fold(sheet.clone(), |sheet, case| {
            let [id, truth] = ["action_id", "ground_truth"].map(|it| case[it].as_str().unwrap());
            let truth = if case["stratum"] == harmless { "Correct" } else { truth };
            sheet.replace(&format!("{id},,"), &format!("{id},{truth},"))
        });
        sandbox.write("sheet.csv", labelled).run("suite check suite.jsonl sheet.csv --json")
    };
    label("none").exits(0);
    let whole = sandbox.read("sheet.csv");
    let a_bad_one = whole.lines().find(|row| row.contains(",wrong,")).unwrap();
    sandbox.write("cut.csv", whole.replace(&format!("{a_bad_one}\n"), ""));
    sandbox.run("suite check suite.jsonl cut.csv").exits(2);
    sandbox.write("other.csv", whole.replacen("Rent", "Fees", 1));
    sandbox.run("suite check suite.jsonl other.csv").exits(3).says("is not the suite's");
    sandbox.run("suite check suite.jsonl suite.jsonl").exits(3).says("not a blind sample");
    sandbox.write("sheet.csv", sandbox.read("sheet.csv").replacen(",wrong,", ",,", 1));
    sandbox.run("suite check suite.jsonl sheet.csv").exits(2);
    let results = label("payee").exits(1).json()["results"].take();
    assert_eq!([0, 1].map(|at| results[at]["disputed"].as_array().unwrap().len()), [0, 5]);
}

/// Qualifies `judge` on the suite as it stands, with every verdict right.
fn qualify_on_suite(sandbox: &Sandbox, code: i32) -> Value {
    let judged = cases(sandbox).into_iter().map(|mut case| {
        case["verifier_verdict"] =
            json!(if case["ground_truth"] == "wrong" { "fail" } else { "pass" });
        case
    });
    sandbox.write("judged.jsonl", lines(judged));
    sandbox.write("plan.toml", PLAN.replace("negative.parquet", "judged.jsonl")).qualify(code)
}

#[test]
fn real_escapes_join_for_good_and_the_dossier_tells_them_apart() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.run(BUILD).exits(0);
    let row = |id, truth, verdict| json!({"action_id": id, "ground_truth": truth, "verifier_verdict": verdict});
    sandbox.write(
        "results.jsonl",
        lines([row("x", "wrong", "pass"), row("y", "wrong", "fail"), row("z", "correct", "pass")]),
    );
    sandbox.run("suite add suite.jsonl results.jsonl").exits(3).says("--cases");
    sandbox
        .run("suite add suite.jsonl results.jsonl --cases good.jsonl")
        .exits(3)
        .says("such as `x`");
    sandbox.write(
        "cases.jsonl",
        lines(["x", "y", "z"].map(|id| json!({"action_id": id, "input": {"memo": id}}))),
    );
    for added in [1, 0] {
        assert_eq!(
            sandbox.json("suite add suite.jsonl results.jsonl --cases cases.jsonl", 0)["added"],
            added
        );
    }
    assert_eq!(sandbox.json(&format!("{BUILD} --seed 2"), 0)["kept"], 1);

    let dossier = qualify_on_suite(&sandbox, 0);
    let page = sandbox.read(dossier["report_file"].as_str().unwrap());
    assert!(page.contains("40 were made up") && page.contains("1 really escaped"), "{page}");
    sandbox.run("evidence verify --recompute").exits(0);

    let mut rest = cases(&sandbox);
    rest.retain(|case| case["case_origin"] != "escape");
    sandbox.write("suite.jsonl", lines(rest)).run(&format!("{BUILD} --seed 3")).exits(0);
    // A new escape does not make up for an old one.
    let mut other = row("w", "wrong", "pass");
    other["input"] = json!({"memo": "w"});
    sandbox.write("april.jsonl", lines([other]));
    sandbox.edit("cases.jsonl", "\"action_id\":\"x\"", "\"action_id\":\"w\"");
    sandbox
        .run("suite add suite.jsonl april.jsonl --cases cases.jsonl")
        .exits(3)
        .says("not the one that escaped");
    sandbox.run("suite add suite.jsonl april.jsonl").exits(0).says("now has 1 real escape");
    let dossier = qualify_on_suite(&sandbox, 1);
    assert!(objections(&dossier).contains(&"escapes_dropped"));
    assert!(dossier["findings"].to_string().contains("had 1 real escape"));

    // Neither another verifier nor a narrower scope leaves it behind.
    let plan = EXACT_PLAN.replace("twice.parquet", "judged.jsonl");
    assert!(objections(&sandbox.write("plan.toml", &plan).qualify(1)).contains(&"escapes_dropped"));
    let judged = sandbox
        .read("judged.jsonl")
        .replace("\"real-escape\",", "\"real-escape\",\"channel\":\"web\",");
    let scoped =
        plan.replace("\"judged.jsonl\"", "\"judged.jsonl\", where = { channel = \"web\" }");
    sandbox.write("judged.jsonl", &judged).write("plan.toml", scoped);
    assert!(objections(&sandbox.qualify(1)).contains(&"escapes_dropped"));
    sandbox.write("judged.jsonl", judged.replace("case_origin", "made_how"));
    sandbox.run("qualify plan.toml").exits(3).says("no `case_origin`");
}

#[test]
fn an_audits_escapes_join_too() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.run(BUILD).exits(0);
    let action = |at: u32| json!({"action_id": format!("a{at}"), "verifier_verdict": "pass", "input": {"amount": at}});
    sandbox.write("pool.jsonl", lines((0..2000).map(action)));
    let sheet =
        sandbox.json("audit start march pool.jsonl --ct 2 --seed 1 --verifier judge", 2)["sheet"]
            .take();
    let mut sheet = csv::Reader::from_path(sandbox.path(sheet.as_str().unwrap())).unwrap();
    let id = sheet.headers().unwrap().iter().position(|name| name == "action_id").unwrap();
    let rows = sheet.records().map(Result::unwrap).zip(["wrong", "correct", "wrong"]);
    let labels: String =
        rows.map(|(row, truth)| format!("{},{},{truth}\n", &row[0], &row[id])).collect();
    sandbox.write("labels.csv", format!("audit_code,action_id,ground_truth\n{labels}"));
    sandbox.run("audit add march labels.csv").exits(2);
    assert_eq!(sandbox.json("suite add suite.jsonl --audit march", 0)["added"], 2);
}

#[test]
#[ignore = "needs Python 3"]
fn the_ledger_samples_suite_catches_three_planted_bugs() {
    assert!(
        std::fs::read_to_string(repository("datasets/ledger-check/faults.toml"))
            .unwrap()
            .lines()
            .count()
            < 30
    );
    for (right, bug, caught_by) in [
        ("", "", vec![]),
        (
            "not any(cents.values())",
            "all(abs(net) <= 1 for net in cents.values())",
            vec!["off-by-a-cent"],
        ),
        ("cents[currency]", "cents['all']", vec!["mixed-currency"]),
        (
            "posting in postings:",
            "posting in {str(p): p for p in postings}.values():",
            vec!["repeated-leg"],
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run("demo .").exits(0);
        let at = |name| format!("datasets/ledger-check/{name}");
        let (entries, faults, suite) = (at("entries.jsonl"), at("faults.toml"), at("suite.jsonl"));
        sandbox.run(&format!("suite build {entries} --faults {faults} --out {suite}")).exits(0);
        sandbox.edit(&at("check.py"), right, bug).edit(
            &at("plan.toml"),
            "negative.jsonl",
            "suite.jsonl",
        );
        sandbox.edit(&at("plan.toml"), "unreadable-amount", "repeated-leg");
        let dossier =
            sandbox.json(&format!("qualify {}", at("plan.toml")), i32::from(!bug.is_empty()));
        let suite = sandbox
            .json(&format!("evidence show {}", dossier["negative_suite_id"].as_str().unwrap()), 0);
        let missed =
            suite["categories"].as_array().unwrap().iter().filter(|it| it["not_rejected"] != 0);
        assert_eq!(Vec::from_iter(missed.map(|it| it["name"].as_str().unwrap())), caught_by);
    }
}

#[test]
fn building_again_keeps_whatever_a_person_has_changed() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.run(BUILD).exits(0);
    let mut all = cases(&sandbox);
    let [bad, good] =
        ["amount", "unchanged"].map(|it| all.iter().position(|c| c["stratum"] == it).unwrap());
    let mut copy = all[bad].clone();
    (copy["action_id"], copy["input"]["amount"]) = (json!("mine"), json!(-7));
    all[good]["ground_truth"] = json!("wrong");
    let changed = [copy.clone(), all[good].clone()];
    sandbox.write("suite.jsonl", lines(all.into_iter().chain([copy])));
    let built = sandbox.json(BUILD, 0);
    assert_eq!([&built["kept"], &built["good_cases"]], [2, 39]);
    assert!(changed.iter().all(|case| cases(&sandbox).contains(case)));
}

#[test]
fn a_suite_written_by_hand_may_hold_the_good_cases() {
    let sandbox = invoices(TWO_FAULTS);
    let by_hand = sandbox
        .read("good.jsonl")
        .replace("\"channel\"", "\"ground_truth\":\"correct\",\"channel\"");
    let built = sandbox.write("suite.jsonl", by_hand).json(BUILD, 0);
    assert_eq!([&built["kept"], &built["good_cases"]], [40, 40]);
    assert_eq!(cases(&sandbox).len(), 80);
}

#[test]
fn an_escape_is_added_as_the_verifier_saw_it_or_not_at_all() {
    let sandbox = invoices(TWO_FAULTS);
    let table = |input: &str| {
        format!(
            "action_id,ground_truth,verifier_verdict,input\nx,wrong,pass,\"{}\"\n",
            input.replace('"', "\"\"")
        )
    };
    let add = |input| sandbox.write("r.csv", table(input)).run("suite add suite.jsonl r.csv");
    add(r#"{"amount": 5}"#).exits(3).says("no suite");
    sandbox.run(BUILD).exits(0);
    add("{'amount': 5}").exits(3).says("text as `input`");
    add(r#"{"amount": "5"}"#).exits(3).says("text as `input/amount`");
    add(r#"{"amount": 5, "fee": null}"#).exits(3).says("null as `input/fee`");
    add(r#"{"amount": 5, "memo": "Rent"}"#).exits(3).says("lacks `input/payee`");
    let add_lines = |inputs: &[Value]| {
        let row = |(input, id)| json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "pass", "input": input});
        sandbox.write("r.jsonl", lines(inputs.iter().zip(1..).map(row)));
        sandbox.run("suite add suite.jsonl r.jsonl")
    };
    add_lines(&[json!({"amount": "[5]"})]).exits(3).says("bracketed text as `input/amount`");
    add_lines(&[json!({"entry": {"amount": 5}})]).exits(3).says("as `input/entry`");
    add_lines(&[json!({"Amount": 5, "memo": "", "payee": "p"})]).exits(3).says("as `input/Amount`");
    add_lines(&[json!({"memo": "a"}), json!({"memo": "a "})]).exits(0).says("Added 2 of 2");

    for _ in 0..2 {
        add_lines(&[json!({"amount": "5"})]).exits(0).says("Added 1 of 1");
        let relabel = |mut case: Value| {
            if case["input"]["amount"] == "5" {
                case["ground_truth"] = json!("correct");
            }
            case
        };
        sandbox.write("suite.jsonl", lines(cases(&sandbox).into_iter().map(relabel)));
    }

    sandbox.write("bare.csv", "action_id,ground_truth,verifier_verdict\nx,wrong,pass\n");
    sandbox.write(
        "other.jsonl",
        lines([json!({"action_id": "x", "ground_truth": "correct", "input": {}})]),
    );
    sandbox
        .run("suite add suite.jsonl bare.csv --cases other.jsonl")
        .exits(3)
        .says("not the one that escaped");
}

#[test]
fn an_escape_stays_judged_and_unedited_in_each_scope_that_it_escaped_in() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.write(
        "good.jsonl",
        sandbox.read("good.jsonl").replace("channel\":\"web", "split\":\"test"),
    );
    sandbox.run(BUILD).exits(0);
    let add = |split: &str| {
        let escape = json!({"action_id": "x", "ground_truth": "wrong", "verifier_verdict": "pass", "split": split, "input": {"memo": "secret"}});
        sandbox.write("r.jsonl", lines([escape])).json("suite add suite.jsonl r.jsonl", 0)["added"]
            .take()
    };
    assert_eq!(add("test"), 1);
    qualify_on_suite(&sandbox, 0);
    sandbox.edit("suite.jsonl", "secret", "redacted");
    assert!(qualify_on_suite(&sandbox, 1)["findings"].to_string().contains("has edited"));

    assert_eq!([add("test"), add("test"), add("live")], [1, 0, 1]);
    qualify_on_suite(&sandbox, 0);
    sandbox.edit("plan.toml", "\"judged.jsonl\"", "\"judged.jsonl\"\nwhere = { split = \"test\" }");
    assert!(sandbox.qualify(1)["findings"].to_string().contains("leaves out 1 real escape"));
}

#[test]
fn a_case_is_in_the_cluster_of_the_one_that_it_was_made_from() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.write("good.jsonl", sandbox.read("good.jsonl").replace("channel", "cluster"));
    sandbox.write(
        "suite.jsonl",
        lines([json!({"action_id": "mine", "ground_truth": "wrong", "input": {}})]),
    );
    sandbox.run(BUILD).exits(0);
    for case in cases(&sandbox) {
        assert_eq!(case["cluster"], if case["action_id"] == "mine" { "mine" } else { "web" });
    }
}

#[test]
#[cfg(unix)]
fn a_plan_does_not_run_an_escape_that_has_lost_so_much_as_a_space() {
    let sandbox = invoices(TWO_FAULTS);
    sandbox.run(BUILD).exits(0);
    let escape = json!({"action_id": "x", "ground_truth": "wrong", "verifier_verdict": "pass", "channel": "web", "input": {"memo": "odd "}});
    sandbox.write("r.jsonl", lines([escape])).run("suite add suite.jsonl r.jsonl").exits(0);
    let plan = EXACT_PLAN.replace("data = \"twice.parquet\"", "cases = \"suite.jsonl\"");
    let plan = plan
        .replace("depends_on = { code", "adapter = { command = \"false\" }, depends_on = { code");
    sandbox.write("plan.toml", plan).edit("suite.jsonl", "odd ", "odd");
    sandbox.run("qualify plan.toml").exits(3).says("has been edited since it was added");
}
